"""Which CUDA toolkit to build with, and for which GPUs."""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

import torch

# Machine code serves later GPUs of its own major number only. For 11.0 the driver compiles PTX.
DEFAULT_ARCHITECTURES = "7.5;8.0;8.6;9.0;10.0+PTX;12.0+PTX"


def find_toolkit() -> Path:
    """CUDA_HOME, or the toolkit of the nvcc on PATH, or NVIDIA's packages from PyPI."""
    major = str(torch.version.cuda).split(".")[0]
    nvcc = shutil.which("nvcc")
    candidates = [
        os.environ.get("CUDA_HOME"),
        nvcc and Path(nvcc).resolve().parents[1],
        Path(sysconfig.get_path("platlib"), "nvidia", f"cu{major}"),
        "/usr/local/cuda",
    ]
    for candidate in candidates:
        if candidate and Path(candidate, "bin", "nvcc").exists():
            return Path(candidate)
    sys.exit(
        f"torch {torch.__version__} uses CUDA {torch.version.cuda}, but there is no nvcc. Run:\n"
        f"    pip install 'cuda-toolkit[nvcc,nvvm,crt,cccl]=={torch.version.cuda}.*'\n"
        "or set CUDA_HOME, or build for the CPU alone with WARPBOX_CPU_ONLY=1."
    )


def choose_architectures() -> str:
    """TORCH_CUDA_ARCH_LIST, or those of the visible GPUs, or the default ones."""
    present = {torch.cuda.get_device_capability(gpu) for gpu in range(torch.cuda.device_count())}
    return (
        os.environ.get("TORCH_CUDA_ARCH_LIST")
        or ";".join(f"{major}.{minor}+PTX" for major, minor in sorted(present))
        or DEFAULT_ARCHITECTURES
    )
