"""Flips and scale against a copy, and against PyTorch."""

from functools import partial

import torch
from torch import Tensor

import warpbox
from benchmarks.case import Case, Contest, copy_of, eager_and_compiled

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
SIZES = {"256 KiB": 2**18, **{f"{n} MiB": n << 20 for n in (3, 11, 27, 64)}, "1 GiB": 2**30}
CPU_SIZES = list(SIZES)[:-1]


def pixels(
    shape: tuple[int, ...], dtype: torch.dtype, interleaved: bool, device: torch.device
) -> Tensor:
    layout = torch.channels_last if interleaved else torch.contiguous_format
    return torch.randint(200, shape, dtype=torch.uint8, device=device).to(
        dtype, memory_format=layout
    )


def most_copies(size: str) -> float | None:
    """At 256 KiB a call takes little more than PyTorch's dispatcher does, so it has no target."""
    return None if size == "256 KiB" else 1.2


def short(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def flip(name: str, dtype: torch.dtype, channels: int, size: str, width: int = 225) -> Case:
    """Interleaved if there are several channels."""
    rows = -(-SIZES[size] // (width * channels * dtype.itemsize))
    shape = (-(-rows // 225), channels, -(-rows // -(-rows // 225)), width)

    def prepare(device: torch.device) -> Contest:
        images = pixels(shape, dtype, channels > 1, device)
        peer = partial(images.flip, -1 if name == "hflip" else -2)
        return Contest(partial(getattr(warpbox, name), images), {"PyTorch": peer}, images.clone)

    return Case(
        f"{name} {short(dtype)} × {channels}, width {width}, {size}",
        prepare,
        most_over_limit=most_copies(size),
    )


def scale(source: torch.dtype, target: torch.dtype, size: str, activation: str = "none") -> Case:
    def expression(x: Tensor) -> Tensor:
        y = x * 0.5 + 3
        y = y if activation == "none" else y.clamp(0, 6)
        return (y if target.is_floating_point else y.round().clamp(0, 255)).to(target)

    def prepare(device: torch.device) -> Contest:
        shape = (
            (4, 11, 107, 107) if size not in SIZES else (1, 1, 1, SIZES[size] // source.itemsize)
        )
        x = pixels(shape, source, False, device)
        return Contest(
            partial(warpbox.scale, x, 0.5, 3.0, activation=activation, dtype=target),
            eager_and_compiled("PyTorch", expression, x)
            if size != "256 KiB"
            else {"PyTorch": partial(expression, x)},
            x.clone
            if source == target
            else copy_of(x.numel() * (source.itemsize + target.itemsize), device),
        )

    note = "" if activation == "none" else f", {activation}"
    name = f"scale {short(source)} → {short(target)}{note}, {size}"
    return Case(name, prepare, most_over_limit=most_copies(size))


def tiny(name: str) -> Case:
    def prepare(device: torch.device) -> Contest:
        x = torch.rand(3, 16, 16, device=device)
        if name == "scale":
            return Contest(lambda: warpbox.scale(x, 1.5, 0.3), {"PyTorch": lambda: x * 1.5 + 0.3})
        return Contest(lambda: warpbox.hflip(x), {"PyTorch": lambda: x.flip(-1)})

    return Case(f"{name} 3 × 16 × 16", prepare, small=True)


def flip_normalize(
    shape: tuple[int, ...],
    interleaved: bool,
    dtype: torch.dtype,
    channels_last: bool,
    target: float | None = None,
) -> Case:
    layout = torch.channels_last if channels_last else torch.contiguous_format

    def expression(images: Tensor, where: Tensor, mean: Tensor, std: Tensor) -> Tensor:
        flipped = images.flip(-1).where(where[:, None, None, None], images)
        return ((flipped / 255 - mean) / std).to(dtype).contiguous(memory_format=layout)

    def prepare(device: torch.device) -> Contest:
        images = pixels(shape, torch.uint8, interleaved, device)
        where = torch.arange(len(images), device=device) % 2 == 0
        constants = torch.tensor([MEAN, STD], device=device)[..., None, None]
        return Contest(
            partial(warpbox.flip_normalize, images, MEAN, STD, where, None, dtype, channels_last),
            eager_and_compiled("PyTorch", expression, images, where, *constants),
            copy_of(images.numel() * (1 + dtype.itemsize), device),
            tolerance=1e-5 if dtype == torch.float32 else 0.01,
        )

    kinds = ["interleaved" if flag else "planar" for flag in (interleaved, channels_last)]
    sizes = " × ".join(map(str, shape))
    return Case(
        f"flip_normalize {sizes}, {kinds[0]} uint8 → {kinds[1]} {short(dtype)}",
        prepare,
        target,
    )


DTYPES = (torch.uint8, torch.float16, torch.float32, torch.float64)

CASES = [
    *(
        flip("hflip", dtype, channels, size)
        for size in CPU_SIZES
        for dtype in DTYPES
        for channels in ((1, 2, 3, 4) if size == "3 MiB" else (3,))
    ),
    *(
        flip("vflip", dtype, channels, size)
        for size in CPU_SIZES
        for dtype, channels in ((torch.uint8, 3), (torch.float32, 1))
    ),
    *(flip(name, torch.uint8, 1, "3 MiB", width=32) for name in ("hflip", "vflip")),
    *(scale(dtype, dtype, size) for size in CPU_SIZES for dtype in DTYPES[::2]),
    *(scale(dtype, dtype, size) for size in ("3 MiB", "64 MiB") for dtype in DTYPES[1::2]),
    scale(torch.float32, torch.float32, "4 × 11 × 107 × 107"),
    scale(torch.bfloat16, torch.bfloat16, "3 MiB", "relu6"),
    scale(torch.uint8, torch.float32, "3 MiB"),
    scale(torch.float32, torch.uint8, "3 MiB"),
    *map(tiny, ("hflip", "scale")),
    flip_normalize((64, 3, 224, 224), True, torch.float32, False, 3),
    flip_normalize((64, 3, 224, 224), True, torch.bfloat16, True),
    flip_normalize((5, 3, 333, 517), False, torch.float32, False),
    flip_normalize((128, 3, 32, 32), False, torch.float16, True),
]

GPU_CASES = [
    *(
        flip(name, dtype, channels, "1 GiB")
        for name in ("hflip", "vflip")
        for dtype in DTYPES[::2]
        for channels in (1, 3)
    ),
    *(scale(dtype, dtype, "1 GiB") for dtype in DTYPES[:3]),
    flip_normalize((256, 3, 640, 640), True, torch.float32, False),
    flip_normalize((256, 3, 640, 640), True, torch.bfloat16, True),
]
