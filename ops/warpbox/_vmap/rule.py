from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

ops = torch.ops.warpbox
Rule = Callable[..., Any]


def rule(name: str, as_given: Sequence[str] = ()) -> Callable[[Rule], Rule]:
    """Registers a rule that gets every argument, with the mapped dimension first in each tensor.

    A tensor that is not mapped is expanded to have that dimension, unless `as_given` names it.
    """
    parameters = getattr(ops, name).default._schema.arguments

    def register(function: Rule) -> Rule:
        def batched(info: Any, dims: Sequence[Any], *given: Any) -> tuple[Any, Any]:
            arguments = [*given, *(rest.default_value for rest in parameters[len(given) :])]
            for place, (value, dim) in enumerate(zip(given, dims, strict=True)):
                if isinstance(value, Tensor) and dim is not None:
                    arguments[place] = value.movedim(dim, 0)
                elif isinstance(value, Tensor) and parameters[place].name not in as_given:
                    arguments[place] = value.expand(info.batch_size, *value.shape)
            result = function(*arguments)
            if isinstance(result, Tensor):
                return result, 0
            return tuple(result), tuple(None if part is None else 0 for part in result)

        torch.library.register_vmap(f"warpbox::{name}", batched)
        return function

    return register


def folded(operator: Rule, *arguments: Any) -> Any:
    """Calls an operator with the mapped dimension merged into each tensor's own first one."""
    sizes = arguments[0].shape[:2]
    result = operator(*(a.flatten(0, 1) if isinstance(a, Tensor) else a for a in arguments))
    if isinstance(result, Tensor):
        return result.unflatten(0, sizes)
    return [part.unflatten(0, sizes) for part in result]
