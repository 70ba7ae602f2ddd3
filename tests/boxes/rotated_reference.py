"""Rotated and 3-D boxes in plain PyTorch: by clipping polygons, and from covariance matrices."""

import math

import torch

from tests.boxes.reference import inversion_penalty, positive_part, quotient, random_boxes

# The size of a full turn, which is negative if it takes the x axis toward the y axis.
TURNS = {
    "cxcywhr": 360,
    "xywhr": 360,
    "cxcywh_deg": -360,
    "cxcywh_rad": -2 * math.pi,
    "cxcyczlwh_rad": -2 * math.pi,
}
SOLID = "cxcyczlwh_rad"
KINDS = ("iou", "iof", "giou", "diou", "probiou")
MEASURES = [(fmt, kind) for fmt in TURNS for kind in KINDS if (fmt, kind) != (SOLID, "probiou")]


def random_rotated(*shape, fmt="cxcywhr"):
    angle = (torch.rand(*shape, 1, dtype=torch.float64) * 2 - 1) * abs(TURNS[fmt])
    flat = random_boxes(*shape, fmt="cxcywh")
    if fmt != SOLID:
        return torch.cat([flat, angle], -1)
    z = random_boxes(*shape, fmt="cxcywh")
    return torch.cat([flat[..., :2], z[..., :1] / 2, flat[..., 2:], z[..., 2:3], angle], -1)


def signed_size(boxes, fmt):
    if fmt == "xyxy":
        return boxes[..., 2:] - boxes[..., :2]
    return boxes[..., 3:6] if fmt == SOLID else boxes[..., 2:4]


def box_area(boxes, fmt):
    return positive_part(signed_size(boxes, fmt)).prod(-1)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


class Geometry:
    """Corners and centre are measured from `origin`. A 2-D box has z = 0 and a height of 1."""

    def __init__(self, boxes, fmt, to_middle=False):
        signed = signed_size(boxes, fmt)
        size = positive_part(signed)
        self.origin, self.size, self.volume = boxes[..., :2], size[..., :2], size.prod(-1)
        zero = torch.zeros_like(boxes[..., 0])
        self.z, self.height = (boxes[..., 2], size[..., 2]) if fmt == SOLID else (zero, zero + 1)
        angle = zero
        if fmt in TURNS:
            angle = boxes[..., -1].fmod(TURNS[fmt]) * (2 * math.pi / TURNS[fmt])
        self.axes = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1)
        self.axes = self.axes.unflatten(-1, (2, 2))
        to_centre = (signed if to_middle else size)[..., None, :2] / 2 * fmt.startswith("xy")
        self.centre = (to_centre @ self.axes)[..., 0, :]
        square = boxes.new_tensor([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])
        self.corners = (square * self.size[..., None, :] + to_centre) @ self.axes

    def covariance(self):
        return self.axes.mT @ torch.diag_embed(self.size.square() / 12) @ self.axes


def clipped(points, start, end):
    """Sutherland and Hodgman's step. It keeps the count fixed, by repeating points on the line."""
    depth = cross((end - start)[..., None, :], points - start[..., None, :])
    following, next_depth = points.roll(-1, -2), depth.roll(-1, -1)
    crosses = (depth < 0) != (next_depth < 0)
    share = depth / torch.where(crosses, depth - next_depth, 1)
    kept = torch.where((depth < 0)[..., None], start[..., None, :], points)
    crossing = torch.where(
        crosses[..., None], points + share[..., None] * (following - points), kept
    )
    return torch.stack([kept, crossing], -2).flatten(-3, -2)


def probiou(first, second, offset, eps):
    has_area = first.volume * second.volume > 0
    mean = (first.covariance() + second.covariance()) / 2
    mean = mean.where(has_area[..., None, None], torch.eye(2, dtype=mean.dtype))
    apart = (offset * torch.linalg.solve(mean, offset[..., None])[..., 0]).sum(-1) / 8
    unlike = (mean.det() / (first.volume * second.volume / 144).where(has_area, 1)).log() / 2
    return 1 - (-torch.expm1(-apart - unlike).where(has_area, -1) + eps).sqrt()


def measure(boxes1, boxes2, fmt, kind, eps, to_middle=False):
    first, second = Geometry(boxes1, fmt, to_middle), Geometry(boxes2, fmt)
    shift = second.origin - first.origin
    offset = shift + second.centre - first.centre
    if kind == "probiou":
        return probiou(first, second, offset, eps)

    points, window = torch.broadcast_tensors(first.corners, second.corners + shift[..., None, :])
    all_corners = torch.cat([points, window], -2)
    for corner in range(4):
        points = clipped(points, window[..., corner - 1, :], window[..., corner, :])
    tops = [box.z + box.height / 2 for box in (first, second)]
    bottoms = [box.z - box.height / 2 for box in (first, second)]
    intersection = cross(points, points.roll(-1, -2)).sum(-1) / 2
    intersection = intersection * (first.size.prod(-1) * second.size.prod(-1) > 0)
    intersection = intersection * positive_part(torch.minimum(*tops) - torch.maximum(*bottoms))
    if kind == "iof":
        return quotient(intersection, first.volume + eps)
    union = first.volume + second.volume - intersection
    iou = quotient(intersection, union + eps)
    if kind == "iou":
        return iou

    along = [all_corners @ box.axes.mT for box in (first, second)]
    hulls = [corners.amax(-2) - corners.amin(-2) for corners in along]
    height = torch.maximum(*tops) - torch.minimum(*bottoms)
    if kind == "giou":
        hull = torch.minimum(*(sides.prod(-1) for sides in hulls)) * height
        return iou - quotient(hull - union, hull + eps)
    diagonal = torch.minimum(*(sides.square().sum(-1) for sides in hulls))
    diagonal = diagonal + height.square() * (fmt == SOLID)
    return iou - quotient(offset.square().sum(-1) + (first.z - second.z).square(), diagonal + eps)


def box_iou(boxes1, boxes2, fmt, kind="iou", aligned=False, eps=0.0):
    if not aligned:
        boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    return measure(boxes1, boxes2, fmt, kind, eps)


def box_iou_loss(pred, target, fmt, kind="giou", eps=0.0):
    extent = positive_part(signed_size(target, fmt)).mean(-1, keepdim=True) + eps
    loss = 1 - measure(pred, target, fmt, kind, eps, to_middle=True)
    return loss + inversion_penalty(signed_size(pred, fmt), extent)
