from typing import Any

from torch import Tensor

from warpbox._vmap.boxes import _with_rank
from warpbox._vmap.rule import ops, rule


def _aligned(**tensors: tuple[Tensor, int]) -> dict[str, Tensor]:
    """Gives all tensors as many leading dimensions. Each comes with the number of its own."""
    for name, (tensor, own) in tensors.items():
        if tensor.dim() <= own:
            raise RuntimeError(f"warpbox: under vmap, {name} must keep {own} dimensions")
    leading = max(tensor.dim() - own for tensor, own in tensors.values())
    return {name: _with_rank(tensor, leading + own) for name, (tensor, own) in tensors.items()}


@rule("linear_assignment")
def _linear_assignment(cost: Tensor, counts: Tensor | None) -> Any:
    optional = {} if counts is None else {"counts": (counts, 0)}
    return ops.linear_assignment(**_aligned(cost=(cost, 2), **optional))


@rule("match_queries")
def _match_queries(
    logits: Tensor, boxes: Tensor, target_labels: Tensor, target_boxes: Tensor, **options: Any
) -> Any:
    tensors = _aligned(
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
    tensors = _aligned(
        scores=(scores, 2),
        boxes=(boxes, 2),
        points=(points, 2),
        target_labels=(target_labels, 1),
        target_boxes=(target_boxes, 2),
    )
    return ops.assign_task_aligned(**tensors, **options)
