"""The point-cloud operators against factorised PyTorch and SciPy."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.spatial import cKDTree
from torch import Tensor

import warpbox
from benchmarks.case import Case, Contest, eager_and_compiled, with_backward


def flat_indices(neighbors: Tensor) -> Tensor:
    """`[B * N, K]`, into all clouds' points."""
    batches, _, count = neighbors.shape
    starts = torch.arange(batches, device=neighbors.device) * count
    return (neighbors + starts[:, None, None]).mT.flatten(0, 1)


def rows(tensor: Tensor) -> Tensor:
    return tensor.mT.flatten(0, 1)


def offsets_and_one(positions: Tensor, indices: Tensor, dtype: torch.dtype) -> Tensor:
    offsets = rows(positions)[indices] - rows(positions)[:, None]
    return torch.nn.functional.pad(offsets, (0, 1), value=1).to(dtype)


def conv(
    features: Tensor, positions: Tensor, neighbors: Tensor, theta: Tensor, bias: Tensor
) -> Tensor:
    indices = flat_indices(neighbors)
    moments = offsets_and_one(positions, indices, features.dtype).mT @ rows(features)[indices]
    out = moments.flatten(1) @ torch.cat([theta, bias[None]]).flatten(0, 1)
    return out.unflatten(0, (len(features), -1)).mT


def conv_transpose(
    features: Tensor, positions: Tensor, neighbors: Tensor, theta: Tensor, bias: Tensor
) -> Tensor:
    indices = flat_indices(neighbors)
    products = rows(features) @ torch.cat([theta, bias[None]]).movedim(0, 1).flatten(1)
    edges = offsets_and_one(positions, indices, features.dtype) @ products.unflatten(
        1, (len(theta) + 1, -1)
    )
    out = torch.zeros_like(edges[:, 0]).index_add(0, indices.flatten(), edges.flatten(0, 1))
    return out.unflatten(0, (len(features), -1)).mT


def pool(features: Tensor, neighbors: Tensor) -> Tensor:
    return rows(features)[flat_indices(neighbors)].max(1)[0].unflatten(0, (len(features), -1)).mT


OPERATORS: dict[str, tuple[Callable[..., Tensor], Callable[..., Tensor]]] = {
    "flex_conv": (warpbox.flex_conv, conv),
    "flex_conv_transpose": (warpbox.flex_conv_transpose, conv_transpose),
    "flex_pool": (lambda *inputs: warpbox.flex_pool(*inputs)[0], pool),
}


def flex(
    name: str,
    sizes: tuple[int, int, int, int, int],
    target: float | None = None,
    backward: bool = False,
    note: str = "",
) -> Case:
    """Unless noted, points are in random order, the worst case for the cache."""
    batches, count, k, in_channels, out_channels = sizes

    def prepare(device: torch.device) -> Contest:
        dtype = torch.bfloat16 if "bfloat16" in note else torch.float32
        positions = torch.rand(batches, 3, count, device=device)
        if "scan order" in note:  # As a LiDAR gives them: along a strip, at a constant density.
            positions[:, 0] = positions[:, 0].sort()[0] * count / 10_000
        neighbors = warpbox.knn(positions, k)[0]
        features = torch.randn(batches, count, in_channels, device=device, dtype=dtype).mT
        features = features.contiguous() if "by channel" in note else features
        theta = torch.randn(3, in_channels, out_channels, device=device, dtype=dtype)
        for leaf in (features, theta, bias := torch.randn_like(theta[0])):
            leaf.requires_grad_(backward)
        positions.requires_grad_("positions" in note)
        inputs = (
            (features, neighbors)
            if name == "flex_pool"
            else (features, positions, neighbors, theta, bias)
        )
        ours, theirs = OPERATORS[name]
        peers = {} if "alone" in note else eager_and_compiled("PyTorch", theirs, *inputs)
        return Contest(
            with_backward(ours, *inputs), peers, tolerance=0.03 if "bfloat16" in note else 1e-3
        )

    label = f"{name} {batches} × {count:,}, K={k}, {in_channels}→{out_channels}"
    label += " with backward" * backward
    return Case(
        f"{label}, {note}" if note else label, prepare, target, small=batches * count < 2000
    )


def invert_neighbors(count: int, k: int) -> Case:
    def prepare(device: torch.device) -> Contest:
        neighbors = warpbox.knn(torch.rand(1, 3, count, device=device), k)[0]
        return Contest(lambda: warpbox.invert_neighbors(neighbors, count), {})

    return Case(f"invert_neighbors {count:,}, K={k}, alone", prepare)


def cloud(kind: str, count: int) -> Tensor:
    """`[count, 3]`"""
    if kind == "LiDAR":
        scenes = sorted(Path(os.environ["WARPBOX_TEST_DATA"], "data/isprs").glob("*.npz"))
        return torch.cat([torch.from_numpy(np.load(path)["xyz"]) for path in scenes])[:count]
    points = torch.rand(count, 3)
    if kind == "uneven":  # A surface whose density falls a millionfold from its middle.
        points = (points - 0.5) * 1000 ** torch.rand(count, 1)
        points[:, 2] = (points[:, 0] / 20).sin() * 5
    return (points * 20).round() if kind == "duplicated" else points


def knn(kind: str, count: int, k: int, target: float | None = None, alone: bool = False) -> Case:
    def prepare(device: torch.device) -> Contest:
        points = cloud(kind, count)
        positions = points.T.contiguous()[None].to(device)

        def scipy() -> Any:
            return cKDTree(points.numpy()).query(
                points.numpy(), k, workers=torch.get_num_threads()
            )[0]

        return Contest(lambda: warpbox.knn(positions, k)[1][0].T, {} if alone else {"SciPy": scipy})

    return Case(f"knn {count:,} {kind}, k={k}{', alone' * alone}", prepare, target)


def spatial_order(kind: str, count: int) -> Case:
    def prepare(device: torch.device) -> Contest:
        positions = cloud(kind, count).T.contiguous()[None].to(device)
        return Contest(lambda: warpbox.spatial_order(positions), {})

    return Case(f"spatial_order {count:,} {kind}, alone", prepare)


SMALL, LARGE = (8, 4096, 9, 64, 64), (1, 200_000, 16, 32, 32)
ODD_CHANNELS = [(8, 4096, 9, 3, 48), (8, 4096, 9, 48, 80), (8, 4096, 9, 80, 3)]

CASES = [
    flex("flex_conv", SMALL, 10),
    flex("flex_conv", SMALL, 8, backward=True),
    flex("flex_conv", LARGE, 15),
    flex("flex_conv", LARGE, 8, backward=True),
    *(flex("flex_conv", sizes, 8, note="by channel") for sizes in (SMALL, LARGE)),
    *(flex("flex_conv", sizes, 6, True, "by channel") for sizes in (SMALL, LARGE)),
    *(flex("flex_conv", sizes, 10) for sizes in ODD_CHANNELS),
    *(flex("flex_conv", sizes, 8, backward=True) for sizes in ODD_CHANNELS),
    flex("flex_conv", SMALL, backward=True, note="also of positions"),
    flex("flex_conv", SMALL, backward=True, note="bfloat16"),
    flex("flex_conv", (2, 32, 4, 2, 6), backward=True),
    *(
        flex(name, sizes, 8, backward)
        for name in ("flex_conv_transpose", "flex_pool")
        for sizes in (SMALL, LARGE)
        for backward in (False, True)
    ),
    *(
        flex("flex_conv", (1, 10**power, 8, 32, 32), note=f"{order} order, alone")
        for order in ("scan", "random")
        for power in (5, 6, 7)
    ),
    *(knn(kind, 200_000, 16, 3) for kind in ("uniform", "uneven", "duplicated")),
    *([knn("LiDAR", 200_000, 16, 3)] if "WARPBOX_TEST_DATA" in os.environ else []),
    knn("uniform", 1000, 8),
    knn("uniform", 20_000, 200),
    *(knn("uniform", 10**power, 8, alone=True) for power in (5, 6, 7)),
    spatial_order("uniform", 200_000),
    invert_neighbors(200_000, 16),
]

GPU_CASES = [
    *(
        flex(name, (1, 1_000_000, 8, 64, 64), backward=backward, note=note)
        for name in ("flex_conv", "flex_conv_transpose")
        for backward in (False, True)
        for note in ("", "bfloat16")
    ),
    flex("flex_pool", (1, 1_000_000, 8, 64, 64), backward=True),
    knn("uniform", 1_000_000, 16),
    spatial_order("uniform", 1_000_000),
    invert_neighbors(1_000_000, 8),
]
