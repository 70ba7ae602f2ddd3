"""A broken installation says what to run."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from warpbox import _library

SETUP = Path(__file__).parents[2] / "setup.py"


def test_building_without_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SystemExit, match="pip install --no-build-isolation"):
        runpy.run_path(SETUP)


def test_building_with_an_old_setuptools(monkeypatch):
    monkeypatch.setattr("setuptools.__version__", "65.5.0")
    with pytest.raises(SystemExit, match="pip install torch 'setuptools>=77'"):
        runpy.run_path(SETUP)


def test_building_without_nvcc(monkeypatch):
    monkeypatch.delenv("WARPBOX_CPU_ONLY", raising=False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(shutil, "which", lambda _: None)
    monkeypatch.setattr(Path, "exists", lambda _: False)
    with pytest.raises(SystemExit, match=r"(?s)pip install 'cuda-toolkit.*WARPBOX_CPU_ONLY=1"):
        runpy.run_path(SETUP)


def test_importing_after_a_torch_upgrade(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "9.1.0")
    with pytest.raises(ImportError, match=r"(?s)but this is torch 9.1.0.*pip install"):
        runpy.run_path(_library.__file__)


@pytest.mark.machinery
def test_self_check():
    command = [sys.executable, "-m", "warpbox"]
    report = subprocess.check_output(
        command, text=True, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    assert report.count(" ok\n") == 4
