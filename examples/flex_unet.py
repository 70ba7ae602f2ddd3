"""A small U-Net for point clouds."""

from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

import warpbox
from warpbox import geometric
from warpbox.nn import FlexConv, FlexConvTranspose, FlexPool

K = 12
UP_K = 4
WIDTHS = (16, 24, 32, 32, 32)
KEPT_SHARE = 0.25
SAMPLINGS = ("density", "farthest")


@dataclass(frozen=True)
class Graph:
    """Neighbour lists with their inverse, which all the layers on them share."""

    neighbors: Tensor  # [1, K, M]
    inverse: Tensor

    @staticmethod
    def of(neighbors: Tensor, points: int) -> "Graph":
        return Graph(neighbors, warpbox.invert_neighbors(neighbors, points))


@dataclass(frozen=True)
class Level:
    positions: Tensor  # [1, 3, N]: clouds of any sizes, packed one after another
    batch: Tensor  # [N], each point's cloud
    graph: Graph  # with every point as a centre
    pooling: Graph  # with only the centres that make the next level


def pyramid(clouds: list[Tensor], sampling: str) -> list[Level]:
    """Each cloud is `[3, points]`.

    Sub-sampling keeps the points' order, so a `spatial_order` serves every level.
    """
    positions = torch.cat(clouds, 1)[None]
    batch = torch.repeat_interleave(torch.tensor([cloud.shape[1] for cloud in clouds]))
    batch = batch.to(positions.device)
    levels = []
    for _ in WIDTHS:
        neighbors, distances = warpbox.knn(positions, K, batch=batch)
        if sampling == "farthest":
            kept = geometric.fps(positions[0].T, batch, KEPT_SHARE).sort()[0]
        else:
            kept = warpbox.sample_points(distances, batch=batch, ratio=KEPT_SHARE)[0]
        graph, pooling = (
            Graph.of(lists, len(batch)) for lists in (neighbors, neighbors[..., kept])
        )
        levels.append(Level(positions, batch, graph, pooling))
        positions, batch = positions[..., kept], batch[kept]
    return levels


class Activation(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)

    def forward(self, features: Tensor) -> Tensor:
        return self.norm(features.mT).relu().mT  # Stored point by point, so `mT` copies nothing.


class Block(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, radius: float) -> None:
        super().__init__()
        self.conv = FlexConv(in_channels, out_channels, K, radius=radius)
        self.own = nn.Linear(in_channels, out_channels, bias=False)
        self.activation = Activation(out_channels)

    def forward(self, features: Tensor, level: Level) -> Tensor:
        mixed = self.conv(
            features, level.positions, level.graph.neighbors, inverse=level.graph.inverse
        )
        return self.activation(mixed + self.own(features.mT).mT)


class UpSampling(nn.Module):
    """The sum of two ways from a coarse level to a fine one.

    The transposed convolution retraces the pooling, so it misses any point that no kept point had
    as a neighbour. A convolution with the fine points as its query reaches them all.
    """

    def __init__(self, in_channels: int, out_channels: int, radius: float) -> None:
        super().__init__()
        self.scatter = FlexConvTranspose(in_channels, out_channels, K, radius=radius)
        self.gather = FlexConv(in_channels, out_channels, UP_K, radius=radius, bias=False)
        self.activation = Activation(out_channels)

    def forward(self, features: Tensor, coarse: Level, fine: Level) -> Tensor:
        scattered = self.scatter(
            features, fine.positions, fine.pooling.neighbors, coarse.positions, fine.pooling.inverse
        )
        nearest, _ = warpbox.knn(coarse.positions, UP_K, fine.positions, coarse.batch, fine.batch)
        gathered = self.gather(features, coarse.positions, nearest, query=fine.positions)
        return self.activation(scattered + gathered)


class FlexUNet(nn.Module):
    """From a pyramid to one logit for each point. All that it sees is the points' offsets."""

    def __init__(self, radius: float) -> None:
        super().__init__()
        radii = [radius * 2**depth for depth in range(len(WIDTHS))]
        steps = list(zip(pairwise(WIDTHS), radii, strict=False))
        self.stem = Block(1, WIDTHS[0], radius)
        self.down = nn.ModuleList(map(Block, (WIDTHS[0], *WIDTHS), WIDTHS, radii))
        self.pool = FlexPool()
        self.up = nn.ModuleList(UpSampling(coarse, fine, r) for (fine, coarse), r in steps)
        self.merge = nn.ModuleList(Block(2 * fine, fine, r) for (fine, _), r in steps)
        self.head = nn.Linear(WIDTHS[0], 1)

    def forward(self, levels: list[Level]) -> Tensor:
        features = self.stem(torch.ones_like(levels[0].positions[:, :1]), levels[0])
        skips = []
        for block, level in zip(self.down, levels, strict=True):
            skips.append(features := block(features, level))
            if level is not levels[-1]:
                features = self.pool(features, level.pooling.neighbors, level.pooling.inverse)
        for depth in reversed(range(len(self.up))):
            features = self.up[depth](features, levels[depth + 1], levels[depth])
            joined = torch.cat([features.mT, skips[depth].mT], 2).mT
            features = self.merge[depth](joined, levels[depth])
        return self.head(features.mT)[..., 0]
