"""The plain PyTorch definitions of the image operators, with results that are not rounded."""

import torch

from warpbox._plain import images as plain
from warpbox._plain.images import hflip, scale, vflip

__all__ = ["hflip", "scale", "vflip"]


def flip_normalize(images, mean, std, hflip=None, vflip=None, dtype=None, channels_last=False):
    return plain.flip_normalize(images, mean, std, hflip, vflip, torch.float64, channels_last)
