"""The point-cloud operators in plain PyTorch, one edge at a time."""

import math
from fractions import Fraction

import torch


def at_neighbors(tensor, neighbors):
    """From [B, C, N] to [B, C, K, M], with 0 for padding."""
    padded = torch.cat([tensor, tensor.new_zeros(*tensor.shape[:2], 1)], 2)
    return padded[torch.arange(len(tensor))[:, None, None], :, neighbors.long()].movedim(-1, 1)


def edge_products(features, positions, neighbors, theta, bias, query):
    """Each edge's features [B, Din, K, M] times its weights."""
    offsets = (
        at_neighbors(positions, neighbors) - (positions if query is None else query)[:, :, None]
    )
    products = torch.einsum("bikm,io->bokm", features, bias)
    products = products + torch.einsum("bakm,bikm,aio->bokm", offsets, features, theta)
    return products * (neighbors >= 0)[:, None]


def flex_conv(features, positions, neighbors, theta, bias, query=None, inverse=None):
    features = at_neighbors(features, neighbors)
    return edge_products(features, positions, neighbors, theta, bias, query).sum(2)


def flex_conv_transpose(features, positions, neighbors, theta, bias, query=None, inverse=None):
    features = features[:, :, None].expand(-1, -1, neighbors.shape[1], -1)
    products = edge_products(features, positions, neighbors, theta, bias, query).flatten(2)
    points = neighbors.long().flatten(1)[:, None].expand_as(products) + 1
    out = products.new_zeros(*products.shape[:2], positions.shape[2] + 1)
    return out.scatter_add(2, points, products)[..., 1:]


def invert_neighbors(neighbors, points):
    edges = neighbors.mT.flatten(1).long()
    named, order = edges.where(edges >= 0, points).sort(stable=True)
    starts = (named[:, None] < torch.arange(points + 1)[:, None]).sum(2)
    centres = order // max(neighbors.shape[1], 1)
    return torch.cat([starts, centres.where(named < points, -1)], 1)


def flex_pool(features, neighbors, inverse=None):
    values = features[..., :0].sum(2, keepdim=True).expand(-1, -1, neighbors.shape[2])
    argmax = torch.full(values.shape, -1)
    for candidate, point in zip(
        at_neighbors(features, neighbors).unbind(2), neighbors.unbind(1), strict=True
    ):
        better = (argmax < 0) | (candidate > values) | (candidate.isnan() & ~values.isnan())
        wins = better & (point >= 0)[:, None]
        values, argmax = (
            torch.where(wins, candidate, values),
            torch.where(wins, point[:, None], argmax),
        )
    return values, argmax


def spatial_order(positions, batch=None):
    """For points on a rising line, where every axis gives the same order."""
    order = positions[:, 0].argsort(stable=True)
    return order if batch is None else order[:, batch[order[0]].argsort(stable=True)]


def knn(positions, k, query=None, batch=None, query_batch=None, radius=None):
    centres, centre_ids = (positions, batch) if query is None else (query, query_batch)
    squared = sum(
        (p[:, :, None] - c[:, None]).square()
        for p, c in zip(positions.unbind(1), centres.unbind(1), strict=True)
    )
    allowed = positions.isfinite().all(1)[:, :, None] & centres.isfinite().all(1)[:, None]
    if batch is not None:
        allowed &= batch[:, None] == centre_ids
    if radius is not None:
        allowed &= squared.sqrt() < radius
    if query is None:
        squared.diagonal(dim1=1, dim2=2).fill_(-1)
    keys = torch.nn.functional.pad(squared.where(allowed, torch.inf), (0, 0, 0, k), value=torch.inf)
    nearest, neighbors = (part[:, :k] for part in keys.sort(dim=1, stable=True))
    return neighbors.where(nearest.isfinite(), -1), nearest.clamp(min=0).sqrt()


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
