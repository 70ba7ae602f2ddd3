"""Rotated and 3-D boxes by clipping one polygon with another, and ProbIoU from covariances."""

import math

import torch
from torch import Tensor

from warpbox._plain import upright
from warpbox._plain.arithmetic import is_finite, positive_part, quotient

# The size of a full turn, which is negative if it takes the x axis toward the y axis.
TURNS = {
    "cxcywhr": 360,
    "xywhr": 360,
    "cxcywh_deg": -360,
    "cxcywh_rad": -2 * math.pi,
    "cxcyczlwh_rad": -2 * math.pi,
}
SOLID = "cxcyczlwh_rad"


def signed_size(boxes: Tensor, fmt: str) -> Tensor:
    return boxes[..., 3:6] if fmt == SOLID else upright.signed_size(boxes[..., :4], fmt)


def product(sides: Tensor) -> Tensor:
    return math.prod(sides.unbind(-1))  # type: ignore[return-value]


def cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def following(points: Tensor) -> Tensor:
    return torch.cat([points[..., 1:, :], points[..., :1, :]], -2)


class Geometry:
    """Corners and centre are measured from `origin`. A 2-D box has z = 0 and a height of 1."""

    def __init__(self, boxes: Tensor, fmt: str, to_middle: bool = False) -> None:
        signed = signed_size(boxes, fmt)
        size = positive_part(signed).where(is_finite(boxes).all(-1, keepdim=True), torch.nan)
        self.origin, self.size, self.volume = boxes[..., :2], size[..., :2], product(size)
        zero = torch.zeros_like(boxes[..., 0])
        self.z, self.height = (boxes[..., 2], size[..., 2]) if fmt == SOLID else (zero, zero + 1)
        angle = zero
        if fmt in TURNS:
            angle = boxes[..., -1].fmod(TURNS[fmt]) * (2 * math.pi / TURNS[fmt])
        self.axes = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1)
        self.axes = self.axes.unflatten(-1, (2, 2))
        to_centre = (signed if to_middle else size)[..., None, :2] * (0.5 * fmt.startswith("xy"))
        self.centre = (to_centre @ self.axes)[..., 0, :]
        x, y = (self.size / 2).unbind(-1)
        around = torch.stack([-x, -y, x, -y, x, y, -x, y], -1).unflatten(-1, (4, 2))
        self.corners = (around + to_centre) @ self.axes

    def covariance(self) -> Tensor:
        return self.axes.mT @ (self.size[..., None].square() / 12 * self.axes)


def clipped(points: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """Sutherland and Hodgman's step. It keeps the count fixed, by repeating points on the line."""
    depth = cross(end - start, points - start)[..., None]
    crosses = (depth < 0) ^ (following(depth) < 0)
    share = depth / torch.where(crosses, depth - following(depth), 1)
    kept = torch.where(depth < 0, start, points)
    crossing = torch.where(crosses, points + share * (following(points) - points), kept)
    return torch.stack([kept, crossing], -2).flatten(-3, -2)


def probiou(first: Geometry, second: Geometry, offset: Tensor, eps: float) -> Tensor:
    xx, xy, _, yy = ((first.covariance() + second.covariance()) / 2).flatten(-2).unbind(-1)
    dx, dy = offset.unbind(-1)
    no_area = first.volume * second.volume == 0
    determinant = torch.where(no_area, 1, xx * yy - xy * xy)
    apart = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (8 * determinant)
    unlike = (determinant / torch.where(no_area, 1, first.volume * second.volume / 144)).log() / 2
    coefficient = torch.where(no_area, 0, (-apart - unlike).exp())
    return 1 - (positive_part(1 - coefficient) + eps).sqrt()


def measure(
    boxes1: Tensor, boxes2: Tensor, fmt: str, kind: str, eps: float, to_middle: bool
) -> Tensor:
    first, second = Geometry(boxes1, fmt, to_middle), Geometry(boxes2, fmt)
    shift = second.origin - first.origin
    offset = shift + second.centre - first.centre
    if kind == "probiou":
        return probiou(first, second, offset, eps)

    points, window = torch.broadcast_tensors(first.corners, second.corners + shift[..., None, :])
    all_corners = torch.cat([points, window], -2)
    for start, end in zip(window.split(1, -2), following(window).split(1, -2), strict=True):
        points = clipped(points, start, end)
    shared = cross(points, following(points)).sum(-1) / 2
    shared = shared * (product(first.size) * product(second.size)).sign()
    tops = first.z + first.height / 2, second.z + second.height / 2
    bottoms = first.z - first.height / 2, second.z - second.height / 2
    intersection = shared * positive_part(torch.minimum(*tops) - torch.maximum(*bottoms))
    if kind == "iof":
        return quotient(
            intersection, second.volume.where(second.volume.isnan(), first.volume) + eps
        )
    union = first.volume + second.volume - intersection
    iou = quotient(intersection, union + eps)
    if kind == "iou":
        return iou

    along = all_corners @ first.axes.mT, all_corners @ second.axes.mT
    hulls = [corners.amax(-2) - corners.amin(-2) for corners in along]
    height = torch.maximum(*tops) - torch.minimum(*bottoms)
    if kind == "giou":
        hull = torch.minimum(product(hulls[0]), product(hulls[1])) * height
        return iou - quotient(hull - union, hull + eps)
    diagonal = torch.minimum(hulls[0].square().sum(-1), hulls[1].square().sum(-1))
    diagonal = diagonal + height.square() if fmt == SOLID else diagonal
    return iou - quotient(offset.square().sum(-1) + (first.z - second.z).square(), diagonal + eps)
