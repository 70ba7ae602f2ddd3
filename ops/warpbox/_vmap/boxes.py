import math
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import ops, rule, same_leading, with_rank


@rule("box_area")
def _box_area(boxes: Tensor, **options: Any) -> Any:
    return ops.box_area(**same_leading(boxes=(boxes, 1)), **options)


@rule("_box_area_backward")
def _box_area_backward(grad: Tensor, boxes: Tensor, **options: Any) -> Any:
    return ops._box_area_backward(grad, boxes, **options)


def _box_pair(own_dims: int, **boxes: Tensor) -> dict[str, Tensor]:
    return same_leading(**{name: (tensor, own_dims) for name, tensor in boxes.items()})


@rule("box_iou", broadcasts=True)
def _box_iou(boxes1: Tensor, boxes2: Tensor, aligned: bool, **options: Any) -> Any:
    boxes = _box_pair(1 if aligned else 2, boxes1=boxes1, boxes2=boxes2)
    return ops.box_iou(**boxes, aligned=aligned, **options)


@rule("_box_iou_backward")
def _box_iou_backward(grad: Tensor, boxes1: Tensor, boxes2: Tensor, **options: Any) -> Any:
    return ops._box_iou_backward(grad, **_box_pair(1, boxes1=boxes1, boxes2=boxes2), **options)


@rule("match_boxes")
def _match_boxes(targets: Tensor, anchors: Tensor, **options: Any) -> Any:
    return ops.match_boxes(**_box_pair(2, targets=targets, anchors=anchors), **options)


def _unreduced(
    pred: Tensor, target: Tensor, weight: Tensor | None, reduction: str, **options: Any
) -> tuple[dict[str, Any], torch.Size, int]:
    """The arguments of the loss without its reduction, its shape, and what a sum is divided by."""
    pred, target = _box_pair(1, pred=pred, target=target).values()
    if weight is not None and pred.shape[0] == target.shape[0] == 1:
        # Only the weight is mapped. It must broadcast to the pairs, so they need that dimension.
        target = target.expand(weight.shape[0], *target.shape[1:])
    shape = torch.broadcast_shapes(pred.shape[:-1], target.shape[:-1])
    weight = None if weight is None else with_rank(weight, len(shape))
    divisor = max(math.prod(shape[1:]), 1) if reduction == "mean" else 1
    # An unknown reduction goes on to the operator, which refuses it.
    reduction = "none" if reduction in ("mean", "sum") else reduction
    arguments = dict(options, pred=pred, target=target, weight=weight, reduction=reduction)
    return arguments, shape, divisor


@rule("box_iou_loss", broadcasts=True)
def _box_iou_loss(reduction: str, **arguments: Any) -> Any:
    unreduced, _, divisor = _unreduced(reduction=reduction, **arguments)
    loss = ops.box_iou_loss(**unreduced)
    return loss if reduction == "none" else loss[..., None].flatten(1).sum(1) / divisor


@rule("_box_iou_loss_backward")
def _box_iou_loss_backward(grad: Tensor, **arguments: Any) -> Any:
    unreduced, shape, divisor = _unreduced(**arguments)
    grad = with_rank(grad / divisor, len(shape)).expand(shape)
    return ops._box_iou_loss_backward(grad, **unreduced)
