"""Mats: conversions and resizing against OpenCV on the CPU, and the cost of the adapter."""

from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from benchmarks.case import Call, Case, Contest, copy_of
from warpbox import gpumat
from warpbox.gpumat import GpuMat

SIZES = {"16 × 16": (16, 16), "720p": (720, 1280), "4K": (2160, 3840), "16K": (8640, 15360)}


def pixels_of(result: Any) -> Any:
    return result.download() if isinstance(result, GpuMat) else result


def photograph(size: str, channels: int) -> Any:
    """Smooth shading with noise."""
    y, x, c = np.ogrid[: SIZES[size][0], : SIZES[size][1], :channels]
    clean = 128 + 60 * np.sin(x / 40 + c / 2) * np.cos(y / 30)
    return np.random.default_rng(0).normal(clean, 8).clip(0, 255).astype(np.uint8).squeeze()


def convert_to(source: str, target: str, depth: int, size: str) -> Case:
    def prepare(device: torch.device) -> Contest:
        image = photograph(size, 3).astype(source)
        mat = GpuMat(image, device=device)
        peer = partial(cv2.addWeighted, image, 0.5, image, 0, 3, dtype=depth)
        return Contest(
            partial(mat.convertTo, depth, alpha=0.5, beta=3),
            {"OpenCV": peer} if device.type == "cpu" else {},
            copy_of(image.size * (image.itemsize + np.dtype(target).itemsize), device),
            comparable=pixels_of,
        )

    return Case(f"convertTo {source} → {target}, {size} × 3", prepare, most_over_limit=1.2)


def like_opencv(title: str, name: str, size: str, *arguments: Any) -> Case:
    def prepare(device: torch.device) -> Contest:
        image = photograph(size, 3)
        return Contest(
            partial(getattr(gpumat, name), GpuMat(image, device=device), *arguments),
            {"OpenCV": partial(getattr(cv2, name), image, *arguments)}
            if device.type == "cpu"
            else {},
            tolerance=0.006,  # one level
            comparable=lambda result: pixels_of(result).astype(np.float32),
        )

    return Case(f"{name} {title}, {size} × 3", prepare)


def adapter(direction: str, size: str) -> Case:
    def prepare(device: torch.device) -> Contest:
        tensor = torch.zeros(*SIZES[size], 3, dtype=torch.uint8, device=device)
        calls: dict[str, Call] = {
            "from_tensor": partial(GpuMat.from_tensor, tensor),
            "to_tensor": GpuMat.from_tensor(tensor).to_tensor,
        }
        return Contest(calls[direction], {})

    return Case(f"GpuMat.{direction} {size}", prepare, small=True)


CASES = [
    *(convert_to("uint8", "float32", gpumat.CV_32F, size) for size in ("720p", "4K")),
    *(convert_to("float32", "uint8", gpumat.CV_8U, size) for size in ("720p", "4K")),
    like_opencv("to 640 × 360", "resize", "4K", (640, 360)),
    like_opencv("to 811 × 457", "resize", "720p", (811, 457)),
    like_opencv("to RGB", "cvtColor", "720p", gpumat.COLOR_BGR2RGB),
    like_opencv("to grey", "cvtColor", "720p", gpumat.COLOR_BGR2GRAY),
    like_opencv("to a square", "copyMakeBorder", "720p", 280, 280, 0, 0, gpumat.BORDER_CONSTANT),
    *(adapter(name, size) for name in ("from_tensor", "to_tensor") for size in ("16 × 16", "4K")),
]

GPU_CASES = [
    convert_to("uint8", "float32", gpumat.CV_32F, "16K"),
    convert_to("float32", "uint8", gpumat.CV_8U, "16K"),
]
