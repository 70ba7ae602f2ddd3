"""What a benchmark row is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Any]


@dataclass(frozen=True)
class Contest:
    """Calls that do the same work."""

    ours: Call
    peers: dict[str, Call]
    # For memory-bound work, a copy of as many bytes as it reads and writes. For other work, a call
    # that it cannot expect to beat.
    limit: Call | None = None
    # How far results may differ, as a share of the largest one; for indices, the share that may.
    tolerance: float = 1e-4
    # Makes results comparable, where a peer returns them in another form.
    comparable: Callable[[Any], Any] = lambda result: result


@dataclass(frozen=True)
class Case:
    name: str
    prepare: Callable[[torch.device], Contest]
    # On the CPU: the least speed-up over the fastest peer, and the most time as a multiple of the
    # limit's.
    least_speedup: float | None = None
    most_over_limit: float | None = None
    limit_name: str = "copies"  # what that multiple counts
    # So small that on a GPU the host's time counts, not the device's.
    small: bool = False


def copy_of(bytes_moved: int, device: torch.device) -> Call:
    return torch.ones(bytes_moved // 2, dtype=torch.uint8, device=device).clone


def with_backward(function: Callable[..., Tensor], *inputs: Any) -> Call:
    """A call of `function`, and of its backward if any input requires a gradient."""
    leaves = [value for value in inputs if isinstance(value, Tensor) and value.requires_grad]
    if not leaves:
        return lambda: function(*inputs)
    grad: list[Tensor] = []

    def step() -> tuple[Tensor, ...]:
        output = function(*inputs)
        if not grad:  # Stored as the output is, like the gradient from a following layer.
            steps = torch.arange(output.numel(), device=output.device) % 7 + 1
            grad.append(torch.empty_like(output).copy_(steps.view(output.shape)))
        return output, *torch.autograd.grad(output, leaves, grad)

    return step


def eager_and_compiled(name: str, function: Callable[..., Any], *inputs: Any) -> dict[str, Call]:
    compiled = torch.compile(function, dynamic=False)
    return {name: with_backward(function, *inputs), "compiled": with_backward(compiled, *inputs)}
