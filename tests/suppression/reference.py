"""Greedy suppression on a whole matrix of overlaps, and inputs for it."""

import torch

from tests.boxes import reference as boxes_reference
from tests.boxes import rotated_reference


def clustered(count, objects=None, extent=600.0):
    """Float64 xyxy boxes around some objects, as a detector gives them."""
    objects = objects or count // 8 + 1
    centre = torch.rand(objects, 2, dtype=torch.float64) * extent
    size = 8 * 2 ** (4 * torch.rand(objects, 2, dtype=torch.float64))
    which = torch.randint(objects, (count,))
    corners = torch.cat([centre - size / 2, centre + size / 2], 1)[which]
    return corners + size[which].repeat(1, 2) * (torch.rand_like(corners) - 0.5) * 0.4


def overlaps(boxes, fmt, kind):
    rotated = fmt in rotated_reference.TURNS or kind == "probiou"
    return (rotated_reference if rotated else boxes_reference).box_iou(boxes, boxes, fmt, kind)


def greedy(drops, scores, labels=None):
    """`drops[i, j]` tells whether box j, if it is kept, drops box i."""
    if labels is not None:
        drops = drops & (labels[:, None] == labels)
    dropped, kept = torch.zeros(len(scores), dtype=torch.bool).numpy(), []
    columns = drops.T.contiguous().numpy()
    for index in scores.argsort(descending=True, stable=True).tolist():
        if not dropped[index]:
            kept.append(index)
            dropped |= columns[index]
    return torch.tensor(kept, dtype=torch.int64)


def batched_nms(boxes, scores, idxs, iou_threshold, fmt="xyxy", kind="iou"):
    return greedy(overlaps(boxes, fmt, kind) > iou_threshold, scores, idxs)


def nms(boxes, scores, iou_threshold, fmt="xyxy"):
    return batched_nms(boxes, scores, None, iou_threshold, fmt)


def padded(values, length, filler=-1):
    return torch.cat([values, values.new_full([length], filler)])[:length]


def images_of(*operands):
    """From pairs of a tensor and its own rank: the batch's shape, and each image's tensors."""
    batch = torch.broadcast_shapes(*(tensor.shape[:-own] for tensor, own in operands))
    flat = [
        tensor.expand(*batch, *tensor.shape[-own:]).reshape(batch.numel(), *tensor.shape[-own:])
        for tensor, own in operands
    ]
    return batch, zip(*flat, strict=True)


def suppress(
    boxes,
    scores,
    iou_threshold,
    max_kept,
    labels=None,
    score_threshold=None,
    fmt="xyxy",
    kind="iou",
):
    labels = torch.zeros_like(scores) if labels is None else labels
    batch, images = images_of((boxes, 2), (scores, 1), (labels, 1))
    result = torch.empty(batch.numel(), max_kept, dtype=torch.int64)
    for row, (own_boxes, own_scores, own_labels) in zip(result, images, strict=True):
        passing = torch.arange(len(own_scores))
        if score_threshold is not None:
            passing = passing[own_scores > score_threshold]
        candidates = (tensor[passing] for tensor in (own_boxes, own_scores, own_labels))
        row.copy_(padded(passing[batched_nms(*candidates, iou_threshold, fmt, kind)], max_kept))
    return result.view(*batch, max_kept)


def select_detections(
    boxes,
    scores,
    iou_threshold,
    max_kept,
    score_threshold,
    multi_label=False,
    class_agnostic=False,
    fmt="xyxy",
    kind="iou",
):
    batch, images = images_of((boxes, 2), (scores, 2))
    results = []
    for own_boxes, own_scores in images:
        passing = own_scores > score_threshold
        if not multi_label:
            passing &= torch.arange(passing.shape[1]) == own_scores.argmax(1, keepdim=True)
        box, label = passing.nonzero(as_tuple=True)
        score, groups = own_scores[box, label], None if class_agnostic else label
        kept = batched_nms(own_boxes[box], score, groups, iou_threshold, fmt, kind)
        parts = ((box, -1), (label, -1), (score, 0))
        results.append([padded(part[kept], max_kept, filler) for part, filler in parts])
    return tuple(torch.stack(part).view(*batch, max_kept) for part in zip(*results, strict=True))
