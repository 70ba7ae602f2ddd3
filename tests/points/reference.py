"""The point-cloud operators in plain PyTorch."""

import math
from fractions import Fraction

import torch

from warpbox._plain.points import flex_conv, flex_conv_transpose, flex_pool, knn

__all__ = ["flex_conv", "flex_conv_transpose", "flex_pool", "knn"]


def invert_neighbors(neighbors, points):
    edges = neighbors.mT.flatten(1).long()
    named, order = edges.where(edges >= 0, points).sort(stable=True)
    starts = (named[:, None] < torch.arange(points + 1)[:, None]).sum(2)
    centres = order // max(neighbors.shape[1], 1)
    return torch.cat([starts, centres.where(named < points, -1)], 1)


def spatial_order(positions, batch=None):
    """For points on a rising line, where every axis gives the same order."""
    order = positions[:, 0].argsort(stable=True)
    return order if batch is None else order[:, batch[order[0]].argsort(stable=True)]


def farthest_in_cloud(points, count, start):
    finite = points.isfinite().all(0)
    nearest = torch.where(finite, torch.inf, -1).to(points.dtype)
    picks = []
    for _ in range(count):
        picks.append(start if not picks and finite[start] else nearest.argmax().item())
        squared = sum((axis - axis[picks[-1]]).square() for axis in points)
        nearest = nearest.fmin(squared)
        nearest[picks[-1]] = -2
    return picks


def farthest_points(positions, count=None, ratio=None, batch=None, start=None):
    clouds = positions
    if batch is not None:
        clouds = [positions[0][:, batch == cloud] for cloud in batch.unique()]
    starts = [0] * len(clouds) if start is None else start.expand(len(clouds)).tolist()
    picks, first = [], 0
    for cloud, own_start in zip(clouds, starts, strict=True):
        size = cloud.shape[1]
        quota = math.ceil(size * Fraction(str(ratio))) if count is None else min(count, size)
        picks += [first + pick for pick in farthest_in_cloud(cloud, quota, own_start)]
        first += 0 if batch is None else size
    return torch.tensor(picks, dtype=torch.int64).view(len(positions), len(picks) // len(positions))
