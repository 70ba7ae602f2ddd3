"""The operators on mats.

Each returns `dst`. One of the right size and type is written in place, and may overlap a source.
Any other is reallocated, unless its memory is borrowed, which raises.
"""

from typing import Any

from warpbox.gpumat.constants import BORDER_DEFAULT
from warpbox.gpumat.mat import GpuMat, as_float, write
from warpbox.gpumat.streams import Stream

__all__ = [
    "box_iou",
    "fastNlMeansDenoising",
    "fastNlMeansDenoisingColored",
    "flex_conv",
    "flex_conv_transpose",
    "flip",
    "nonLocalMeans",
    "scale",
]


def _natives(op: str, **mats: GpuMat) -> list[Any]:
    return [GpuMat._unwrap(op, name, mat) for name, mat in mats.items()]


def flip(
    src: GpuMat, flipCode: int, dst: GpuMat | None = None, stream: Stream | None = None
) -> GpuMat:
    """0 flips top to bottom, a positive code left to right, and a negative one both ways."""
    return write("flip", "flip", src, dst, stream, flipCode)


def scale(
    src: GpuMat,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    activation: str = "none",
    negative_slope: float = 0.01,
    dtype: int | None = None,
    dst: GpuMat | None = None,
    stream: Stream | None = None,
) -> GpuMat:
    """`warpbox.scale`. `dtype` is a depth such as `CV_32F`."""
    *terms, slope = as_float("scale", scale=scale, bias=bias, negative_slope=negative_slope)
    return write(
        "scale", "scale", src, dst, stream, *terms, bias_after_scale, activation, slope, dtype
    )


def box_iou(
    boxes1: GpuMat,
    boxes2: GpuMat,
    fmt: str = "xyxy",
    kind: str = "iou",
    aligned: bool = False,
    eps: float = 0.0,
    dst: GpuMat | None = None,
    stream: Stream | None = None,
) -> GpuMat:
    """`warpbox.box_iou` for a box to a row. The result is N × M, or N × 1 if `aligned`."""
    (others,) = _natives("box_iou", boxes2=boxes2)
    return write("box_iou", "box_iou", boxes1, dst, stream, others, fmt, kind, aligned, eps)


def flex_conv(
    features: GpuMat,
    positions: GpuMat,
    neighbors: GpuMat,
    theta: GpuMat,
    bias: GpuMat,
    dst: GpuMat | None = None,
    stream: Stream | None = None,
) -> GpuMat:
    """`warpbox.flex_conv` on N × Din, N × Dp, N × K, (Dp·Din) × Dout and Din × Dout mats."""
    mats = _natives("flex_conv", positions=positions, neighbors=neighbors, theta=theta, bias=bias)
    return write("flex_conv", "flex_conv", features, dst, stream, *mats, False)


def flex_conv_transpose(
    features: GpuMat,
    positions: GpuMat,
    neighbors: GpuMat,
    theta: GpuMat,
    bias: GpuMat,
    dst: GpuMat | None = None,
    stream: Stream | None = None,
) -> GpuMat:
    """`warpbox.flex_conv_transpose`, on mats shaped as for `flex_conv`."""
    op = "flex_conv_transpose"
    mats = _natives(op, positions=positions, neighbors=neighbors, theta=theta, bias=bias)
    return write(op, "flex_conv", features, dst, stream, *mats, True)


def nonLocalMeans(
    src: GpuMat,
    h: float,
    dst: GpuMat | None = None,
    search_window: int = 21,
    block_size: int = 7,
    borderMode: int = BORDER_DEFAULT,
    stream: Stream | None = None,
) -> GpuMat:
    """`fastNlMeansDenoising` that also weighs by distance, and takes a border mode."""
    options = h, search_window, block_size, borderMode
    return write("nonLocalMeans", "non_local_means", src, dst, stream, *options)


def fastNlMeansDenoising(
    src: GpuMat,
    h: float,
    dst: GpuMat | None = None,
    search_window: int = 21,
    block_size: int = 7,
    stream: Stream | None = None,
) -> GpuMat:
    """Averages each pixel of an 8-bit image with those near it whose surroundings look alike.

    Args:
        src: 1 to 3 channels.
        h: The strength, in levels: about the noise's standard deviation. 0 copies.
        search_window, block_size: The sides of the square in which to look, and of the squares
            that are compared. Even ones round up.
    """
    options = h, search_window, block_size
    return write("fastNlMeansDenoising", "fast_nl_means", src, dst, stream, *options)


def fastNlMeansDenoisingColored(
    src: GpuMat,
    h_luminance: float,
    photo_render: float,
    dst: GpuMat | None = None,
    search_window: int = 21,
    block_size: int = 7,
    stream: Stream | None = None,
) -> GpuMat:
    """Denoises a BGR image in Lab: its lightness and, with strength `photo_render`, its colour."""
    options = h_luminance, photo_render, search_window, block_size
    return write("fastNlMeansDenoisingColored", "fast_nl_means_colored", src, dst, stream, *options)
