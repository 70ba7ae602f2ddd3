"""resize_normalize and letterbox in plain PyTorch, straight from docs/resize.md."""

from fractions import Fraction

import torch
import torch.nn.functional as F


def interpolated(image, size, antialias):
    """With antialiasing, one axis at a time: PyTorch's own goes wrong for a width of 1."""
    options = {"mode": "bilinear", "antialias": antialias}
    wide = F.interpolate(image[None].contiguous(), (image.shape[1], size[1]), **options)
    return F.interpolate(wide.mT.contiguous(), size[::-1], **options)[0].mT


def chosen(mask, count):
    return torch.as_tensor(False if mask is None else mask).expand(count).tolist()


def resize_normalize(
    images,
    size,
    mean,
    std,
    crops=None,
    places=None,
    hflip=None,
    vflip=None,
    fill=0.0,
    antialias=True,
    reverse_channels=False,
    dtype=None,
    channels_last=False,
):
    count = len(images)
    batch = torch.full((count, len(images[0]), *size), fill, dtype=torch.float64)
    for index, image in enumerate(images):
        if crops is not None:
            x, y, w, h = crops[4 * index :][:4]
            image = image[:, y : y + h, x : x + w]
        x, y, w, h = places[4 * index :][:4] if places else (0, 0, size[1], size[0])
        flips = {
            0: reverse_channels,
            1: chosen(vflip, count)[index],
            2: chosen(hflip, count)[index],
        }
        resized = interpolated(image.cpu().double(), (h, w), antialias)
        batch[index, :, y : y + h, x : x + w] = resized.flip([dim for dim in flips if flips[dim]])
    if images[0].dtype == torch.uint8 and dtype != torch.uint8:
        batch /= 255
    return (batch - batch.new_tensor(mean).view(-1, 1, 1)) / batch.new_tensor(std).view(-1, 1, 1)


def letterbox(images, size, mean, std, center=True, upscale=True, hflip=None, vflip=None, **rest):
    places, maps = [], []
    flips = chosen(hflip, len(images)), chosen(vflip, len(images))
    for image, mirrored, upside_down in zip(images, *flips, strict=True):
        _, height, width = image.shape
        ratio = min(Fraction(size[0], height), Fraction(size[1], width), *[] if upscale else [1])
        h, w = (max(round(side * ratio), 1) for side in (height, width))
        x, y = ((size[1] - w) // 2, (size[0] - h) // 2) if center else (0, 0)
        places += [x, y, w, h]
        sx, dx = (-w / width, x + w) if mirrored else (w / width, x)
        sy, dy = (-h / height, y + h) if upside_down else (h / height, y)
        maps.append([sx, sy, dx, dy])
    batch = resize_normalize(images, size, mean, std, None, places, hflip, vflip, **rest)
    return batch, torch.tensor(maps, dtype=torch.float64)
