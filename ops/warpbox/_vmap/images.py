from functools import partial
from typing import Any

from torch import Tensor

from warpbox._vmap.rule import Rule, folded, ops, rule


def _flip(operator: Rule, images: Tensor, where: Tensor | None) -> Any:
    if images.dim() < (3 if where is None else 4):
        raise RuntimeError("warpbox: under vmap, images must keep their H and W, and N for `where`")
    return operator(images) if where is None else folded(operator, images, where)


for _name in ("hflip", "vflip"):
    rule(_name)(partial(_flip, getattr(ops, _name)))
for _name in ("scale", "_scale_backward"):
    rule(_name)(getattr(ops, _name))
rule("flip_normalize")(partial(folded, ops.flip_normalize))
