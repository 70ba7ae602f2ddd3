"""Random upright boxes, and the plain PyTorch definitions that the kernels must agree with."""

import torch

from warpbox._plain.boxes import box_area, box_iou, box_iou_loss, match_boxes, match_matrix

__all__ = ["box_area", "box_iou", "box_iou_loss", "match_boxes", "match_matrix"]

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
