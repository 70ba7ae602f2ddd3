"""The IoU family in plain PyTorch, straight from the formulas in docs/boxes.md."""

import math

import torch

KINDS = ("iou", "iof", "giou", "diou", "ciou")
FORMATS = ("xyxy", "xywh", "cxcywh")


def random_boxes(*shape, fmt="xyxy"):
    """Float64 boxes, of which about half of all pairs overlap."""
    centre = torch.rand(*shape, 2, dtype=torch.float64) * 60
    size = torch.rand(*shape, 2, dtype=torch.float64) * 50 + 8
    parts = {
        "xyxy": (centre - size / 2, centre + size / 2),
        "xywh": (centre - size / 2, size),
        "cxcywh": (centre, size),
    }
    return torch.cat(parts[fmt], -1)


def quotient(dividend, divisor):
    return torch.where(divisor == 0, 0, dividend / torch.where(divisor == 0, 1, divisor))


def positive_part(value):
    """Passes the gradient at exactly 0, which `clamp` does in some torch releases only."""
    return torch.where(value < 0, 0, value)


def signed_size(boxes, fmt):
    return boxes[..., 2:] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:]


def box_area(boxes, fmt="xyxy"):
    width, height = positive_part(signed_size(boxes[..., :4], fmt)).unbind(-1)
    return width * height


def corners(boxes, fmt, to_middle=False):
    """An inverted side lies at its first coordinate, or else at its middle."""
    first, second = boxes[..., :2], boxes[..., 2:]
    low, high = {
        "xyxy": (first, second),
        "xywh": (first, first + second),
        "cxcywh": (first - second / 2, first + second / 2),
    }[fmt]
    inverted, place = signed_size(boxes, fmt) < 0, (low + high) / 2 if to_middle else first
    return torch.where(inverted, place, low), torch.where(inverted, place, high)


def inversion_penalty(size, extent):
    return torch.where(size < 0, quotient(-size, extent - size), 0).sum(-1)


def aspect(size):
    safe = torch.where(size.sum(-1, keepdim=True) == 0, 1, size)
    return torch.atan2(safe[..., 0], safe[..., 1])


def measure(boxes1, boxes2, fmt, kind, eps, detach_alpha, to_middle):
    (low1, high1), (low2, high2) = corners(boxes1, fmt, to_middle), corners(boxes2, fmt)
    size1, size2 = high1 - low1, high2 - low2
    area1, area2 = (size[..., 0] * size[..., 1] for size in (size1, size2))
    overlap = positive_part(torch.minimum(high1, high2) - torch.maximum(low1, low2))
    intersection = overlap[..., 0] * overlap[..., 1]
    if kind == "iof":
        return quotient(intersection, area1 + eps)
    union = area1 + area2 - intersection
    iou = quotient(intersection, union + eps)
    if kind == "iou":
        return iou
    hull = torch.maximum(high1, high2) - torch.minimum(low1, low2)
    if kind == "giou":
        hull_area = hull[..., 0] * hull[..., 1]
        return iou - quotient(hull_area - union, hull_area + eps)
    offset = (low1 + high1) / 2 - (low2 + high2) / 2
    diou = iou - quotient(offset.square().sum(-1), hull.square().sum(-1) + eps)
    if kind == "diou":
        return diou
    either_is_point = (size1.sum(-1) == 0) | (size2.sum(-1) == 0)
    v = torch.where(either_is_point, 0, 4 / math.pi**2 * (aspect(size1) - aspect(size2)) ** 2)
    alpha = quotient(v, 1 - iou + v + eps)
    return diou - (alpha.detach() if detach_alpha else alpha) * v


def box_iou(boxes1, boxes2, fmt="xyxy", kind="iou", aligned=False, eps=0.0, detach_alpha=False):
    if not aligned:
        boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    return measure(boxes1, boxes2, fmt, kind, eps, detach_alpha, to_middle=False)


def box_iou_loss(
    pred,
    target,
    fmt="xyxy",
    kind="giou",
    weight=None,
    reduction="none",
    eps=0.0,
    detach_alpha=False,
):
    (low1, high1), (low2, high2) = corners(pred, fmt, to_middle=True), corners(target, fmt)
    hull = torch.maximum(high1, high2) - torch.minimum(low1, low2)
    loss = 1 - measure(pred, target, fmt, kind, eps, detach_alpha, to_middle=True)
    loss = loss + inversion_penalty(signed_size(pred, fmt), hull + eps)
    if weight is not None:
        loss = weight * loss
    if reduction == "none":
        return loss
    return loss.sum() / (max(loss.numel(), 1) if reduction == "mean" else 1)


def match_matrix(iou, high, low, allow_low_quality):
    if iou.shape[-2] == 0 or iou.shape[-1] == 0:
        return iou.sum(-2).long() - 1, iou.sum(-2)
    best, targets = iou.max(-2)
    matches = targets.masked_fill(best < high, -2).masked_fill(best < low, -1)
    rescued = ((iou == iou.amax(-1, keepdim=True)) & (iou > 0)).any(-2)
    return targets.where(rescued & allow_low_quality, matches), best


def match_boxes(targets, anchors, high, low, allow_low_quality):
    return match_matrix(box_iou(targets, anchors), high, low, allow_low_quality)
