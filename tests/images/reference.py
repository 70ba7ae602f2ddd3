"""The image operators in plain PyTorch."""

import torch
from torch.nn import functional


def flip(images, where, dim):
    flipped = images.flip(dim)
    return (
        flipped
        if where is None
        else flipped.where(where.view(-1, *[1] * (images.dim() - 1)), images)
    )


def hflip(images, where=None):
    return flip(images, where, -1)


def vflip(images, where=None):
    return flip(images, where, -2)


def scale(x, scale=1.0, bias=0.0, bias_after_scale=True, activation="none", negative_slope=0.01):
    y = x * scale + bias if bias_after_scale else (x + bias) * scale
    if activation == "leaky_relu":
        return functional.leaky_relu(y, negative_slope)
    return y if activation == "none" else getattr(functional, activation)(y)


def flip_normalize(images, mean, std, hflip=None, vflip=None, dtype=None, channels_last=False):
    images = images.double() / (255 if images.dtype == torch.uint8 else 1)
    for where, dim in ((hflip, -1), (vflip, -2)):
        images = images if where is None else flip(images, where, dim)
    return (images - images.new_tensor(mean).view(-1, 1, 1)) / images.new_tensor(std).view(-1, 1, 1)
