"""Moves boxes onto their targets with Adam, and says how well that went."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from tqdm import trange

import warpbox

HEADER = f"{'loss':17} {'mean IoU':>9} {'IoU > 0.9':>10} {'NaN':>5} {'loss + backward':>16}"


@dataclass(frozen=True)
class Fit:
    boxes: Tensor
    seconds_per_step: float  # of the loss and its backward


def fit(
    name: str, loss: Callable[..., Tensor], start: Tensor, targets: Tensor, unit: Tensor, steps: int
) -> Fit:
    """`unit` is the scale on which each coordinate moves."""
    shift = torch.zeros_like(start, requires_grad=True)
    optimizer = torch.optim.Adam([shift], lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    times = []
    for _ in trange(steps, desc=name, leave=False, disable=None):
        boxes = start + unit * shift
        began = time.perf_counter()
        (gradient,) = torch.autograd.grad(loss(boxes, targets, reduction="sum"), boxes)
        gradient[0, 0].item()  # Waits for a GPU.
        times.append(time.perf_counter() - began)
        shift.grad = unit * gradient
        optimizer.step()
        schedule.step()
    return Fit((start + unit * shift).detach(), sorted(times)[steps // 2])


def accuracy(boxes: Tensor, targets: Tensor, fmt: str = "xyxy") -> str:
    iou = warpbox.box_iou(boxes, targets, fmt, aligned=True)
    return (
        f"{iou.nan_to_num().mean():9.4f} {(iou > 0.9).float().mean():10.1%} {iou.isnan().sum():5d}"
    )
