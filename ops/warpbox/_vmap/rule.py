import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

ops = torch.ops.warpbox
Rule = Callable[..., Any]


def rule(
    name: str, as_given: Sequence[str] = (), broadcasts: bool = False
) -> Callable[[Rule], Rule]:
    """Registers a rule that gets every argument by name, each tensor with the mapped dim first.

    A tensor that is not mapped is expanded to have that dimension, unless `as_given` names it.
    If the operator `broadcasts`, it has size 1 there, so that its gradient is stored only once.
    A rule that cannot take the operator's arguments fails here, at import.
    """
    parameters = getattr(ops, name).default._schema.arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}

    def mapped_first(key: str, value: Any, dim: Any, size: int) -> Any:
        if isinstance(value, list):
            return [mapped_first(key, *pair, size) for pair in zip(value, dim, strict=True)]
        if isinstance(value, Tensor) and dim is not None:
            return value.movedim(dim, 0)
        if isinstance(value, Tensor) and key not in as_given:
            return value.expand(1 if broadcasts else size, *value.shape)
        return value

    def register(function: Rule) -> Rule:
        inspect.signature(function).bind(**defaults)

        def batched(info: Any, dims: Sequence[Any], *given: Any) -> tuple[Any, Any]:
            arguments = dict(defaults)
            for key, value, dim in zip(defaults, given, dims, strict=False):
                arguments[key] = mapped_first(key, value, dim, info.batch_size)
            result = function(**arguments)
            if isinstance(result, Tensor):
                return result, 0
            return tuple(result), tuple(None if part is None else 0 for part in result)

        torch.library.register_vmap(f"warpbox::{name}", batched)
        return function

    return register


def folded(operator: Rule, **arguments: Any) -> Any:
    """Calls an operator with the mapped dimension merged into each tensor's own first one."""
    tensors = {key: value for key, value in arguments.items() if isinstance(value, Tensor)}
    sizes = next(iter(tensors.values())).shape[:2]
    result = operator(**arguments | {key: value.flatten(0, 1) for key, value in tensors.items()})
    if isinstance(result, Tensor):
        return result.unflatten(0, sizes)
    return [part.unflatten(0, sizes) for part in result]


def with_rank(tensor: Tensor, rank: int) -> Tensor:
    """Inserts dimensions after the mapped one, which broadcasting would otherwise misplace."""
    return tensor[(slice(None), *[None] * (rank - tensor.dim()))]


def same_leading(**given: tuple[Tensor | None, int]) -> dict[str, Tensor]:
    """Gives tensors equally many leading dimensions. Each comes with the number of its own."""
    tensors = {name: (tensor, own) for name, (tensor, own) in given.items() if tensor is not None}
    for name, (tensor, own) in tensors.items():
        if tensor.dim() <= own:  # An operator would take the mapped dimension for one of those.
            raise RuntimeError(f"warpbox: under vmap, {name} must keep {own} dimensions")
    leading = max(tensor.dim() - own for tensor, own in tensors.values())
    return {name: with_rank(tensor, leading + own) for name, (tensor, own) in tensors.items()}
