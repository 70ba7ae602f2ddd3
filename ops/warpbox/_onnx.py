"""While `torch.onnx.export` runs, puts each operator's plain definition in its place.

The exporter functionalises every graph, so the rule is registered for that mode.
`torch.compile` and `torch.export` use it too, and keep the operators.
"""

from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensorMode

from warpbox import _library  # noqa: F401 (defines the operators)
from warpbox._plain import boxes, images, points, suppression

DEFINITIONS = {
    name: getattr(module, name)
    for module, names in {
        boxes: ("box_area", "box_iou", "box_iou_loss", "match_boxes"),
        suppression: ("suppress", "select_detections", "nms", "batched_nms"),
        images: ("hflip", "vflip", "scale", "flip_normalize"),
        points: ("knn", "flex_conv", "flex_conv_transpose", "flex_pool"),
    }.items()
    for name in names
}


def _lower(mode: FunctionalTensorMode, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not torch.onnx.is_in_onnx_export():
        return mode.__torch_dispatch__(op, types, args, kwargs)
    name = op.name().removeprefix("warpbox::")
    if name not in DEFINITIONS:
        raise NotImplementedError(
            f"warpbox.{name} has no ONNX form. Call it outside the model that you export"
        )
    with mode:
        return DEFINITIONS[name](*args, **kwargs)


for _name in torch._C._dispatch_get_all_op_names():
    if _name.startswith("warpbox::"):
        torch.library.register_torch_dispatch(_name, FunctionalTensorMode, _lower)
