"""Label assignment against PyTorch and SciPy."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torchvision import ops

import warpbox
from benchmarks.case import Call, Case, Contest

CLASSES = 80


def solve_each(costs: Tensor) -> Tensor:
    """For at least as many queries as targets."""
    solved = [linear_sum_assignment(cost.T)[1] for cost in costs.cpu().numpy()]
    return torch.stack([torch.from_numpy(queries) for queries in solved])


def linear(problems: int, queries: int, targets: int, target: float | None = None) -> Case:
    def prepare(device: torch.device) -> Contest:
        cost = torch.rand(problems, queries, targets, device=device)
        ours = partial(warpbox.linear_assignment, cost)
        return Contest(ours, {"SciPy": partial(solve_each, cost)})

    name = f"linear_assignment {problems} × {queries:,} × {targets:,}"
    return Case(name, prepare, target, small=True)


def image_costs(logits: Tensor, boxes: Tensor, labels: Tensor, targets: Tensor) -> Tensor:
    p = logits.sigmoid()
    focal = 0.75 * p**2 * F.logsigmoid(-logits) - 0.25 * (1 - p) ** 2 * F.logsigmoid(logits)
    corners = [ops.box_convert(each, "cxcywh", "xyxy") for each in (boxes, targets)]
    l1 = (boxes[:, None] - targets).abs().sum(-1)
    return 2 * focal[:, labels] + 5 * l1 - 2 * ops.generalized_box_iou(*corners)


def matcher(queries: int, targets: int, target: float | None = None) -> Case:
    """Six decoder layers of 16 images."""

    def prepare(device: torch.device) -> Contest:
        def boxes(*shape: int) -> Tensor:
            centre, size = torch.rand(2, *shape, 2, device=device)
            return torch.cat([centre, 0.02 + 0.3 * size], -1)

        logits = torch.randn(6, 16, queries, CLASSES, device=device) - 3
        predicted, truth = boxes(6, 16, queries), boxes(16, targets)
        labels = torch.randint(CLASSES, (16, targets), device=device)

        def peer(costs_of: Callable[..., Tensor]) -> Tensor:
            layers = (
                zip(*layer, labels, truth, strict=True)
                for layer in zip(logits, predicted, strict=True)
            )
            return torch.stack(
                [solve_each(torch.stack([costs_of(*image) for image in layer])) for layer in layers]
            )

        compiled = torch.compile(image_costs, dynamic=False)
        return Contest(
            partial(warpbox.match_queries, logits, predicted, labels, truth),
            {"PyTorch and SciPy": partial(peer, image_costs), "compiled": partial(peer, compiled)},
            tolerance=2e-3,
        )

    return Case(f"match_queries 96 × {queries} × {targets}", prepare, target, small=True)


def sparse_task_aligned(
    scores: Tensor, boxes: Tensor, points: Tensor, labels: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """It scores only the anchors inside a target, which is faster than scoring all."""
    (x, y), (x1, y1, x2, y2) = points.T, targets[..., None].unbind(-2)
    inside = (x > x1) & (x < x2) & (y > y1) & (y < y2)
    image, target, anchor = pairs = inside.nonzero(as_tuple=True)
    ciou = 1 - ops.complete_box_iou_loss(boxes[image, anchor], targets[image, target])
    ciou = ciou.clamp(min=0)
    score = scores[image, anchor, labels[image, target]]
    overlap = scores.new_zeros(inside.shape).index_put_(pairs, ciou)
    metric = scores.new_zeros(inside.shape).index_put_(pairs, score.sqrt() * ciou**6)

    best, picks = metric.topk(10)
    picked = (best > 0).flatten(1).long()
    numbers = torch.arange(labels.shape[1], device=labels.device).repeat_interleave(10)
    claims, claimant = (
        labels.new_zeros(scores.shape[:2]).scatter_add_(1, picks.flatten(1), values)
        for values in (picked, picked * numbers)
    )
    owner = overlap.max(1).indices.where(claims > 1, claimant)
    metric, overlap = (
        each.gather(1, owner[:, None])[:, 0] * (claims > 0) for each in (metric, overlap)
    )
    greatest_metric, greatest_overlap = (
        scores.new_zeros(labels.shape).scatter_reduce_(1, owner, each, "amax").gather(1, owner)
        for each in (metric, overlap)
    )
    return owner.where(claims > 0, -1), metric * greatest_overlap / (greatest_metric + 1e-9)


def task_aligned(
    images: int, side: int, targets: int, target: float | None = None, alone: bool = False
) -> Case:
    """Targets have sides of 16 to 256 pixels, evenly spread on a logarithmic scale."""
    strides = (8, 16, 32)

    def prepare(device: torch.device) -> Contest:
        def boxes(centres: Tensor) -> Tensor:
            half = 8 * 16 ** torch.rand_like(centres)
            return torch.cat([centres - half, centres + half], -1)

        lines = [torch.arange(stride / 2, side, stride, device=device) for stride in strides]
        points = torch.cat([torch.cartesian_prod(line, line).flip(1) for line in lines])
        arguments = (
            torch.rand(images, len(points), CLASSES, device=device),
            boxes(points.repeat(images, 1, 1)),
            points,
            torch.randint(CLASSES, (images, targets), device=device),
            boxes(torch.rand(images, targets, 2, device=device) * side),
        )
        peers: dict[str, Call] = (
            {} if alone else {"PyTorch": partial(sparse_task_aligned, *arguments)}
        )
        return Contest(partial(warpbox.assign_task_aligned, *arguments), peers, tolerance=1e-3)

    anchors = sum((side // stride) ** 2 for stride in strides)
    name = f"assign_task_aligned {images} × {anchors:,}, {targets:,} targets{', alone' * alone}"
    return Case(name, prepare, target, small=True)


CASES = [
    task_aligned(16, 640, 20, 30),
    task_aligned(16, 640, 100, 50),
    task_aligned(16, 640, 500, 50),
    task_aligned(1, 416, 7),
    task_aligned(16, 1280, 2000, alone=True),
    linear(96, 300, 50, 3),
    linear(96, 900, 100, 3),
    linear(1, 100, 7),
    linear(1, 777, 777),
    matcher(300, 50, 8),
    matcher(900, 100, 8),
]
