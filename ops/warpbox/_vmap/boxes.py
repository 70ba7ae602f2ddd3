import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import Rule, ops, rule


def _broadcasting_rule(name: str) -> Callable[[Rule], Rule]:
    """Like `rule`, but a tensor that is not mapped has size 1 in the mapped dimension.

    Were it expanded, autograd would store its gradient once for each sample.
    """
    defaults = [argument.default_value for argument in getattr(ops, name).default._schema.arguments]

    def mapped_first(value: Any, dim: int | None) -> Any:
        if not isinstance(value, Tensor):
            return value
        return value[None] if dim is None else value.movedim(dim, 0)

    def register(function: Rule) -> Rule:
        def batched(_: Any, dims: Sequence[Any], *given: Any) -> tuple[Tensor, int]:
            return function(*map(mapped_first, given, dims), *defaults[len(given) :]), 0

        torch.library.register_vmap(f"warpbox::{name}", batched)
        return function

    return register


def _with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Inserts dimensions after the mapped one, which broadcasting would otherwise misplace."""
    return tensor[(slice(None), *[None] * (rank - tensor.dim()))]


def _box_pair(first: Tensor, second: Tensor, core_dims: int) -> tuple[Tensor, Tensor]:
    rank = max(first.dim(), second.dim())
    if min(first.dim(), second.dim()) <= core_dims:
        raise RuntimeError(f"warpbox: under vmap, boxes must keep {core_dims} dimensions")
    return _with_rank(first, rank), _with_rank(second, rank)


@_broadcasting_rule("box_iou")
def _box_iou(a: Tensor, b: Tensor, fmt: str, kind: str, aligned: bool, *rest: Any) -> Any:
    return ops.box_iou(*_box_pair(a, b, 1 if aligned else 2), fmt, kind, aligned, *rest)


@rule("_box_iou_backward")
def _box_iou_backward(grad: Tensor, a: Tensor, b: Tensor, *rest: Any) -> Any:
    return ops._box_iou_backward(grad, *_box_pair(a, b, 1), *rest)


@rule("match_boxes")
def _match_boxes(targets: Tensor, anchors: Tensor, *rest: Any) -> Any:
    return ops.match_boxes(*_box_pair(targets, anchors, 2), *rest)


def _unreduced(
    pred: Tensor, target: Tensor, fmt: str, kind: str, weight: Tensor | None, reduction: str
) -> tuple[tuple[Any, ...], torch.Size, int]:
    """The arguments of the loss without its reduction, its shape, and what a sum is divided by."""
    pred, target = _box_pair(pred, target, 1)
    if weight is not None and pred.shape[0] == target.shape[0] == 1:
        # Only the weight can be mapped, and it cannot add to the pairs' shape itself.
        target = target.expand(weight.shape[0], *target.shape[1:])
    shape = torch.broadcast_shapes(pred.shape[:-1], target.shape[:-1])
    weight = None if weight is None else _with_rank(weight, len(shape))
    divisor = max(math.prod(shape[1:]), 1) if reduction == "mean" else 1
    # An unknown reduction goes on to the operator, which refuses it.
    reduction = "none" if reduction in ("mean", "sum") else reduction
    return (pred, target, fmt, kind, weight, reduction), shape, divisor


@_broadcasting_rule("box_iou_loss")
def _box_iou_loss(*arguments: Any) -> Any:
    unreduced, _, divisor = _unreduced(*arguments[:6])
    loss = ops.box_iou_loss(*unreduced, *arguments[6:])
    return loss if arguments[5] == "none" else loss[..., None].flatten(1).sum(1) / divisor


@rule("_box_iou_loss_backward")
def _box_iou_loss_backward(grad: Tensor, *arguments: Any) -> Any:
    unreduced, shape, divisor = _unreduced(*arguments[:6])
    grad = _with_rank(grad / divisor, len(shape)).expand(shape)
    return ops._box_iou_loss_backward(grad, *unreduced, *arguments[6:])
