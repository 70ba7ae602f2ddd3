"""Rotated IoU by clipping one polygon with another, in plain PyTorch."""

import torch

from tests.boxes.reference import inversion_penalty, positive_part, quotient, random_boxes


def random_rotated(*shape):
    angle = torch.rand(*shape, 1, dtype=torch.float64) * 720 - 360
    return torch.cat([random_boxes(*shape, fmt="cxcywh"), angle], -1)


def cross(a, b):
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def polygon(boxes, fmt):
    """The four corners in the positive sense, and the area."""
    size = positive_part(boxes[..., 2:4])
    angle = torch.deg2rad(boxes[..., 4] % 360)
    axes = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).unflatten(
        -1, (2, 2)
    )
    own = (
        boxes.new_tensor([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]]) * size[..., None, :]
    )
    if fmt == "xywhr":
        own = own + size[..., None, :] / 2
    return boxes[..., None, :2], own @ axes, size[..., 0] * size[..., 1]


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


def measure(boxes1, boxes2, fmt, kind, eps):
    origin1, corners1, area1 = polygon(boxes1, fmt)
    origin2, corners2, area2 = polygon(boxes2, fmt)
    points, window = torch.broadcast_tensors(corners1, corners2 + (origin2 - origin1))
    for corner in range(4):
        points = clipped(points, window[..., corner - 1, :], window[..., corner, :])
    intersection = cross(points, points.roll(-1, -2)).sum(-1) / 2 * (area2 > 0)
    return quotient(intersection, (area1 if kind == "iof" else area1 + area2 - intersection) + eps)


def box_iou(boxes1, boxes2, fmt, kind="iou", aligned=False, eps=0.0):
    if not aligned:
        boxes1, boxes2 = boxes1[..., :, None, :], boxes2[..., None, :, :]
    return measure(boxes1, boxes2, fmt, kind, eps)


def box_iou_loss(pred, target, fmt, kind):
    extent = positive_part(target[..., 2:4]).mean(-1, keepdim=True)
    return 1 - measure(pred, target, fmt, kind, 0) + inversion_penalty(pred[..., 2:4], extent)
