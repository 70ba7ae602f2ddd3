"""Random rotated and 3-D boxes, and the plain PyTorch definitions for them."""

import torch

from tests.boxes.reference import random_boxes
from warpbox._plain.boxes import box_iou, box_iou_loss
from warpbox._plain.oriented import SOLID, TURNS, Geometry

__all__ = ["SOLID", "TURNS", "Geometry", "box_iou", "box_iou_loss"]

KINDS = ("iou", "iof", "giou", "diou", "probiou")
MEASURES = [(fmt, kind) for fmt in TURNS for kind in KINDS if (fmt, kind) != (SOLID, "probiou")]


def random_rotated(*shape, fmt="cxcywhr"):
    angle = (torch.rand(*shape, 1, dtype=torch.float64) * 2 - 1) * abs(TURNS[fmt])
    flat = random_boxes(*shape, fmt="cxcywh")
    if fmt != SOLID:
        return torch.cat([flat, angle], -1)
    z = random_boxes(*shape, fmt="cxcywh")
    return torch.cat([flat[..., :2], z[..., :1] / 2, flat[..., 2:], z[..., 2:3], angle], -1)
