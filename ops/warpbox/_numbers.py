"""Arguments that the operators take as Python numbers, from the other forms that people have."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

if TYPE_CHECKING:
    PerChannel = float | Sequence[float] | Tensor | np.ndarray[Any, Any]
else:
    PerChannel = list[float]  # all that TorchScript can pass


def _refuse_tensor(op: str, name: str, kind: str, remedy: str) -> NoReturn:
    raise RuntimeError(
        f"warpbox.{op}: {name} must be a constant, as it gets no gradient, but got {kind}. "
        f"Pass {remedy}, or to learn it use PyTorch's arithmetic"
    )


def number(op: str, name: str, value: Any) -> Any:
    if isinstance(value, Tensor):
        _refuse_tensor(op, name, "a tensor", f"{name}.item()")
    return value.item() if isinstance(value, (np.generic, np.ndarray)) else value


def per_channel(op: str, name: str, values: Any) -> list[float] | Tensor:
    """A list, or a vector where reading it would wait for a GPU or break a compiled graph."""
    parts = values if isinstance(values, (list, tuple)) else [values]
    if all(isinstance(part, (float, int)) for part in parts):
        return list(parts)
    vector = torch.cat([torch.as_tensor(part, dtype=torch.float64).flatten() for part in parts])
    if vector.requires_grad or forward_ad.unpack_dual(vector).tangent is not None:
        _refuse_tensor(op, name, "a tensor that requires one", "it detached")
    if torch.compiler.is_compiling() or not vector.is_cpu:
        return vector
    if torch._C._functorch.is_batchedtensor(vector):
        raise RuntimeError(f"warpbox.{op}: under vmap, {name} must be the same for all samples")
    return vector.tolist()
