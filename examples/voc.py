"""Labelled images: read from a folder in the Pascal VOC layout, or generated."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import torch
from PIL import Image, ImageDraw
from torch import Tensor

CORNERS = ("xmin", "ymin", "xmax", "ymax")
COLOURS = {"red": (190, 90, 100), "violet": (110, 70, 170), "green": (80, 150, 110)}


@dataclass(frozen=True)
class Sample:
    name: str
    open_image: Callable[[], Image.Image]
    boxes: Tensor  # [N, 4], xyxy
    labels: list[str]


def load(folder: Path | None) -> list[Sample]:
    """The samples in `folder`, or generated ones. Exits with a message if they cannot be read."""
    if folder is None:
        return [generate(seed) for seed in range(300)]
    images = {path.stem: path for path in folder.glob("JPEGImages/*")}
    samples = []
    for path in sorted(folder.glob("Annotations/*.xml")):
        try:
            if path.stem not in images:
                raise ValueError("JPEGImages has no image of that name")
            samples.append(Sample(path.stem, partial(open_rgb, images[path.stem]), *read(path)))
        except (ValueError, ElementTree.ParseError) as error:
            raise SystemExit(f"{path}: {error}") from None
    if not any(sample.labels for sample in samples):
        raise SystemExit(f"{folder} has no boxes in Annotations/*.xml")
    return samples


def open_rgb(path: Path) -> Image.Image:
    return Image.open(path).convert("RGB")


def read(annotation: Path) -> tuple[Tensor, list[str]]:
    objects = ElementTree.parse(annotation).findall("{*}object")
    boxes = [[coordinate(item, corner) for corner in CORNERS] for item in objects]
    labels = [item.findtext("{*}name", "").strip() for item in objects]
    return torch.tensor(boxes).reshape(-1, 4), labels


def coordinate(item: ElementTree.Element, corner: str) -> float:
    text = item.findtext(f"{{*}}bndbox/{{*}}{corner}")
    try:
        if math.isfinite(value := float(text or "")):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{corner}> must be a number such as 12 or 12.5, but got {text!r}")


def generate(seed: int) -> Sample:
    """Coloured ellipses on a 640 × 480 canvas."""
    generator = torch.Generator().manual_seed(seed)
    count = 6 + seed % 9
    size = 50 + 90 * torch.rand(count, 2, generator=generator)
    corner = (torch.tensor([640, 480]) - size) * torch.rand(count, 2, generator=generator)
    boxes = torch.cat([corner, corner + size], 1).round()
    labels = [list(COLOURS)[(seed + index) % len(COLOURS)] for index in range(count)]
    return Sample(f"generated {seed}", partial(draw, boxes, labels), boxes, labels)


def draw(boxes: Tensor, labels: list[str]) -> Image.Image:
    image = Image.new("RGB", (640, 480), (225, 220, 210))
    for box, label in zip(boxes.tolist(), labels, strict=True):
        ImageDraw.Draw(image).ellipse(box, fill=COLOURS[label], outline="white", width=2)
    return image
