"""Fits perturbed boxes to their targets by gradient descent, with each IoU loss."""

import argparse
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from torch import Tensor
from torchvision import ops
from tqdm import trange

import warpbox
from examples import voc

TORCHVISION_LOSSES = {
    "iou": None,
    "iof": None,
    "giou": ops.generalized_box_iou_loss,
    "diou": ops.distance_box_iou_loss,
    "ciou": ops.complete_box_iou_loss,
}


@dataclass(frozen=True)
class Fit:
    boxes: Tensor
    seconds_per_step: float  # of the loss and its backward


def sizes(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=8).repeat(1, 2)


def perturb(boxes: Tensor) -> Tensor:
    """Moves and resizes boxes, some so far that they no longer overlap their targets."""
    size = sizes(boxes)[:, :2]
    centre = (boxes[:, :2] + boxes[:, 2:]) / 2 + 0.4 * size * torch.randn_like(size)
    half = size * torch.exp(0.3 * torch.randn_like(size)) / 2
    return torch.cat([centre - half, centre + half], 1)


def fit(name: str, loss: Callable[..., Tensor], start: Tensor, targets: Tensor, steps: int) -> Fit:
    unit = sizes(start)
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


def accuracy(boxes: Tensor, targets: Tensor) -> str:
    iou = warpbox.box_iou(boxes, targets, aligned=True)
    return (
        f"{iou.nan_to_num().mean():9.4f} {(iou > 0.9).float().mean():10.1%} {iou.isnan().sum():5d}"
    )


def save_picture(path: Path, sample: voc.Sample, panels: dict[str, Tensor]) -> None:
    figure = Figure(figsize=(6 * len(panels), 5), layout="constrained")
    for axes, (title, boxes) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(sample.open_image())
        axes.set(title=title, xticks=[], yticks=[], autoscale_on=False)
        for drawn, colour, width in ((sample.boxes, "black", 3), (boxes, "yellow", 1.2)):
            for x1, y1, x2, y2 in drawn.tolist():
                axes.add_patch(
                    Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, ec=colour, lw=width)
                )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a Pascal VOC folder (default: generated boxes)")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--picture", type=Path, default="out/fit_boxes.png")
    options = parser.parse_args()

    torch.manual_seed(0)
    samples = [sample for sample in voc.load(options.data) if sample.labels]
    targets = torch.cat([sample.boxes for sample in samples]).to(options.device)
    start = perturb(targets)
    empty = (targets[:, 2:] <= targets[:, :2]).any(1).sum()
    print(f"{len(targets):,} boxes ({empty} with no area) in {len(samples)} images, ", end="")
    print(f"{options.steps} steps of Adam on {options.device}\n")
    print(f"{'loss':17} {'mean IoU':>9} {'IoU > 0.9':>10} {'NaN':>5} {'loss + backward':>16}")
    print(f"{'before':17} {accuracy(start, targets)}")

    for kind, theirs in TORCHVISION_LOSSES.items():
        name = f"{kind:4} warpbox"
        ours = fit(
            name, partial(torch.ops.warpbox.box_iou_loss, kind=kind), start, targets, options.steps
        )
        print(f"{name:17} {accuracy(ours.boxes, targets)} {ours.seconds_per_step * 1e6:13.0f} µs")
        if theirs:
            name = f"{kind:4} torchvision"
            peer = fit(name, theirs, start, targets, options.steps)
            print(
                f"{name:17} {accuracy(peer.boxes, targets)} {peer.seconds_per_step * 1e6:13.0f} µs",
                end="",
            )
            print(f"  ({peer.seconds_per_step / ours.seconds_per_step:.0f}× as long)")
    print(
        "\nIoU cannot move a box that misses its target, and IoF is content with any box inside it."
    )

    shown = len(samples[0].labels)
    panels = {"Before (targets in black)": start[:shown], "After the CIoU loss": ours.boxes[:shown]}
    save_picture(options.picture, samples[0], panels)
    print(f"Saved {options.picture}")


if __name__ == "__main__":
    main()
