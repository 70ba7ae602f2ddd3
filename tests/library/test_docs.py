"""The manual's Python examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tests.support import torchscript

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLE.findall(page.read_text()):
        if "torch.jit" in example:
            torchscript()
        exec(compile(example, page.name, "exec"), names)
    assert "warpbox" in repr(names)


def test_links_lead_to_files():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
