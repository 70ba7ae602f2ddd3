"""vmap where each sample has its own weights, or its own gradient of them."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments, randn
from tests.support import assert_near

pytestmark = [
    pytest.mark.machinery,
    pytest.mark.parametrize("name", ["flex_conv", "flex_conv_transpose"]),
]


@pytest.mark.parametrize("autocast", [False, True])
def test_float16_moments_may_exceed_float16(device, name, autocast):
    """Two points 1,024 apart name each other. A moment is ±102,400, which TF32 holds exactly."""
    features = torch.full((1, 1, 2), 100.0, device=device)
    features = features if autocast else features.half()
    positions = torch.tensor([[[0.0, 1024]]], device=device)
    neighbors = torch.tensor([[[1, 0]]], device=device)
    thetas, bias = torch.full((3, 1, 1, 1), 1 / 1024, device=device), positions.new_zeros(1, 1)
    first = torch.tensor([1.0, 0], device=device)
    sign = 1 if name == "flex_conv" else -1

    def first_output(theta):
        out = getattr(warpbox, name)(features, positions, neighbors, theta, bias)
        return (out * first).sum(), out

    with torch.autocast(device.type, torch.float16, enabled=autocast):
        gradients, out = torch.vmap(torch.func.grad(first_output, has_aux=True))(thetas)
        _, without_grad = torch.vmap(first_output)(thetas)
    for result in (out, without_grad):
        assert result.dtype == torch.float16
        assert result.flatten(1).tolist() == [[100 * sign, -100 * sign]] * 3
    assert gradients.flatten().tolist() == [102_400 * sign] * 3


def mapped_values_and_gradients(function, arguments, thetas):
    def total(theta):
        out = function(**arguments | {"theta": theta})
        return out.square().sum(), out

    return torch.vmap(torch.func.grad(total, has_aux=True))(thetas)


@pytest.mark.parametrize("channels", [0, 1, 40])
def test_any_number_of_channels(device, name, channels):
    arguments = conv_arguments(7, 9, name != "flex_conv", (2, 2, 3, channels, 4))
    thetas = randn(3, 2, channels, 4).requires_grad_()
    on_device = {key: value.to(device) for key, value in arguments.items()}
    gradients, out = mapped_values_and_gradients(
        getattr(warpbox, name), on_device, thetas.to(device)
    )
    expected = torch.stack([getattr(reference, name)(**arguments | {"theta": t}) for t in thetas])
    assert_near(out, expected)
    assert_near(gradients, torch.autograd.grad(expected.square().sum(), thetas)[0])


def test_no_samples(device, name):
    arguments = {key: value.to(device) for key, value in conv_arguments(7).items()}
    thetas = arguments["theta"][None][:0]
    gradients, out = mapped_values_and_gradients(getattr(warpbox, name), arguments, thetas)
    assert (gradients.shape, out.shape) == (thetas.shape, (0, 2, 6, 7))


def test_one_compiled_graph(device, name):
    arguments = {key: value.to(device) for key, value in conv_arguments(7).items()}
    inputs = getattr(warpbox, name), arguments, randn(3, *arguments["theta"].shape).to(device)
    compiled = torch.compile(mapped_values_and_gradients, backend="aot_eager", fullgraph=True)
    for actual, expected in zip(
        compiled(*inputs), mapped_values_and_gradients(*inputs), strict=True
    ):
        assert_near(actual, expected)


class CountsProducts(TorchDispatchMode):
    """The multiplications by weights in all convolutions."""

    count = 0

    def __torch_dispatch__(self, operator, types, args, kwargs=None):
        result = operator(*args, **kwargs or {})
        if operator.name().startswith("warpbox::flex_conv"):
            self.count += result.numel() * args[0].shape[1]
        return result


def test_work_is_linear_in_the_input_channels(name):
    def products(channels):
        arguments = conv_arguments(5, sizes=(1, 3, 2, channels, 2))
        with CountsProducts() as counter:
            mapped_values_and_gradients(getattr(warpbox, name), arguments, randn(2, 3, channels, 2))
        return counter.count

    assert 0 < products(256) <= 4 * products(64)
