"""The box operators, for every format and kind."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from warpbox._plain import oriented, upright
from warpbox._plain.arithmetic import is_finite, positive_part, quotient, real_type


def _is_upright(fmt: str, kind: str) -> bool:
    return fmt not in oriented.TURNS and kind != "probiou"


def _widened(fmt: str, kind: str, *boxes: Tensor) -> list[Tensor]:
    """As in the kernels, turned boxes and wide integers take float64."""
    wide = not _is_upright(fmt, kind) or any(
        each.element_size() >= (8 if each.is_floating_point() else 4) for each in boxes
    )
    return [each.to(torch.float64 if wide else torch.float32) for each in boxes]


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    (wide,) = _widened("xyxy", "iou", boxes)
    area = oriented.product(positive_part(oriented.signed_size(wide, fmt)))
    return area.where(is_finite(wide).all(-1), torch.nan).to(real_type(boxes))


def box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    kind: str = "iou",
    aligned: bool = False,
    eps: float = 0.0,
    detach_alpha: bool = False,
) -> Tensor:
    first, second = _widened(fmt, kind, boxes1, boxes2)
    if not aligned:
        first, second = first[..., :, None, :], second[..., None, :, :]
    if _is_upright(fmt, kind):
        values = upright.Pairs(first, second, fmt, to_middle=False).measure(kind, eps, detach_alpha)
    else:
        values = oriented.measure(first, second, fmt, kind, eps, to_middle=False)
    return values.to(real_type(boxes1, boxes2))


def box_iou_loss(
    pred: Tensor,
    target: Tensor,
    fmt: str = "xyxy",
    kind: str = "giou",
    weight: Tensor | None = None,
    reduction: str = "none",
    eps: float = 0.0,
    detach_alpha: bool = False,
) -> Tensor:
    first, second = _widened(fmt, kind, pred, target)
    if _is_upright(fmt, kind):
        pairs = upright.Pairs(first, second, fmt, to_middle=True)
        values, yardstick = pairs.measure(kind, eps, detach_alpha), pairs.hull
    else:
        values = oriented.measure(first, second, fmt, kind, eps, to_middle=True)
        yardstick = positive_part(oriented.signed_size(second, fmt)).mean(-1, keepdim=True)
    size = oriented.signed_size(first, fmt)
    loss = 1 - values + torch.where(size < 0, quotient(-size, yardstick + eps - size), 0).sum(-1)
    if weight is not None:
        loss = loss.where(weight, 0) if weight.dtype == torch.bool else weight.to(loss.dtype) * loss
    if reduction != "none":
        count = torch.ones_like(loss).sum()
        loss = quotient(loss.sum(), count) if reduction == "mean" else loss.sum()
    return loss.to(real_type(pred, target))


def first_greatest(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """The maximum and its first index, with `dim` kept. NaN wins, which ONNX does not promise."""
    is_nan = values.isnan()
    any_nan = is_nan.any(dim, keepdim=True)
    index = is_nan.to(values.dtype).where(any_nan, values).argmax(dim, keepdim=True)
    return values.gather(dim, index), index


def match_matrix(
    iou: Tensor, high: float, low: float, allow_low_quality: bool
) -> tuple[Tensor, Tensor]:
    """From the IoUs of `[..., T, A]`. A last row and column of zeros let T or A be 0."""
    has_targets = torch.ones_like(iou).sum(-2) > 0
    iou = pad(iou, (0, 1, 0, 1))
    best, targets = (part[..., 0, :-1] for part in first_greatest(iou, -2))
    matches = targets.masked_fill(best < high, -2).masked_fill((best < low) | ~has_targets, -1)
    if allow_low_quality:
        rescued = ((iou == first_greatest(iou, -1)[0]) & (iou > 0)).any(-2)[..., :-1]
        matches = targets.where(rescued, matches)
    return matches, best


def match_boxes(
    targets: Tensor,
    anchors: Tensor,
    high: float,
    low: float,
    allow_low_quality: bool = False,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    return match_matrix(box_iou(targets, anchors, fmt), high, low, allow_low_quality)
