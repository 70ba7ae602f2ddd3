"""The IoU family of upright boxes, straight from the formulas in docs/boxes.md."""

import math

import torch
from torch import Tensor

from warpbox._plain.arithmetic import positive_part, quotient


def signed_size(boxes: Tensor, fmt: str) -> Tensor:
    return boxes[..., 2:] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:]


def corners(boxes: Tensor, fmt: str, origin: Tensor, to_middle: bool) -> tuple[Tensor, Tensor]:
    """An inverted side lies at its first coordinate, or else at its middle."""
    first, second = boxes[..., :2], boxes[..., 2:]
    if fmt == "xyxy":
        low, high = first, second
    else:  # Far from `origin`, adding a size to a position would round it away.
        first = first - origin
        low = first - second / 2 if fmt == "cxcywh" else first
        high = first + second / 2 if fmt == "cxcywh" else first + second
    inverted, place = signed_size(boxes, fmt) < 0, (low + high) / 2 if to_middle else first
    return torch.where(inverted, place, low), torch.where(inverted, place, high)


def aspect(size: Tensor) -> Tensor:
    safe = torch.where(size.sum(-1, keepdim=True) == 0, 1, size)
    # atan2, which ONNX lacks.
    width, height = safe[..., 0], safe[..., 1]
    angle = (
        torch.where(width < height, width, height) / width.where(width >= height, height)
    ).atan()
    return angle.where(width < height, math.pi / 2 - angle)


class Pairs:
    """Each box of one tensor with its counterpart in another."""

    def __init__(self, boxes1: Tensor, boxes2: Tensor, fmt: str, to_middle: bool) -> None:
        origin = boxes1[..., :2].detach()
        low1, high1 = corners(boxes1, fmt, origin, to_middle)
        low2, high2 = corners(boxes2, fmt, origin, False)
        self.sizes = high1 - low1, high2 - low2
        self.overlap = positive_part(torch.minimum(high1, high2) - torch.maximum(low1, low2))
        self.hull = torch.maximum(high1, high2) - torch.minimum(low1, low2)
        self.offset = ((low1 - low2) + (high1 - high2)) / 2

    def measure(self, kind: str, eps: float, detach_alpha: bool) -> Tensor:
        area1, area2, intersection, hull_area = (
            sides[..., 0] * sides[..., 1] for sides in (*self.sizes, self.overlap, self.hull)
        )
        if kind == "iof":
            return quotient(intersection, area2.where(area2.isnan(), area1) + eps)
        union = area1 + area2 - intersection
        iou = quotient(intersection, union + eps)
        if kind == "iou":
            return iou
        if kind == "giou":
            return iou - quotient(hull_area - union, hull_area + eps)
        diou = iou - quotient(self.offset.square().sum(-1), self.hull.square().sum(-1) + eps)
        if kind == "diou":
            return diou
        size1, size2 = self.sizes
        either_is_point = (size1.sum(-1) == 0) | (size2.sum(-1) == 0)
        v = torch.where(either_is_point, 0, 4 / math.pi**2 * (aspect(size1) - aspect(size2)) ** 2)
        alpha = quotient(v, 1 - iou + v + eps)
        return diou - (alpha.detach() if detach_alpha else alpha) * v
