"""What the contract suite needs to know of an operator."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch.utils._pytree import tree_leaves, tree_map

import warpbox


@dataclass(frozen=True)
class Bad:
    """Bad input: what to change in good arguments, and the message after the operator's name."""

    change: Callable[[dict], dict]
    message: str


@dataclass(frozen=True)
class Row:
    name: str
    variant: str
    # From a size to keyword arguments, tensors first. Floating-point ones are float64.
    arguments: Callable[[int], dict]
    # Plain PyTorch, given the same arguments.
    reference: Callable
    differentiable: tuple[str, ...] = ()
    twice_differentiable: bool = False
    # The dtype of the floating-point results, from that of the inputs, and under autocast.
    result_dtype: Callable[[torch.dtype], torch.dtype] = lambda dtype: dtype
    follows_autocast: bool = False
    # Whether the result's size depends on the input's values, as that of torch.nonzero does.
    sized_by_data: bool = False
    # Takes several CUDA blocks and a ragged last one.
    large: int = 300
    bad: tuple[Bad, ...] = field(default=())

    def __str__(self):
        return f"{self.name}.{self.variant}"

    @property
    def function(self):
        return getattr(warpbox, self.name)

    @property
    def operator(self):
        return getattr(torch.ops.warpbox, self.name)

    @property
    def tensor_names(self):
        return list(split(self.arguments(1))[0])

    @property
    def floating_names(self):
        tensors = split(self.arguments(1))[0]
        return [name for name in tensors if tree_leaves(tensors[name])[0].is_floating_point()]

    def make(self, size, device="cpu", dtype=torch.float32):
        return self.prepared(
            self.arguments(size), lambda t: t.to(device, dtype if t.is_floating_point() else None)
        )

    def prepared(self, arguments, convert):
        """Converts each tensor, and makes leaves of those that have a gradient."""
        converted = tree_map(lambda tensor: convert(tensor.detach()), split(arguments)[0])
        for name, value in converted.items():
            for tensor in tree_leaves(value):
                tensor.requires_grad_(name in self.differentiable)
        return arguments | converted

    def leaves(self, arguments):
        return [arguments[name] for name in self.differentiable]

    def of_leaves(self, arguments, function=None):
        """The first output as a function of the differentiable arguments alone."""
        return lambda *leaves: outputs_of(
            (function or self.function)(
                **arguments | dict(zip(self.differentiable, leaves, strict=True))
            )
        )[0]

    def evaluate(self, arguments, function=None, grad_layout=None):
        """The outputs, and then the gradients for a fixed gradient of the first."""
        outputs = outputs_of((function or self.function)(**arguments))
        if not self.differentiable:
            return outputs
        # Multiples of 1/8, which every dtype holds exactly.
        steps = torch.arange(outputs[0].numel(), device=outputs[0].device) * 7 % 19 - 6
        grad = (steps / 8).to(outputs[0].dtype).view(outputs[0].shape)
        grad = grad_layout(grad) if grad_layout else grad
        return outputs + torch.autograd.grad(outputs[0], self.leaves(arguments), grad)

    def expected(self, arguments):
        """`evaluate` with the reference, in float64."""
        exact = self.prepared(
            arguments, lambda t: (t.double() if t.is_floating_point() else t).cpu()
        )
        return self.evaluate(exact, self.reference)


def outputs_of(result):
    return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def holds_tensors(value):
    return any(isinstance(leaf, torch.Tensor) for leaf in tree_leaves(value))


def copy_tensors(target, source):
    """Overwrites the tensors of one set of arguments with those of another."""
    tree_map(
        lambda to, tensor: to.detach().copy_(tensor.detach()), split(target)[0], split(source)[0]
    )


def split(arguments):
    """The tensors and lists of tensors, and the other arguments."""
    tensors = {name: value for name, value in arguments.items() if holds_tensors(value)}
    return tensors, {name: value for name, value in arguments.items() if name not in tensors}
