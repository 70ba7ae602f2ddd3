"""The manual's Python examples run, and its links lead somewhere."""

import re
from operator import attrgetter
from pathlib import Path

import pytest
import torch

import warpbox
from tests.support import torchscript

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)


@pytest.mark.machinery
@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    """A page's examples share their names, and save a model or check their own results."""
    monkeypatch.chdir(tmp_path)
    names, examples = {}, EXAMPLE.findall(page.read_text())
    for example in examples:
        if "torch.jit" in example:
            torchscript()
        exec(compile(example, page.name, "exec"), names)
    source = "".join(examples)
    saved = set(re.findall(r'"(\w+\.pt2?)"', source))
    assert {path.name for path in tmp_path.iterdir()} == saved
    assert saved or "assert " in source, "nothing would show a wrong result"


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_names_in_the_prose_exist(page):
    for path in re.findall(r"`warpbox\.([\w.]*\w)[`(]", page.read_text()):
        assert attrgetter(path)(warpbox) is not None


def test_operators_page_lists_the_functions_that_are_not_operators():
    page = (ROOT / "docs/operators.md").read_text()
    listed = re.search(r"are plain Python.*?:\n(.*?)\n\n", page, re.DOTALL)[1]
    functions = {name for name in warpbox.__all__ if callable(getattr(warpbox, name))}
    assert set(re.findall(r"`(\w+)`", listed)) == {
        name for name in functions if not hasattr(torch.ops.warpbox, name)
    }


def test_links_lead_to_files():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
