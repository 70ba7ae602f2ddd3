"""Flips, scale and normalisation. See docs/images.md."""

import torch
from torch import Tensor


def hflip(images: Tensor, where: Tensor | None = None) -> Tensor:
    """Mirrors `[..., H, W]` images of any dtype left to right, keeping their memory layout.

    `where` is a bool `[N]` that chooses samples along the first dimension. The rest are copied.
    """
    return torch.ops.warpbox.hflip(images, where)


def vflip(images: Tensor, where: Tensor | None = None) -> Tensor:
    """`hflip`, but top to bottom."""
    return torch.ops.warpbox.vflip(images, where)


def scale(
    x: Tensor,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    activation: str = "none",
    negative_slope: float = 0.01,
    dtype: torch.dtype | None = None,
) -> Tensor:
    """`scale * x + bias`, or `scale * (x + bias)`, then an activation and a cast, in one pass.

    Args:
        scale, bias, negative_slope: Numbers. A tensor is refused, since it would get no gradient.
        activation: "none", "relu", "relu6" or "leaky_relu".
        dtype: By default that of `x`, or float32 for integers. An integer dtype rounds half to
            even and saturates, with NaN as 0.
    """
    return torch.ops.warpbox.scale(
        x, scale, bias, bias_after_scale, activation, negative_slope, dtype
    )


def flip_normalize(
    images: Tensor,
    mean: list[float],
    std: list[float],
    hflip: Tensor | None = None,
    vflip: Tensor | None = None,
    dtype: torch.dtype = torch.float32,
    channels_last: bool = False,
) -> Tensor:
    """Flips, divides uint8 by 255, normalises, casts and lays out a batch in one pass.

    Args:
        images: `[N, C, H, W]`, uint8 or floating-point, in any layout.
        mean, std: A number for each channel.
        hflip, vflip: Bool `[N]`: the samples to flip. None flips none.
        dtype: A floating-point dtype.
        channels_last: The layout of the result, which is otherwise contiguous.
    """
    return torch.ops.warpbox.flip_normalize(images, mean, std, hflip, vflip, dtype, channels_last)


def to_image2d(x: Tensor) -> Tensor:
    """Packs `[N, C, H, W]` into the RGBA texture of mobile runtimes, `[N·H, W·⌈C/4⌉, 4]`.

    Element (n, c, h, w) goes to `[n·H + h, (c // 4)·W + w, c % 4]`. Spare lanes are 0.
    """
    if x.dim() != 4:
        raise ValueError(
            f"warpbox.to_image2d: x must have shape [N, C, H, W], but got {list(x.shape)}"
        )
    count, channels, height, width = x.shape
    blocks = (channels + 3) // 4
    padded = torch.cat([x, x.new_zeros(count, 4 * blocks - channels, height, width)], 1)
    lanes_last = padded.unflatten(1, [blocks, 4]).permute(0, 3, 1, 4, 2)
    return lanes_last.contiguous().view(count * height, blocks * width, 4)


def from_image2d(image: Tensor, shape: list[int]) -> Tensor:
    """Unpacks what `to_image2d` made of a tensor of this `[N, C, H, W]` shape."""
    if len(shape) != 4:
        raise ValueError(f"warpbox.from_image2d: shape must be [N, C, H, W], but got {list(shape)}")
    count, channels, height, width = shape
    blocks = (channels + 3) // 4
    expected = [count * height, blocks * width, 4]
    if list(image.shape) != expected:
        raise ValueError(
            f"warpbox.from_image2d: image must have shape {expected}, but got {list(image.shape)}"
        )
    padded = image.reshape(count, height, blocks, width, 4).permute(0, 2, 4, 1, 3).flatten(1, 2)
    return padded[:, :channels].clone(memory_format=torch.contiguous_format)
