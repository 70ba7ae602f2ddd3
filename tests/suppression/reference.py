"""Boxes to suppress, the plain PyTorch definitions, and the same rule on a matrix of overlaps."""

import torch

from warpbox._plain.suppression import batched_nms, nms, select_detections, suppress

__all__ = ["batched_nms", "nms", "select_detections", "suppress"]


def clustered(count, objects=None, extent=600.0):
    """Float64 xyxy boxes around some objects, as a detector gives them."""
    objects = objects or count // 8 + 1
    centre = torch.rand(objects, 2, dtype=torch.float64) * extent
    size = 8 * 2 ** (4 * torch.rand(objects, 2, dtype=torch.float64))
    which = torch.randint(objects, (count,))
    corners = torch.cat([centre - size / 2, centre + size / 2], 1)[which]
    return corners + size[which].repeat(1, 2) * (torch.rand_like(corners) - 0.5) * 0.4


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


def padded(values, length):
    return torch.cat([values, values.new_full([length], -1)])[:length]
