"""Every operator, for the tests of what holds for all of them."""

import pytest

from tests.boxes.rows import ROWS as BOX_ROWS
from tests.images.rows import ROWS as IMAGE_ROWS
from tests.points.rows import ROWS as POINT_ROWS

ROWS = [*BOX_ROWS, *IMAGE_ROWS, *POINT_ROWS]

every_row = pytest.mark.parametrize("row", ROWS, ids=str)
differentiable_rows = pytest.mark.parametrize(
    "row", [row for row in ROWS if row.differentiable], ids=str
)
