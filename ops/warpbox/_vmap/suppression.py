from typing import Any

from torch import Tensor

from warpbox._vmap.rule import ops, rule, same_leading


@rule("suppress")
def _suppress(boxes: Tensor, scores: Tensor, labels: Tensor | None, **options: Any) -> Any:
    tensors = same_leading(boxes=(boxes, 2), scores=(scores, 1), labels=(labels, 1))
    return ops.suppress(**tensors, **options)


@rule("select_detections")
def _select_detections(boxes: Tensor, scores: Tensor, **options: Any) -> Any:
    return ops.select_detections(**same_leading(boxes=(boxes, 2), scores=(scores, 2)), **options)
