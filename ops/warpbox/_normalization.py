"""The arguments that flip_normalize, resize_normalize and letterbox have in common."""

import numpy as np
import torch
from torch import Tensor

from warpbox._numpy import refuse_array

Statistic = list[float] | Tensor


def as_mask(op: str, name: str, flips: Tensor | bool, images: Tensor) -> Tensor | None:
    if isinstance(flips, Tensor):
        return flips
    if not isinstance(flips, bool):
        refuse_array(op, name, flips)
        return as_mask(op, name, bool(flips), images) if isinstance(flips, np.bool_) else flips
    return images.new_ones((), dtype=torch.bool) if flips else None


# The rest is for a mean or std that the host cannot read. The operator then only moves pixels, and
# PyTorch's arithmetic normalises them.


def neutral_statistics(
    op: str, images: Tensor, mean: Statistic, std: Statistic
) -> tuple[list[float], list[float]]:
    counts = [1, images.shape[-3]] if images.dim() >= 3 else [len(mean), len(std)]
    if len(mean) not in counts or len(std) not in counts:
        raise ValueError(
            f"warpbox.{op}: mean and std must be one number, or one for each of "
            f"{images.shape[-3]} channels, but got {len(mean)} and {len(std)} numbers"
        )
    return [0.0] * len(mean), [1.0] * len(std)


def unrounded_dtype(images: Tensor, dtype: torch.dtype) -> torch.dtype:
    wide = torch.promote_types(images.dtype, torch.promote_types(dtype, torch.float32))
    return wide if dtype.is_floating_point else dtype  # which is the operator's to judge


def normalize(op: str, images: Tensor, mean: Statistic, std: Statistic, from_uint8: bool) -> Tensor:
    both = torch.stack(
        [
            torch.as_tensor(part, dtype=images.dtype, device=images.device).expand(images.shape[-3])
            for part in (mean, std)
        ]
    )
    torch._assert_async(both[1].ne(0).all(), f"warpbox.{op}: std must not hold a 0")
    if from_uint8:
        message = f"warpbox.{op}: divide mean and std by 255, as uint8 images are"
        torch._assert_async(both.abs().gt(4).any().logical_not(), message)
    return (images - both[0, :, None, None]) / both[1, :, None, None]
