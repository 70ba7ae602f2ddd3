"""The same small calls through each interface, where its overhead shows."""

from collections.abc import Callable
from typing import Any

import torch

import warpbox
from benchmarks import points
from benchmarks.boxes import random_boxes
from benchmarks.case import Case, Contest, with_backward
from benchmarks.images import MEAN, STD


def arguments(name: str, device: torch.device, backward: bool) -> tuple[Any, ...]:
    def leaf(*shape: int) -> torch.Tensor:
        return torch.rand(shape, device=device, requires_grad=backward)

    boxes = random_boxes(16, device).requires_grad_(backward), random_boxes(16, device)
    positions = torch.rand(1, 3, 64, device=device)
    neighbors = warpbox.knn(positions, 4)[0]
    table: dict[str, tuple[Any, ...]] = {
        "box_iou": boxes,
        "box_iou_loss": boxes,
        "match_boxes": (*boxes, 0.5, 0.4),
        "hflip": (leaf(3, 16, 16),),
        "vflip": (leaf(3, 16, 16),),
        "scale": (leaf(3, 16, 16), 1.5, 0.3),
        "flip_normalize": (leaf(1, 3, 16, 16), MEAN, STD),
        "flex_conv": (leaf(1, 8, 64), positions, neighbors, leaf(3, 8, 8), leaf(8, 8)),
        "flex_pool": (leaf(1, 8, 64), neighbors),
        "knn": (positions, 4),
    }
    return table[name.removesuffix("_transpose")]


def first_output(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*inputs: Any) -> Any:
        result = function(*inputs)
        return result[0] if isinstance(result, tuple) else result

    return call


def interfaces(name: str, backward: bool) -> Case:
    """The Python function's "peers" here are the other ways to the same kernel."""

    def prepare(device: torch.device) -> Contest:
        function, inputs = getattr(warpbox, name), arguments(name, device, backward)
        others = {"torch.ops": getattr(torch.ops.warpbox, name)}
        if hasattr(torch.jit, "script"):  # until torch 2.15
            others["TorchScript"] = torch.jit.script(function)
        return Contest(
            with_backward(first_output(function), *inputs),
            {key: with_backward(first_output(other), *inputs) for key, other in others.items()},
        )

    return Case(f"interfaces: {name}{' with backward' * backward}", prepare, small=True)


DIFFERENTIABLE = (
    "box_iou",
    "box_iou_loss",
    "hflip",
    "vflip",
    "scale",
    "flip_normalize",
    *points.OPERATORS,
)

CASES = [
    *(interfaces(name, False) for name in (*DIFFERENTIABLE, "match_boxes", "knn")),
    *(interfaces(name, True) for name in DIFFERENTIABLE),
]
