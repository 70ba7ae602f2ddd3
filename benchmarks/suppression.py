"""Non-maximum suppression against torchvision and lsnms, and alone on hard inputs."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor
from torchvision import ops

import warpbox
from benchmarks.case import Call, Case, Contest

# Its time grows as the square of the boxes.
MOST_FOR_TORCHVISION = 30_000


def clustered(count: int, objects: int, extent: float) -> Tensor:
    """xyxy boxes around objects with sides of 16 to 128, as a detector gives them."""
    centre, size = torch.rand(objects, 2) * extent, 16 * 8 ** torch.rand(objects, 2)
    which = torch.randint(objects, (count,))
    corners = torch.cat([centre - size / 2, centre + size / 2], 1)[which]
    return corners + size[which].repeat(1, 2) * torch.randn(count, 4).clamp(-3, 3) * 0.08


def scene(count: int) -> Tensor:
    """Twenty boxes to an object, in an image that grows with them."""
    return clustered(count, count // 20, 640 * (count / 1000) ** 0.5)


def distinct_scores(count: int) -> Tensor:
    """Libraries break ties differently."""
    return (1 + torch.randperm(count)) / count


def one_image(count: int, target: float | None = None) -> Case:
    def prepare(device: torch.device) -> Contest:
        boxes, scores = scene(count).to(device), distinct_scores(count).to(device)
        peers: dict[str, Call] = {}
        if count <= MOST_FOR_TORCHVISION:
            peers["torchvision"] = lambda: ops.nms(boxes, scores, 0.5)
        if device.type == "cpu" and find_spec("lsnms"):
            boxes -= boxes.min()  # It refuses negative coordinates.
            lsnms, arrays = import_module("lsnms"), (boxes.numpy(), scores.numpy())
            peers["lsnms"] = lambda: lsnms.nms(*arrays, 0.5).astype(np.int64)
        return Contest(lambda: warpbox.nms(boxes, scores, 0.5), peers, tolerance=0)

    return Case(f"nms {count:,}", prepare, target, small=True)


def looped(boxes: Tensor, scores: Tensor, threshold: float, multi_label: bool) -> Tensor:
    """What detectors' code does for each image."""
    results = boxes.new_full((len(boxes), 300), -1, dtype=torch.int64)
    for result, own_boxes, own_scores in zip(results, boxes, scores, strict=True):
        (box,) = (own_scores.amax(1) > threshold).nonzero(as_tuple=True)
        if multi_label:
            row, label = (own_scores[box] > threshold).nonzero(as_tuple=True)
            box = box[row]
        else:
            label = own_scores[box].argmax(1)
        kept = ops.batched_nms(own_boxes[box], own_scores[box, label], label, 0.7)[:300]
        result[: len(kept)] = box[kept]
    return results


def head(images: int, candidates: int, multi_label: bool, target: float | None = None) -> Case:
    """YOLO's: 8,400 boxes and 80 classes, stored class by class."""

    def prepare(device: torch.device) -> Contest:
        boxes = torch.stack([clustered(8400, 100, 640) for _ in range(images)]).to(device)
        scores = torch.rand(images, 80, 8400) * 0.001
        for own in scores:  # An image shows a few classes.
            chosen = torch.randperm(8 * 8400)[:candidates]
            own[::10][chosen // 8400, chosen % 8400] = 0.002 + distinct_scores(candidates) * 0.9
        scores = scores.to(device).mT
        return Contest(
            lambda: warpbox.select_detections(boxes, scores, 0.7, 300, 0.001, multi_label)[0],
            {"torchvision loop": lambda: looped(boxes, scores, 0.001, multi_label)},
            tolerance=0,
        )

    mode = "multi-label" if multi_label else "best class"
    name = f"select_detections {images} × 8,400 × 80, {mode}, {candidates:,} candidates"
    return Case(name, prepare, target, small=True)


def rotated(count: int, target: float | None = None) -> Case:
    def by_matrix(boxes: Tensor, scores: Tensor) -> Tensor:
        order = scores.argsort(descending=True)
        drops = (warpbox.box_iou(boxes[order], boxes[order], "cxcywh_rad") > 0.5).cpu().numpy()
        dropped, kept = np.zeros(count, dtype=bool), []
        for index in range(count):
            if not dropped[index]:
                kept.append(index)
                dropped |= drops[index]
        return order[kept]

    def prepare(device: torch.device) -> Contest:
        upright = ops.box_convert(scene(count), "xyxy", "cxcywh")
        angle = upright[:, :1] / 200 + torch.randn(count, 1) * 0.05
        boxes, scores = torch.cat([upright, angle], 1).to(device), distinct_scores(count).to(device)
        return Contest(
            lambda: warpbox.nms(boxes, scores, 0.5, "cxcywh_rad"),
            {"box_iou and a loop": lambda: by_matrix(boxes, scores)},
            tolerance=0,
        )

    return Case(f"nms rotated {count:,}", prepare, target, small=True)


def from_corners(corner: Tensor, size: Tensor | float) -> Tensor:
    return torch.cat([corner, corner + size], 1)


def scattered(count: int) -> Tensor:
    return from_corners(torch.rand(count, 2) * 50 * count**0.5, 10 + 40 * torch.rand(count, 2))


def huge_among_tiny(count: int) -> Tensor:
    boxes = scattered(count)
    boxes[:100, 2:] += torch.rand(100, 2) * 50 * count**0.5
    return boxes


HARD: dict[str, Callable[[int], Tensor]] = {
    "scattered": scattered,
    "identical": lambda count: from_corners(torch.zeros(count, 2), 10),
    "in one row": lambda count: from_corners(torch.arange(count)[:, None] * torch.eye(2)[0], 0.5),
    "a few huge": huge_among_tiny,
}


def hard(name: str, count: int) -> Case:
    def prepare(device: torch.device) -> Contest:
        boxes, scores = HARD[name](count).to(device), torch.rand(count, device=device)
        return Contest(lambda: warpbox.nms(boxes, scores, 0.5), {})

    return Case(f"nms {count:,} {name}, alone", prepare, small=True)


def all_pass(classes: int) -> Case:
    def prepare(device: torch.device) -> Contest:
        boxes = clustered(8400, 100, 640).to(device)
        scores = torch.rand(2, 8400, classes, device=device)
        return Contest(lambda: warpbox.select_detections(boxes, scores, 0.7, 300, -1.0, True), {})

    return Case(f"select_detections 2 × 8,400 × {classes:,}, every score passes, alone", prepare)


CASES = [
    one_image(100),
    *(one_image(count, 5) for count in (1000, 5000, 30_000, 100_000)),
    head(16, 3500, multi_label=True, target=30),
    head(16, 200, multi_label=False),
    head(1, 200, multi_label=False),
    rotated(5000, 20),
    hard("scattered", 100_000),
    *(hard(name, 1_000_000) for name in HARD),
    *(all_pass(classes) for classes in (80, 1200)),
]
