"""Random float64 predictions and targets, as keyword arguments."""

import torch

from tests.assignment.reference import RADIANS_PER_UNIT


def rand(*shape):
    return torch.rand(*shape, dtype=torch.float64)


def boxes_at(centre, size, fmt):
    """A rotated box gets a random angle."""
    angle = (rand(*size.shape[:-1]) * 7 - 3.5) * (fmt in RADIANS_PER_UNIT)
    diagonal = torch.view_as_real(torch.view_as_complex(size) * (1j * angle).exp())
    position = centre if fmt.startswith("c") else centre - diagonal / 2
    parts = [position, centre + size / 2 if fmt == "xyxy" else size]
    if fmt in RADIANS_PER_UNIT:
        parts.append(angle[..., None] / RADIANS_PER_UNIT[fmt])
    return torch.cat(parts, -1)


def labels(classes, *shape):
    """With padding among them."""
    return torch.randint(classes, shape).where(torch.rand(shape) < 0.8, -1)


def anchor_scene(anchors, targets=7, images=2, fmt="xyxy", classes=3):
    """Targets overlap each other, and each holds about a quarter of the points."""
    points = rand(anchors, 2) * 64
    near_points = points + rand(images, anchors, 2) * 8 - 4
    return {
        "scores": rand(images, anchors, classes),
        "boxes": boxes_at(near_points, rand(images, anchors, 2) * 30 + 15, fmt),
        "points": points,
        "target_labels": labels(classes, images, targets),
        "target_boxes": boxes_at(
            rand(images, targets, 2) * 40 + 12, rand(images, targets, 2) * 30 + 15, fmt
        ),
        "fmt": fmt,
    }


def query_scene(queries, targets=7, layers=(), images=2, fmt="cxcywh", classes=5):
    shape = (*layers, images, queries)
    return {
        "logits": torch.randn(*shape, classes, dtype=torch.float64) * 2,
        "boxes": boxes_at(rand(*shape, 2), rand(*shape, 2) * 0.4 + 0.05, fmt),
        "target_labels": labels(classes, images, targets),
        "target_boxes": boxes_at(
            rand(images, targets, 2), rand(images, targets, 2) * 0.4 + 0.05, fmt
        ),
        "fmt": fmt,
    }


def on(device, arguments, dtype=None):
    return {
        name: value.to(device, dtype if value.is_floating_point() else None)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in arguments.items()
    }
