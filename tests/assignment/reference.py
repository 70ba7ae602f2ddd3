"""The assignment operators with dense PyTorch and SciPy, straight from docs/assignment.md."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment

import warpbox
from tests.boxes import reference as upright

RADIANS_PER_UNIT = {
    "xywhr": -torch.pi / 180,
    "cxcywhr": -torch.pi / 180,
    "cxcywh_deg": torch.pi / 180,
    "cxcywh_rad": 1,
}


def overlaps(targets, predictions, fmt, kind):
    """Beyond the simple kinds this trusts `box_iou`, which has references of its own."""
    is_simple = fmt in upright.FORMATS and kind in upright.KINDS
    return (upright if is_simple else warpbox).box_iou(targets, predictions, fmt, kind)


def linear_assignment(cost, counts=None):
    *leading, _, targets = cost.shape
    counts = torch.as_tensor(targets if counts is None else counts).expand(leading)
    return solve_real(cost, torch.arange(targets) < counts[..., None])


def solve_real(cost, real):
    queries = torch.full(real.shape, -1)
    for index in np.ndindex(real.shape[:-1]):
        targets = real[index].nonzero()[:, 0]
        rows, columns = linear_sum_assignment(cost[index][:, targets].numpy())
        queries[index][targets[columns]] = torch.from_numpy(rows)
    return queries


def of_labels(scores, labels):
    """Each prediction's score for each target's class, `[..., T, N]`."""
    index = labels.long().clamp(min=0)[..., None]
    rank = max(index.dim(), scores.dim())
    scores, index = (tensor[(None,) * (rank - tensor.dim())] for tensor in (scores.mT, index))
    return scores.take_along_dim(index, -2)


def query_costs(
    logits,
    boxes,
    target_labels,
    target_boxes,
    class_weight=2.0,
    l1_weight=5.0,
    iou_weight=2.0,
    class_cost="focal",
    fmt="cxcywh",
    kind="giou",
):
    if class_cost == "softmax":
        by_class = -logits.softmax(-1)
    else:
        p = logits.sigmoid()
        by_class = 0.75 * p**2 * F.logsigmoid(-logits) - 0.25 * (1 - p) ** 2 * F.logsigmoid(logits)
    l1 = (target_boxes[..., :, None, :] - boxes[..., None, :, :]).abs().sum(-1)
    overlap = overlaps(target_boxes, boxes, fmt, kind)
    by_class = of_labels(by_class, target_labels)
    return (class_weight * by_class + l1_weight * l1 - iou_weight * overlap).mT


def match_queries(logits, boxes, target_labels, target_boxes, **options):
    cost = query_costs(logits, boxes, target_labels, target_boxes, **options)
    return solve_real(cost, (target_labels >= 0).expand(*cost.shape[:-2], -1))


def inside(points, boxes, fmt, least_side):
    """`[..., T, A]`. Points are complex numbers here, which a product turns."""
    position, size = (torch.complex(boxes[..., c], boxes[..., c + 1]) for c in (0, 2))
    size = size - position if fmt == "xyxy" else size
    angle = boxes[..., -1] * RADIANS_PER_UNIT.get(fmt, 0)
    turn = torch.polar(torch.ones_like(angle), angle)
    centre = position if fmt.startswith("c") else position + size / 2 * turn
    points = torch.complex(points[..., None, :, 0], points[..., None, :, 1])
    own = torch.view_as_real((points - centre[..., None]) / turn[..., None])
    return (own.abs() < torch.view_as_real(size).clamp(min=least_side)[..., None, :] / 2).all(-1)


def among_greatest(values, count):
    """Along the last dimension, with the lower index first on a tie."""
    return values.argsort(dim=-1, descending=True, stable=True).argsort(-1) < count


def assign_task_aligned(
    scores,
    boxes,
    points,
    target_labels,
    target_boxes,
    k=10,
    alpha=0.5,
    beta=6.0,
    least_side=0.0,
    final_k=None,
    fmt="xyxy",
    kind="ciou",
):
    candidate = inside(points, target_boxes, fmt, least_side) & (target_labels >= 0)[..., None]
    overlap = overlaps(target_boxes, boxes, fmt, kind).clamp(min=0)
    if overlap.numel() == 0:
        return overlap.sum(-2).long() - 1, overlap.sum(-2)
    metric = (of_labels(scores, target_labels) ** alpha * overlap**beta).where(candidate, 0)
    owns = among_greatest(metric, k) & (metric > 0)
    numbers = torch.arange(overlap.shape[-2])[:, None]
    overlaps_most = overlap.where(candidate, -1).argmax(-2, keepdim=True) == numbers
    owns = overlaps_most.where(owns.sum(-2, keepdim=True) > 1, owns)
    if final_k is not None:
        owns = owns & among_greatest(metric.where(owns, -1), final_k)
    metric, overlap = metric.where(owns, 0), overlap.where(owns, 0)
    quality = metric * overlap.amax(-1, keepdim=True) / (metric.amax(-1, keepdim=True) + 1e-9)
    return numbers.where(owns, -1).amax(-2), quality.sum(-2)
