"""Fast, robust box, image and point-cloud operators for PyTorch."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from warpbox import _aot_guard, _library, _vmap, nn  # noqa: F401
from warpbox.boxes import (
    box_iou,
    box_iou_loss,
    complete_box_iou,
    complete_box_iou_loss,
    distance_box_iou,
    distance_box_iou_loss,
    generalized_box_iou,
    generalized_box_iou_loss,
    match_boxes,
)
from warpbox.denoise import non_local_means, non_local_means_color
from warpbox.images import flip_normalize, from_image2d, hflip, scale, to_image2d, vflip
from warpbox.points import flex_conv, flex_conv_transpose, flex_pool, knn, sample_points

__version__ = "0.1.0"

__all__ = [
    "box_iou",
    "box_iou_loss",
    "complete_box_iou",
    "complete_box_iou_loss",
    "distance_box_iou",
    "distance_box_iou_loss",
    "flex_conv",
    "flex_conv_transpose",
    "flex_pool",
    "flip_normalize",
    "from_image2d",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "hflip",
    "knn",
    "match_boxes",
    "nn",
    "non_local_means",
    "non_local_means_color",
    "sample_points",
    "scale",
    "to_image2d",
    "vflip",
]

if TYPE_CHECKING:
    from warpbox import gpumat as gpumat
    from warpbox import transforms as transforms
else:

    def __getattr__(name: str) -> ModuleType:
        """Imports these two on first use, which keeps torchvision optional."""
        if name in ("gpumat", "transforms"):
            return importlib.import_module(f"warpbox.{name}")
        raise AttributeError(f"module 'warpbox' has no attribute {name!r}")
