"""The IoU family, its losses and matching. See docs/boxes.md for formulas and edge cases."""

import torch
from torch import Tensor
from torch.jit import is_scripting  # type: ignore[attr-defined]

from warpbox._box_arguments import checked_format, checked_weight

# Looking these up would be a tenth of a small call.
_box_iou = torch.ops.warpbox.box_iou
_box_iou_loss = torch.ops.warpbox.box_iou_loss
_match_boxes = torch.ops.warpbox.match_boxes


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
        fmt: "xyxy", "xywh" or "cxcywh". "xywhr" and "cxcywhr" add an angle in degrees,
            anticlockwise in the image, and have the kinds "iou" and "iof". It may be the `format`
            of `tv_tensors.BoundingBoxes`, and must agree with it.
        kind: "iou", "iof" (over the first box's area), "giou", "diou" or "ciou".
        aligned: Compare each box with its counterpart only.
        eps: Added to every divisor. None is needed: a quotient whose divisor is 0 is 0.
        detach_alpha: Treat CIoU's α as a constant in the gradient, as its paper does.

    Returns:
        `[..., N, M]`, or `[...]` if `aligned`; float64 if either input is, otherwise float32.
    """
    if not is_scripting():  # noqa: SIM102
        if type(boxes1) is not Tensor or type(boxes2) is not Tensor or type(fmt) is not str:
            fmt = checked_format("box_iou", fmt, ("boxes1", boxes1), ("boxes2", boxes2))
    return _box_iou(boxes1, boxes2, fmt, kind, aligned, eps, detach_alpha)


def _as_tensor(weight: Tensor | float | int, like: Tensor) -> Tensor:
    if isinstance(weight, (int, float)):
        return torch.full((), float(weight), dtype=torch.float64, device=like.device)
    return weight


def box_iou_loss(
    pred: Tensor,
    target: Tensor,
    fmt: str = "xyxy",
    kind: str = "giou",
    weight: Tensor | float | int | None = None,
    reduction: str = "none",
    eps: float = 0.0,
    detach_alpha: bool = False,
) -> Tensor:
    """`weight * (1 - box_iou(pred, target, kind=kind, aligned=True))`, reduced in the same pass.

    The default kind is "giou" here, and "iou" in `box_iou`.

    A prediction with a negative width or height is empty. Each such side is collapsed to its
    middle and adds a penalty of up to 1, whose gradient turns the box upright.

    Args:
        pred: `[..., 4]`. Leading dimensions broadcast.
        target: `[..., 4]`.
        weight: A number, or a tensor that broadcasts to the pairs and has a gradient. Where a bool
            one is False, the pair adds 0 to the loss and to every gradient, even if it holds NaN.
        reduction: "none", "sum" or "mean". The mean is over all pairs, and is 0 for none.

    The other arguments are those of `box_iou`.
    """
    if not is_scripting():
        if type(pred) is not Tensor or type(target) is not Tensor or type(fmt) is not str:
            fmt = checked_format("box_iou_loss", fmt, ("pred", pred), ("target", target))
        if weight is not None and type(weight) is not Tensor:
            weight = checked_weight(weight)
    weights = None if weight is None else _as_tensor(weight, pred)
    return _box_iou_loss(pred, target, fmt, kind, weights, reduction, eps, detach_alpha)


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
        fmt: As in `box_iou`.

    Returns:
        For each anchor `[..., A]`: its best target's index (int64), or -1 below `low` and -2
        between the thresholds; and its best IoU. Neither has a gradient.
    """
    if not is_scripting():  # noqa: SIM102
        if type(targets) is not Tensor or type(anchors) is not Tensor or type(fmt) is not str:
            fmt = checked_format("match_boxes", fmt, ("targets", targets), ("anchors", anchors))
    return _match_boxes(targets, anchors, high, low, allow_low_quality, fmt)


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
