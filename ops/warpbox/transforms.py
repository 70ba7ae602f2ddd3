"""Random flips for `torchvision.transforms.v2` pipelines. This module alone needs torchvision."""

from typing import Any

import PIL.Image
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torchvision import tv_tensors
from torchvision.transforms import v2

from warpbox.images import hflip, vflip

__all__ = ["RandomHorizontalFlip", "RandomVerticalFlip"]

_PIXELS = (Tensor, tv_tensors.Image, tv_tensors.Video, tv_tensors.Mask)


class _TensorFlip(nn.Module):
    """What `torch.jit.script` makes of a transform: like torchvision's, it takes one tensor."""

    def __init__(self, horizontal: bool, p: float, per_sample: bool) -> None:
        super().__init__()
        self.horizontal, self.p, self.per_sample = horizontal, float(p), per_sample

    def forward(self, images: Tensor) -> Tensor:
        where: Tensor | None = None
        if self.per_sample:
            where = (torch.rand(images.shape[0]) < self.p).to(images.device)
        elif bool(torch.rand(1) >= self.p):
            return images
        return hflip(images, where) if self.horizontal else vflip(images, where)


class _RandomFlip(v2.Transform):  # type: ignore[misc]
    """Goes before a torchvision flip, which then sees only boxes, keypoints and PIL images."""

    _horizontal: bool

    def __init__(self, p: float = 0.5, per_sample: bool = False) -> None:
        """
        Args:
            p: The probability of a flip.
            per_sample: Take a batch, and optionally a list with a target for each image or a batch
                of masks, and decide for each image on its own.
        """
        super().__init__(p)
        self.per_sample = per_sample

    def transform(self, inpt: Any, params: dict[str, Any]) -> Any:
        return self._flip(inpt) if type(inpt) in _PIXELS else super().transform(inpt, params)

    def forward(self, *inputs: Any) -> Any:
        if not self.per_sample:
            return super().forward(*inputs)
        packed = len(inputs) == 1 and isinstance(inputs[0], tuple | list)
        images, *others = inputs[0] if packed else inputs
        if type(images) not in _PIXELS or images.dim() < 3:
            got = list(images.shape) if isinstance(images, Tensor) else type(images).__name__
            raise ValueError(
                f"{self._name()}: per_sample takes a batch [N, ..., H, W], but got {got}"
            )
        where = torch.rand(len(images)) < self.p
        outputs = self._flip(images, where), *(self._flip_targets(other, where) for other in others)
        return outputs if others or packed else outputs[0]

    def __prepare_scriptable__(self) -> nn.Module:
        return _TensorFlip(self._horizontal, self.p, self.per_sample)

    def _name(self) -> str:
        return f"warpbox.transforms.{type(self).__name__}"

    def _flip(self, pixels: Tensor, where: Tensor | None = None) -> Tensor:
        where = None if where is None else where.to(pixels.device)
        flipped = (hflip if self._horizontal else vflip)(pixels, where).as_subclass(Tensor)
        return flipped if type(pixels) is Tensor else tv_tensors.wrap(flipped, like=pixels)

    def _flip_targets(self, targets: Any, where: Tensor) -> Any:
        if type(targets) is Tensor:  # Labels, as in torchvision.
            return targets
        if type(targets) in _PIXELS:
            return self._flip(targets, where)
        if not isinstance(targets, list | tuple) or len(targets) != len(where):
            got = len(targets) if isinstance(targets, list | tuple) else type(targets).__name__
            raise ValueError(
                f"{self._name()}: targets must be a list of {len(where)}, one for each image, "
                f"but got {got}"
            )
        geometric = (tv_tensors.TVTensor, PIL.Image.Image)
        return [
            tree_map_only(geometric, lambda part: self.transform(part, {}), target)
            if chosen
            else target
            for target, chosen in zip(targets, where.tolist(), strict=True)
        ]


class RandomHorizontalFlip(_RandomFlip, v2.RandomHorizontalFlip):  # type: ignore[misc]
    """torchvision's transform of this name, draw for draw, and with `per_sample` for batches."""

    _horizontal = True


class RandomVerticalFlip(_RandomFlip, v2.RandomVerticalFlip):  # type: ignore[misc]
    """torchvision's transform of this name, draw for draw, and with `per_sample` for batches."""

    _horizontal = False
