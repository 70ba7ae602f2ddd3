"""Random flips for `torchvision.transforms.v2` pipelines. This module alone needs torchvision."""

import re
from typing import Any, NoReturn

import numpy as np
import PIL.Image
import torch
from torch import Tensor, nn
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_map_only
from torchvision import tv_tensors
from torchvision.transforms import v2

from warpbox.images import hflip, vflip

__all__ = ["RandomHorizontalFlip", "RandomVerticalFlip"]

_PIXELS = (Tensor, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)
_GEOMETRIC = (tv_tensors.TVTensor, PIL.Image.Image)
_GEOMETRIC_KEY = re.compile(r"'(gt_|target_)?(b?box(es)?|masks?|keypoints?)'\]")
_BATCH_DIMS = {tv_tensors.Mask: "NHW", tv_tensors.Video: "NTCHW"}  # and otherwise NCHW


class _TensorFlip(nn.Module):
    """What `torch.jit.script` makes of a transform: like torchvision's, it takes one tensor."""

    def __init__(self, horizontal: bool, p: float, per_sample: bool) -> None:
        super().__init__()
        self.horizontal, self.p, self.per_sample = horizontal, float(p), per_sample

    def forward(self, images: Tensor) -> Tensor:
        where: Tensor | None = None
        if self.per_sample:
            if images.dim() < 4:
                raise ValueError(f"per_sample takes a batch [N, C, H, W], but got {images.shape}")
            where = (torch.rand(images.shape[0]) < self.p).to(images.device, non_blocking=True)
        elif bool(torch.rand(1) >= self.p):
            return images
        return hflip(images, where) if self.horizontal else vflip(images, where)


class _RandomFlip(v2.Transform):  # type: ignore[misc]
    """Goes before a torchvision flip, which then sees only boxes, keypoints and PIL images."""

    _horizontal: bool

    def __init__(self, p: float = 0.5, per_sample: bool = False) -> None:
        super().__init__(p)
        self.per_sample = per_sample

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._flip(inpt) if type(inpt) in _PIXELS else super().transform(inpt, params)

    def forward(self, *inputs: Any) -> Any:
        if not self.per_sample:
            return super().forward(*inputs)
        packed = len(inputs) == 1 and isinstance(inputs[0], tuple | list)
        images, *others = inputs[0] if packed else inputs
        self._check_batch(images)
        for other in others:
            self._check_targets(other, images)
        where = torch.rand(len(images)) < self.p
        outputs = self._flip(images, where), *(self._flip_targets(other, where) for other in others)
        return outputs if others or packed else outputs[0]

    def __prepare_scriptable__(self) -> nn.Module:
        return _TensorFlip(self._horizontal, self.p, self.per_sample)

    def _flip(self, pixels: Tensor, where: Tensor | None = None) -> Tensor:
        where = None if where is None else where.to(pixels.device, non_blocking=True)
        flipped = (hflip if self._horizontal else vflip)(pixels, where).as_subclass(Tensor)
        return flipped if type(pixels) is Tensor else tv_tensors.wrap(flipped, like=pixels)

    def _flip_targets(self, targets: Any, where: Tensor) -> Any:
        if type(targets) is Tensor:  # Labels, as in torchvision.
            return targets
        if type(targets) in _PIXELS:
            return self._flip(targets, where)
        return [
            tree_map_only(_GEOMETRIC, lambda part: self.transform(part, {}), target)
            if chosen
            else target
            for target, chosen in zip(targets, where.tolist(), strict=True)
        ]

    def _refuse(self, problem: str) -> NoReturn:
        raise ValueError(f"warpbox.transforms.{type(self).__name__}: {problem}")

    def _check_batch(self, pixels: Any) -> None:
        """One image or video would have its channels or frames flipped apart."""
        dims = _BATCH_DIMS.get(type(pixels), "NCHW")
        if type(pixels) not in _PIXELS or pixels.dim() < len(dims):
            shape = f" {list(pixels.shape)}" if isinstance(pixels, Tensor) else ""
            self._refuse(
                f"per_sample takes a batch [{', '.join(dims)}] of tensors, but got "
                f"{type(pixels).__name__}{shape}. For one sample, leave per_sample off"
            )

    def _check_targets(self, targets: Any, images: Tensor) -> None:
        size = tuple(images.shape[-2:])
        if type(targets) is Tensor:
            self._check_label("a target", targets, size)
        elif type(targets) in _PIXELS:
            self._check_batch(targets)
            self._check_size("a target", targets, size)
        elif not isinstance(targets, list | tuple) or len(targets) != len(images):
            got = len(targets) if isinstance(targets, list | tuple) else type(targets).__name__
            self._refuse(
                f"targets must be a list of {len(images)}, one for each image, but got {got}"
            )
        else:
            for path, part in tree_leaves_with_path(targets):
                name = f"targets{keystr(path)}"
                check = self._check_size if isinstance(part, _GEOMETRIC) else self._check_label
                check(name, part, size)

    def _check_size(self, name: str, target: Any, size: tuple[int, ...]) -> None:
        if (own_size := tuple(v2.functional.get_size(target))) != size:
            self._refuse(
                f"{name} must have the batch's height and width {size}, but got "
                f"{own_size}. Pad or resize targets with their images, or flip before that"
            )

    def _check_label(self, name: str, label: Any, size: tuple[int, ...]) -> None:
        """What is not a tv_tensor is left as it is, which is wrong for boxes and masks."""
        shape = label.shape if isinstance(label, Tensor | np.ndarray) else ()
        # A fifth column is an angle, a class or a score. For a whole batch it may be five classes.
        columns = [(4,)] if name == "a target" else [(4,), (5,)]
        by_shape = len(shape) > 2 or shape == size or shape[1:] in columns
        by_key = label is not None and _GEOMETRIC_KEY.search(name)
        if by_shape or by_key:
            self._refuse(
                f"{name} looks like boxes, masks or keypoints, but a plain {type(label).__name__} "
                "would be left unflipped. Wrap it in tv_tensors.BoundingBoxes, Mask or KeyPoints. "
                "If it holds labels, leave it out of the call"
            )


class RandomHorizontalFlip(_RandomFlip, v2.RandomHorizontalFlip):  # type: ignore[misc]
    """Mirrors left to right at random, as a `torchvision.transforms.v2` transform.

    It takes what torchvision's transform of this name takes (images, videos, masks, boxes,
    keypoints and PIL images), and gives the same results from the same seed.

    Args:
        p: The probability of a flip.
        per_sample: Take a batch `[N, C, H, W]`, and decide for each image on its own. A batch of
            masks, or a list with a target of `tv_tensors` for each image, may follow it.

    Example:
        >>> flip = warpbox.transforms.RandomHorizontalFlip(p=1, per_sample=True)
        >>> flip(torch.tensor([[[[1, 2]]], [[[3, 4]]]])).tolist()
        [[[[2, 1]]], [[[4, 3]]]]
    """

    _horizontal = True


class RandomVerticalFlip(_RandomFlip, v2.RandomVerticalFlip):  # type: ignore[misc]
    """Mirrors top to bottom at random, as a `torchvision.transforms.v2` transform.

    It takes what torchvision's transform of this name takes (images, videos, masks, boxes,
    keypoints and PIL images), and gives the same results from the same seed.

    Args:
        p: The probability of a flip.
        per_sample: Take a batch `[N, C, H, W]`, and decide for each image on its own. A batch of
            masks, or a list with a target of `tv_tensors` for each image, may follow it.

    Example:
        >>> flip = warpbox.transforms.RandomVerticalFlip(p=1, per_sample=True)
        >>> flip(torch.tensor([[[[1], [2]]], [[[3], [4]]]])).tolist()
        [[[[2], [1]]], [[[4], [3]]]]
    """

    _horizontal = False
