from functools import partial
from typing import Any

from torch import Tensor

from warpbox._vmap.rule import Rule, ops, rule


def _denoise(operator: Rule, images: Tensor, **options: Any) -> Any:
    if images.dim() < 4:
        raise RuntimeError("warpbox: under vmap, images must keep their C, H and W")
    return operator(images, **options)


for _name in ("non_local_means", "non_local_means_color"):
    rule(_name)(partial(_denoise, getattr(ops, _name)))
