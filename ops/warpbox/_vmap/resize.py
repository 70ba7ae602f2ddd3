from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import Rule, ops, rule


def _as_one_list(operator: Rule, images: list[Tensor], **arguments: Any) -> Any:
    """Lists the images of each mapped sample in turn. Those are views, so nothing is copied."""
    sizes = len(images[0]), len(images)
    for name in ("hflip", "vflip"):
        if (mask := arguments[name]) is not None:
            arguments[name] = (mask if mask.dim() > 1 else mask[:, None].expand(sizes)).flatten()
    for name in ("crops", "places"):
        if arguments.get(name) is not None:
            arguments[name] = list(arguments[name]) * sizes[0]
    samples = zip(*map(torch.unbind, images), strict=True)
    result = operator([image for sample in samples for image in sample], **arguments)
    if isinstance(result, Tensor):
        return result.unflatten(0, sizes)
    return [part.unflatten(0, sizes) for part in result]


@rule("resize_normalize")
def _resize_normalize(**arguments: Any) -> Any:
    return _as_one_list(ops.resize_normalize, **arguments)


@rule("letterbox")
def _letterbox(**arguments: Any) -> Any:
    return _as_one_list(ops.letterbox, **arguments)
