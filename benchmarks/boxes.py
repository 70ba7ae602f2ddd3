"""The IoU family against torchvision."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torchvision import ops
from torchvision.models.detection._utils import Matcher

import warpbox
from benchmarks.case import Case, Contest, copy_of, eager_and_compiled, with_backward

NAMES = {"giou": "generalized_box_iou", "diou": "distance_box_iou", "ciou": "complete_box_iou"}
Storage = Callable[[Tensor], Tensor]


def random_boxes(count: int, device: torch.device) -> Tensor:
    corner = torch.rand(count, 2, device=device) * 600
    return torch.cat([corner, corner + 8 + torch.rand_like(corner) * 200], -1)


def iof(first: Tensor, second: Tensor) -> Tensor:
    low = torch.maximum(first[:, None, :2], second[:, :2])
    sides = (torch.minimum(first[:, None, 2:], second[:, 2:]) - low).clamp(min=0)
    area: Tensor = ops.box_area(first)
    return sides[..., 0] * sides[..., 1] / area[:, None]


def with_score(boxes: Tensor) -> Tensor:
    """The boxes as a slice of detections."""
    return torch.cat([boxes, boxes[:, :1]], 1)[:, :4]


def area(count: int, backward: bool = False) -> Case:
    def prepare(device: torch.device) -> Contest:
        boxes = random_boxes(count, device).requires_grad_(backward)
        return Contest(
            with_backward(warpbox.box_area, boxes),
            eager_and_compiled("torchvision", ops.box_area, boxes),
        )

    return Case(f"box_area {count:,}{' with backward' * backward}", prepare)


def pairwise(
    kind: str, rows: int, columns: int, target: float | None = None, backward: bool = False
) -> Case:
    def prepare(device: torch.device) -> Contest:
        inputs = [random_boxes(count, device).requires_grad_(backward) for count in (rows, columns)]
        name = NAMES.get(kind, "box_iou")
        ours = partial(warpbox.box_iou, kind="iof") if kind == "iof" else getattr(warpbox, name)
        peer = ("PyTorch", iof) if kind == "iof" else ("torchvision", getattr(ops, name))
        return Contest(
            with_backward(ours, *inputs),
            eager_and_compiled(*peer, *inputs),
            None if backward else copy_of(4 * rows * columns + 16 * (rows + columns), device),
            tolerance=1e-3,
        )

    name = f"box_iou {kind} {rows:,} × {columns:,}{' with backward' * backward}"
    return Case(name, prepare, target, small=rows * columns < 10**5)


def centred_pairwise(count: int) -> Case:
    """The matrix from which DETR's matcher starts."""

    def converted(first: Tensor, second: Tensor) -> Tensor:
        corners = (ops.box_convert(boxes, "cxcywh", "xyxy") for boxes in (first, second))
        values: Tensor = ops.generalized_box_iou(*corners)
        return values

    def prepare(device: torch.device) -> Contest:
        boxes = [ops.box_convert(random_boxes(count, device), "xyxy", "cxcywh") for _ in range(2)]
        return Contest(
            with_backward(warpbox.box_iou, *boxes, "cxcywh", "giou"),
            eager_and_compiled("torchvision", converted, *boxes),
        )

    return Case(f"box_iou giou {count:,} × {count:,}, cxcywh", prepare)


def loss_step(
    kind: str,
    count: int,
    target: float | None = None,
    note: str = "",
    store: Storage = Tensor.clone,
) -> Case:
    def prepare(device: torch.device) -> Contest:
        truth = random_boxes(count, device)
        pred = store(truth + 1 + torch.rand_like(truth) * 6).requires_grad_()
        ours, theirs = (getattr(module, f"{NAMES[kind]}_loss") for module in (warpbox, ops))
        return Contest(
            with_backward(ours, pred, truth, "mean"),
            eager_and_compiled("torchvision", theirs, pred, truth, "mean"),
            tolerance=2e-3,
        )

    name = f"box_iou_loss {kind} {count:,}{note} with backward"
    return Case(name, prepare, target, small=count < 10**4)


def giou_loss_without_masks(pred: Tensor, target: Tensor) -> Tensor:
    """Unlike torchvision's, this compiles to one graph."""
    (x1, y1, x2, y2), (u1, v1, u2, v2) = pred.unbind(-1), target.unbind(-1)
    width, height = x2.minimum(u2) - x1.maximum(u1), y2.minimum(v2) - y1.maximum(v1)
    intersection = width.relu() * height.relu()
    union = (x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - intersection
    hull = (x2.maximum(u2) - x1.minimum(u1)) * (y2.maximum(v2) - y1.minimum(v1))
    return (2 - intersection / union - union / hull).mean()


def rewritten_loss_step(count: int) -> Case:
    def prepare(device: torch.device) -> Contest:
        pred, truth = random_boxes(count, device).requires_grad_(), random_boxes(count, device)
        return Contest(
            with_backward(partial(warpbox.box_iou_loss, reduction="mean"), pred, truth),
            eager_and_compiled("PyTorch", giou_loss_without_masks, pred, truth),
        )

    name = f"box_iou_loss giou {count:,} with backward, peer rewritten"
    return Case(name, prepare, small=count < 10**4)


def match(targets: int, anchors: int, target: float | None = None, alone: bool = False) -> Case:
    def matcher(first: Tensor, second: Tensor) -> Tensor:
        return Matcher(0.7, 0.3, allow_low_quality_matches=True)(ops.box_iou(first, second))

    def prepare(device: torch.device) -> Contest:
        boxes = random_boxes(targets, device), random_boxes(anchors, device)
        peers = {} if alone else eager_and_compiled("torchvision", matcher, *boxes)
        return Contest(lambda: warpbox.match_boxes(*boxes, 0.7, 0.3, True)[0], peers)

    return Case(f"match_boxes {targets:,} × {anchors:,}{', alone' * alone}", prepare, target)


CASES = [
    area(200_000),
    area(200_000, backward=True),
    centred_pairwise(2000),
    *(pairwise(kind, 2000, 2000, 8) for kind in ("iou", "iof", "giou", "diou", "ciou")),
    pairwise("iou", 100, 200_000, 6),
    pairwise("iou", 200_000, 100),
    pairwise("giou", 200_000, 7),
    pairwise("giou", 333, 1237),
    pairwise("iou", 16, 16, 3),
    *(pairwise(kind, 1000, 1000, 8, backward=True) for kind in ("iou", "giou", "ciou")),
    pairwise("giou", 50_000, 7, backward=True),
    *(loss_step(kind, count, 8) for kind in ("giou", "ciou") for count in (256, 100_000)),
    *(rewritten_loss_step(count) for count in (256, 100_000)),
    loss_step("giou", 100_000, note=" float16", store=Tensor.half),
    loss_step("diou", 77_777, note=" strided", store=with_score),
    match(50, 200_000, 20),
    match(7, 9000),
    match(5000, 400_000, alone=True),
]

GPU_CASES = [
    *(pairwise(kind, 12_000, 12_345) for kind in ("iou", "giou", "ciou")),
    *(pairwise(kind, 8000, 8191, backward=True) for kind in ("iou", "ciou")),
    *(loss_step(kind, 10_000_000) for kind in ("giou", "ciou")),
    match(500, 1_000_000),
]
