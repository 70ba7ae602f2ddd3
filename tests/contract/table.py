"""Every operator, for the tests of what holds for all of them. Each family has a rows.py."""

from importlib import import_module
from pathlib import Path

import pytest

ROWS = [
    row
    for path in sorted(Path(__file__).parents[1].glob("*/rows.py"))
    for row in import_module(f"tests.{path.parent.name}.rows").ROWS
]


def rows_where(holds):
    return pytest.mark.parametrize("row", [row for row in ROWS if holds(row)], ids=str)


every_row = rows_where(lambda row: True)
differentiable_rows = rows_where(lambda row: row.differentiable)
# Only these promise their result's shape on meta tensors, vmap, graph capture and no wait.
fixed_size_rows = rows_where(lambda row: not row.sized_by_data)
