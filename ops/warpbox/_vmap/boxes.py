import math
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import ops, rule


def _require_own_dims(boxes: Tensor, own_dims: int) -> None:
    """Without this, an operator would take the mapped dimension for one of the boxes' own."""
    if boxes.dim() <= own_dims:
        raise RuntimeError(f"warpbox: under vmap, boxes must keep {own_dims} dimensions")


@rule("box_area")
def _box_area(boxes: Tensor, **options: Any) -> Any:
    _require_own_dims(boxes, 1)
    return ops.box_area(boxes, **options)


@rule("_box_area_backward")
def _box_area_backward(grad: Tensor, boxes: Tensor, **options: Any) -> Any:
    return ops._box_area_backward(grad, boxes, **options)


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Inserts dimensions after the mapped one, which broadcasting would otherwise misplace."""
    return tensor[(slice(None), *[None] * (rank - tensor.dim()))]


def _box_pair(first: Tensor, second: Tensor, own_dims: int) -> tuple[Tensor, Tensor]:
    _require_own_dims(first, own_dims)
    _require_own_dims(second, own_dims)
    rank = max(first.dim(), second.dim())
    return _with_rank(first, rank), _with_rank(second, rank)


@rule("box_iou", broadcasts=True)
def _box_iou(boxes1: Tensor, boxes2: Tensor, aligned: bool, **options: Any) -> Any:
    return ops.box_iou(*_box_pair(boxes1, boxes2, 1 if aligned else 2), aligned=aligned, **options)


@rule("_box_iou_backward")
def _box_iou_backward(grad: Tensor, boxes1: Tensor, boxes2: Tensor, **options: Any) -> Any:
    return ops._box_iou_backward(grad, *_box_pair(boxes1, boxes2, 1), **options)


@rule("match_boxes")
def _match_boxes(targets: Tensor, anchors: Tensor, **options: Any) -> Any:
    return ops.match_boxes(*_box_pair(targets, anchors, 2), **options)


def _unreduced(
    pred: Tensor, target: Tensor, weight: Tensor | None, reduction: str, **options: Any
) -> tuple[dict[str, Any], torch.Size, int]:
    """The arguments of the loss without its reduction, its shape, and what a sum is divided by."""
    pred, target = _box_pair(pred, target, 1)
    if weight is not None and pred.shape[0] == target.shape[0] == 1:
        # Only the weight is mapped. It must broadcast to the pairs, so they need that dimension.
        target = target.expand(weight.shape[0], *target.shape[1:])
    shape = torch.broadcast_shapes(pred.shape[:-1], target.shape[:-1])
    weight = None if weight is None else _with_rank(weight, len(shape))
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
    grad = _with_rank(grad / divisor, len(shape)).expand(shape)
    return ops._box_iou_loss_backward(grad, **unreduced)
