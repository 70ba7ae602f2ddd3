"""Makes sense of the arguments that the box operators' schemas would refuse or misread.

The wrappers come here only in Python, and only for something other than plain tensors and strings.
"""

import enum
import numbers
from typing import Any

import numpy as np
from torch.overrides import is_tensor_like


def _require_tensor(op: str, name: str, value: Any, expected: str = "a tensor") -> None:
    if not is_tensor_like(value):
        raise TypeError(
            f"warpbox.{op}: {name} must be {expected}, but got {type(value).__name__}. "
            f"Convert it with torch.as_tensor({name})"
        )


def _format_name(fmt: Any) -> Any:
    return fmt.name.lower() if isinstance(fmt, enum.Enum) else fmt


def checked_format(op: str, fmt: Any, *operands: tuple[str, Any]) -> Any:
    """`fmt` as a string, if the operands are tensors and any format that they carry is the same."""
    fmt = _format_name(fmt)
    for name, boxes in operands:
        _require_tensor(op, name, boxes)
        # That of tv_tensors.BoundingBoxes, which is told by its attribute: torchvision is optional.
        own = getattr(boxes, "format", None)
        if isinstance(own, enum.Enum) and _format_name(own) != fmt:
            raise ValueError(
                f"warpbox.{op}: {name} must be in the format '{fmt}', but got BoundingBoxes in "
                f"'{_format_name(own)}'. Pass fmt={name}.format to a function that takes fmt, or "
                "convert them with torchvision.transforms.v2.functional.convert_bounding_box_format"
            )
    return fmt


def checked_weight(weight: Any) -> Any:
    """A tensor as it is, and a number of any kind as a float."""
    if isinstance(weight, (numbers.Real, np.bool_)):
        return float(weight)
    _require_tensor("box_iou_loss", "weight", weight, "a tensor or a number")
    return weight
