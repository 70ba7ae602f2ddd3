"""From the ways in which OpenCV names a part of a mat to a start and a length."""

from typing import Any

import numpy as np

from warpbox.gpumat._native import refuse


def span(bounds: Any) -> tuple[int, int]:
    """The start and the length of `(start, stop)` or `range(start, stop)`."""
    if isinstance(bounds, range) and bounds.step == 1:
        bounds = bounds.start, bounds.stop
    if isinstance(bounds, range) or np.shape(bounds) != (2,):
        problem = f"a range must be (start, stop) or range(start, stop), but got {bounds}"
        refuse("GpuMat", problem, TypeError)
    return bounds[0], bounds[1] - bounds[0]


def rectangle(roi: Any = None, rowRange: Any = None, colRange: Any = None) -> tuple[Any, ...]:
    """(x, y, width, height), where None is the whole mat's width or height."""
    if roi is None:
        top, height = (0, None) if rowRange is None else span(rowRange)
        left, width = (0, None) if colRange is None else span(colRange)
        return left, top, width, height
    if isinstance(roi, range) or np.shape(roi) != (4,):
        problem = f"a region must be (x, y, width, height) or two ranges, but got {roi}"
        refuse("GpuMat", problem, TypeError)
    return tuple(roi)
