from typing import Any

from torch import Tensor

from warpbox._vmap.rule import ops, rule, same_leading


@rule("linear_assignment")
def _linear_assignment(cost: Tensor, counts: Tensor | None) -> Any:
    return ops.linear_assignment(**same_leading(cost=(cost, 2), counts=(counts, 0)))


@rule("match_queries")
def _match_queries(
    logits: Tensor, boxes: Tensor, target_labels: Tensor, target_boxes: Tensor, **options: Any
) -> Any:
    tensors = same_leading(
        logits=(logits, 2),
        boxes=(boxes, 2),
        target_labels=(target_labels, 1),
        target_boxes=(target_boxes, 2),
    )
    return ops.match_queries(**tensors, **options)


@rule("assign_task_aligned")
def _assign_task_aligned(
    scores: Tensor,
    boxes: Tensor,
    points: Tensor,
    target_labels: Tensor,
    target_boxes: Tensor,
    **options: Any,
) -> Any:
    tensors = same_leading(
        scores=(scores, 2),
        boxes=(boxes, 2),
        points=(points, 2),
        target_labels=(target_labels, 1),
        target_boxes=(target_boxes, 2),
    )
    return ops.assign_task_aligned(**tensors, **options)
