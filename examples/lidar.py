"""Airborne LiDAR scenes whose points are labelled as ground or not: read, or generated."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

HELD_OUT = ("samp12", "samp24", "samp52")


@dataclass(frozen=True)
class Scene:
    name: str
    positions: Tensor  # [3, N], in metres from the scene's middle
    ground: Tensor  # [N], bool


def load(folder: Path | None) -> tuple[list[Scene], list[Scene]]:
    """Scenes to train on and to test on: the ISPRS test scenes, or else every fourth."""
    if folder is None:
        scenes = [generate(seed) for seed in range(8)]
    else:
        scenes = [read(path) for path in sorted(folder.glob("*.npz"))]
    if len(scenes) < 2:
        raise SystemExit(f"{folder} must hold at least two .npz scenes, but has {len(scenes)}")
    held_out = [s.name for s in scenes if s.name in HELD_OUT] or [s.name for s in scenes[::4]]
    if len(held_out) == len(scenes):
        held_out = held_out[:1]
    return [s for s in scenes if s.name not in held_out], [s for s in scenes if s.name in held_out]


def read(path: Path) -> Scene:
    try:
        with np.load(path) as arrays:
            xyz, label = arrays["xyz"].astype(np.float64), arrays["label"]
        if label.ndim != 1 or xyz.shape != (len(label), 3) or not np.isfinite(xyz).all():
            raise ValueError(f"got shapes {xyz.shape} and {label.shape}")
        if not (found := set(label.tolist())) or not found <= {0, 1}:
            raise ValueError(f"got the labels {sorted(found)[:8]}")
    except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise SystemExit(
            f"{path} must hold a finite xyz [N, 3] and a label [N], 1 for ground or 0: {error}"
        ) from None
    return Scene(
        path.stem, torch.from_numpy(xyz - xyz.mean(0)).float().T, torch.from_numpy(label == 1)
    )


def generate(seed: int) -> Scene:
    """Rolling ground with houses and trees."""
    generator = torch.Generator().manual_seed(seed)

    def uniform(*shape: int) -> Tensor:
        return torch.rand(shape, generator=generator)

    count = 14_000
    place = uniform(count, 2) * 120 - 60
    terrain = (2 * (place @ (uniform(2, 4) - 0.5) / 8 + uniform(4) * 6).sin()).sum(1)
    height = torch.zeros(count)
    for _ in range(9):
        inside = ((place - (uniform(2) * 120 - 60)).abs() < 4 + 9 * uniform(2)).all(1)
        height[inside] = (terrain[inside].max() + 3 + 8 * uniform(1) - terrain)[inside]
    for _ in range(40):
        crown = 1 - (place - (uniform(2) * 120 - 60)).square().sum(1) / (2 + 3 * uniform(1)) ** 2
        hit = (crown > 0) & (uniform(count) < 0.8) & (height == 0)
        height[hit] = (2 + 8 * crown * uniform(count))[hit]
    z = terrain + height + 0.1 * uniform(count)
    return Scene(f"generated{seed}", torch.cat([place.T, z[None]]), height == 0)
