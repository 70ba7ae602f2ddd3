"""Clouds that defeat a grid over the bounding box."""

import torch

KINDS = ("uniform", "outliers", "clusters", "uneven", "survey", "duplicates", "not finite")


def awkward_cloud(kind, count):
    """`[1, 3, count]`, in random order."""
    points = torch.rand(1, 3, count)
    if kind == "outliers":
        points[0, :, :3] = torch.tensor([[1e15, 0, -1e9], [0, -1e12, 1e9], [1e6, 0, 1e9]])
    elif kind == "clusters":
        points = points.double() + torch.randint(2, points.shape) * 1e6
    elif kind == "uneven":
        points = (points - 0.5) * 1000 ** torch.rand(count)
    elif kind == "survey":
        points = points.double() + 5e6
    elif kind == "duplicates":
        points[..., ::2] = 0.5
    elif kind == "not finite":
        points[:, 1, ::10] = torch.nan
    return points
