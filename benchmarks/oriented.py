"""Rotated and 3-D boxes against torchvision, compiled PyTorch, and warpbox's own rotated IoU."""

import math

import torch
from torch import Tensor
from torchvision import ops

import warpbox
from benchmarks.case import Case, Contest, eager_and_compiled, with_backward

SPREADS = {"dense": 60, "sparse": 2000}


def random_rotated(count: int, density: str, device: torch.device, turn: float = 360) -> Tensor:
    spread = SPREADS[density]
    span, least = torch.tensor([[spread, spread, 100, 100, turn], [0, 0, 20, 20, -turn / 2]])
    return (torch.rand(count, 5) * span + least).to(device)


def iou(density: str, count: int, target: float | None = None, backward: bool = False) -> Case:
    def prepare(device: torch.device) -> Contest:
        boxes = [random_rotated(count, density, device).requires_grad_(backward) for _ in range(2)]
        has_peer = not backward and hasattr(torch.ops.torchvision, "box_iou_rotated")
        peers = {"torchvision": with_backward(ops.box_iou, *boxes, "cxcywhr")} if has_peer else {}
        return Contest(with_backward(warpbox.box_iou, *boxes, "cxcywhr"), peers, tolerance=1e-3)

    name = f"box_iou rotated {count:,} × {count:,}, {density}{' with backward' * backward}"
    return Case(name, prepare, target)


def beside_iou(kind: str, density: str, count: int, solid: bool = False) -> Case:
    """No peer has these on the CPU, so the limit is the rotated IoU of the same rectangles."""

    def lifted(flat: Tensor) -> Tensor:
        z, height = torch.rand_like(flat[:, :2]).split(1, 1)
        return torch.cat([flat[:, :2], z, flat[:, 2:4], 1 + height, flat[:, 4:]], 1)

    def prepare(device: torch.device) -> Contest:
        flat = [random_rotated(count, density, device, 2 * math.pi) for _ in range(2)]
        boxes = [*map(lifted, flat), "cxcyczlwh_rad"] if solid else [*flat, "cxcywh_rad"]
        return Contest(
            with_backward(warpbox.box_iou, *boxes, kind),
            {},
            limit=with_backward(warpbox.box_iou, *flat, "cxcywh_rad"),
        )

    name = f"box_iou {'3-D' if solid else 'rotated'} {kind} {count:,} × {count:,}, {density}"
    return Case(name, prepare, most_over_limit=1.5, limit_name="rotated IoUs")


def plain_probiou(first: Tensor, second: Tensor) -> Tensor:
    def covariance(boxes: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        along, across = (boxes[..., 2:4].square() / 12).unbind(-1)
        cos, sin = boxes[..., 4].cos(), boxes[..., 4].sin()
        xx, yy = along * cos**2 + across * sin**2, along * sin**2 + across * cos**2
        return xx, yy, (along - across) * cos * sin, (along * across).sqrt()

    own, other = covariance(first), covariance(second)
    xx, yy, xy = ((own[index] + other[index]) / 2 for index in range(3))
    dx, dy = first[..., 0] - second[..., 0], first[..., 1] - second[..., 1]
    determinant = xx * yy - xy**2
    apart = (yy * dx**2 + xx * dy**2 - 2 * xy * dx * dy) / (8 * determinant)
    distance = apart + (determinant / (own[3] * other[3])).log() / 2
    return 1 - (1 - (-distance.clamp(max=60)).exp()).sqrt()


def probiou_matrix(rows: int, columns: int, target: float | None = None) -> Case:
    def prepare(device: torch.device) -> Contest:
        a, b = (random_rotated(count, "dense", device, 2 * math.pi) for count in (rows, columns))
        return Contest(
            with_backward(warpbox.box_iou, a, b, "cxcywh_rad", "probiou"),
            eager_and_compiled("PyTorch", plain_probiou, a[:, None], b),
            tolerance=1e-3,
        )

    return Case(f"box_iou probiou {rows:,} × {columns:,}", prepare, target)


def probiou_loss(count: int, target: float | None = None) -> Case:
    def ours(pred: Tensor, truth: Tensor) -> Tensor:
        return warpbox.box_iou_loss(pred, truth, "cxcywh_rad", "probiou", reduction="mean")

    def theirs(pred: Tensor, truth: Tensor) -> Tensor:
        return (1 - plain_probiou(pred, truth)).mean()

    def prepare(device: torch.device) -> Contest:
        pred, truth = (random_rotated(count, "dense", device, 2 * math.pi) for _ in range(2))
        pred.requires_grad_()
        return Contest(
            with_backward(ours, pred, truth),
            eager_and_compiled("PyTorch", theirs, pred, truth),
            tolerance=1e-3,
        )

    name = f"box_iou_loss probiou {count:,} with backward"
    return Case(name, prepare, target, small=count < 10**4)


CASES = [
    *(iou(density, 1000, 10) for density in SPREADS),
    iou("dense", 1000, backward=True),
    *(beside_iou(kind, density, 1000) for kind in ("giou", "diou") for density in SPREADS),
    *(beside_iou("iou", density, 1000, solid=True) for density in SPREADS),
    probiou_matrix(1900, 2100, 8),
    *(probiou_loss(count, 8) for count in (700, 100_000)),
]

GPU_CASES = [
    *(iou(density, 6000) for density in SPREADS),
    beside_iou("giou", "dense", 6000),
    beside_iou("iou", "dense", 6000, solid=True),
    probiou_matrix(12_000, 12_345),
]
