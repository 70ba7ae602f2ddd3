"""The IoU family, its losses and matching. See docs/boxes.md for formulas and edge cases."""

import torch
from torch import Tensor


def box_iou(
    boxes1: Tensor,
    boxes2: Tensor,
    fmt: str = "xyxy",
    kind: str = "iou",
    aligned: bool = False,
    eps: float = 0.0,
    detach_alpha: bool = False,
) -> Tensor:
    """Measures how boxes overlap.

    Args:
        boxes1: `[..., N, 4]`, or `[..., 4]` if `aligned`. Leading dimensions broadcast.
        boxes2: `[..., M, 4]`, or `[..., 4]` if `aligned`.
        fmt: "xyxy", "xywh" or "cxcywh"; or with a fifth coordinate in degrees, "xywhr" or
            "cxcywhr", whose kinds are "iou" and "iof".
        kind: "iou", "iof" (over the first box's area), "giou", "diou" or "ciou".
        aligned: Compare each box with its counterpart only.
        eps: Added to every divisor. None is needed: a quotient whose divisor is 0 is 0.
        detach_alpha: Treat CIoU's α as a constant in the gradient, as its paper does.

    Returns:
        `[..., N, M]`, or `[...]` if `aligned`; float64 if either input is, otherwise float32.
    """
    return torch.ops.warpbox.box_iou(boxes1, boxes2, fmt, kind, aligned, eps, detach_alpha)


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
    """`weight * (1 - box_iou(pred, target, aligned=True))`, reduced in the same pass.

    A prediction with a negative width or height has its corners swapped first, so that it still
    gets a gradient.

    Args:
        pred: `[..., 4]`. Leading dimensions broadcast.
        target: `[..., 4]`.
        weight: Broadcasts to the pairs, and has a gradient.
        reduction: "none", "sum" or "mean". The mean is over all pairs, and is 0 for none.

    The other arguments are those of `box_iou`.
    """
    return torch.ops.warpbox.box_iou_loss(
        pred, target, fmt, kind, weight, reduction, eps, detach_alpha
    )


def match_boxes(
    targets: Tensor,
    anchors: Tensor,
    high: float,
    low: float,
    allow_low_quality: bool = False,
    fmt: str = "xyxy",
) -> tuple[Tensor, Tensor]:
    """torchvision's `Matcher` on `box_iou(targets, anchors)`, without ever storing that matrix.

    Args:
        targets: `[..., T, 4]`, or 5 for a rotated `fmt`. All-zero rows are padding.
        anchors: `[..., A, 4]`. Leading dimensions broadcast.
        high: The IoU from which an anchor is matched.
        low: The IoU below which it is background.
        allow_low_quality: Also match each anchor that is among some target's best.

    Returns:
        For each anchor `[..., A]`: its best target's index (int64), or -1 below `low` and -2
        between the thresholds; and its best IoU. Neither has a gradient.
    """
    return torch.ops.warpbox.match_boxes(targets, anchors, high, low, allow_low_quality, fmt)


def generalized_box_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Pairwise GIoU, with the arguments of its namesake in `torchvision.ops`."""
    return box_iou(boxes1, boxes2, kind="giou")


def distance_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 0.0) -> Tensor:
    """Pairwise DIoU, with the arguments of its namesake in `torchvision.ops`."""
    return box_iou(boxes1, boxes2, kind="diou", eps=eps)


def complete_box_iou(boxes1: Tensor, boxes2: Tensor, eps: float = 0.0) -> Tensor:
    """Pairwise CIoU with α detached, like its namesake in `torchvision.ops`."""
    return box_iou(boxes1, boxes2, kind="ciou", eps=eps, detach_alpha=True)


def generalized_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 0.0
) -> Tensor:
    """The GIoU loss, with the arguments of its namesake in `torchvision.ops`."""
    return box_iou_loss(boxes1, boxes2, kind="giou", reduction=reduction, eps=eps)


def distance_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 0.0
) -> Tensor:
    """The DIoU loss, with the arguments of its namesake in `torchvision.ops`."""
    return box_iou_loss(boxes1, boxes2, kind="diou", reduction=reduction, eps=eps)


def complete_box_iou_loss(
    boxes1: Tensor, boxes2: Tensor, reduction: str = "none", eps: float = 0.0
) -> Tensor:
    """The CIoU loss with α detached, like its namesake in `torchvision.ops`."""
    return box_iou_loss(
        boxes1, boxes2, kind="ciou", reduction=reduction, eps=eps, detach_alpha=True
    )
