from functools import partial
from typing import Any

from torch import Tensor

from warpbox._vmap.rule import Rule, folded, ops, rule


def _flip(operator: Rule, images: Tensor, where: Tensor | None) -> Any:
    if images.dim() < (3 if where is None else 4):
        raise RuntimeError("warpbox: under vmap, images must keep their H and W, and N for `where`")
    return operator(images) if where is None else folded(operator, images=images, where=where)


def _elementwise(operator: Rule, **arguments: Any) -> Any:
    return operator(**arguments)


for _name in ("hflip", "vflip"):
    rule(_name)(partial(_flip, getattr(ops, _name)))
for _name in ("scale", "_scale_backward"):
    rule(_name)(partial(_elementwise, getattr(ops, _name)))


@rule("flip_normalize")
def _flip_normalize(images: Tensor, hflip: Tensor | None, vflip: Tensor | None, **rest: Any) -> Any:
    if images.dim() < 4:
        raise RuntimeError("warpbox: under vmap, images must keep their C, H and W")
    if images.dim() == 4:
        return ops.flip_normalize(images, hflip=hflip, vflip=vflip, **rest)
    hflip, vflip = (
        mask if mask is None or mask.dim() > 1 else mask[:, None].expand(images.shape[:2])
        for mask in (hflip, vflip)
    )
    return folded(ops.flip_normalize, images=images, hflip=hflip, vflip=vflip, **rest)
