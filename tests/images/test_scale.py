import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.images import reference
from tests.images.strategies import layouts
from tests.support import FLOATS, assert_near, assert_same, dtype_id, torchscript

INTEGERS = tuple(
    getattr(torch, f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("u", "")
)
ACTIVATIONS = ("none", "relu", "relu6", "leaky_relu")


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("bias_after_scale", [True, False])
def test_has_the_bits_of_pytorchs_expression(device, activation, bias_after_scale):
    kinks = torch.tensor([0, -0.5, -1, 2, 2.5, torch.nan, torch.inf, -torch.inf])
    x = torch.cat([kinks, torch.randn(300) * 4]).to(device).requires_grad_()
    options = 2.0, 1.0, bias_after_scale, activation, 0.25
    actual, expected = warpbox.scale(x, *options), reference.scale(x, *options)
    assert_same(actual, expected)
    gradients = [
        torch.autograd.grad(y, x, torch.ones_like(y))[0][~x.isnan()] for y in (actual, expected)
    ]
    assert_same(*gradients)


@pytest.mark.parametrize("source", INTEGERS + FLOATS, ids=dtype_id)
def test_between_all_dtypes(device, source):
    values = torch.randint(100, (1100,))
    for target in INTEGERS + FLOATS:
        result = warpbox.scale(values.to(source).to(device), 0.5, 3, dtype=target)
        expected = values / 2 + 3
        assert result.dtype == target
        assert_same(
            result.cpu().double(),
            (expected if target.is_floating_point else expected.round()).double(),
        )


@pytest.mark.parametrize("target", INTEGERS, ids=dtype_id)
@pytest.mark.parametrize("source", [torch.float32, torch.float64], ids=dtype_id)
def test_integers_round_to_even_and_saturate(device, source, target):
    edges = [
        2.0**bits + step
        for bits in (7, 8, 15, 16, 22, 23, 24, 31, 32, 52, 63, 64)
        for step in (-200, -1, -0.5, 0, 0.5)
    ]
    values = torch.tensor([0.5, 1.5, 2.5, 300, 3e9, 1e30, *edges], dtype=source)
    values = torch.cat([values, -values])
    limits = torch.iinfo(target)
    expected = [min(max(round(value), limits.min), limits.max) for value in values.tolist()]
    strange = torch.tensor([math.nan, math.inf, -math.inf], dtype=source)
    # Twice, so that each value is also in a whole vector, and not only in the tail.
    result = warpbox.scale(torch.cat([values, strange] * 2).to(device), dtype=target)
    assert result.tolist() == [*expected, 0, limits.max, limits.min] * 2


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_id)
def test_narrow_floats_are_rounded_as_torch_rounds(device, dtype):
    """Every number, and every point halfway between two."""
    numbers = torch.arange(-(2**15), 2**15).short().view(dtype).double()
    exact = torch.cat(
        [numbers, (numbers[1:] + numbers[:-1]) / 2, torch.tensor([65520.0, 1e30])]
    ).float()
    for source in (exact, exact.double()):
        assert_same(warpbox.scale(source.to(device), dtype=dtype), exact.to(dtype))


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int8], ids=dtype_id)
def test_every_byte(device, dtype):
    x = (torch.randperm(5000) % 256).to(dtype)
    expected = (x * -1.25 + 100).round().clamp(torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    assert_same(warpbox.scale(x.to(device), -1.25, 100, dtype=dtype), expected.to(dtype))


def test_wide_integers_are_computed_in_float64(device):
    x = torch.tensor([3, 4, 2**30 + 2], dtype=torch.int32, device=device)
    assert_same(warpbox.scale(x[:2], 0.5), torch.tensor([1.5, 2.0]))
    assert warpbox.scale(x, 0.5, dtype=torch.int32).tolist() == [2, 2, 2**29 + 1]


@pytest.mark.parametrize("target", INTEGERS[4:], ids=dtype_id)
@pytest.mark.parametrize(
    ("source", "value", "factor"),
    [
        (torch.int16, 32767, 1001),
        (torch.uint16, 65535, 1001),
        (torch.uint8, 255, 1_000_001),
        (torch.int8, 127, 1_000_001),
        (torch.float16, 2047, 100_001),
        (torch.bfloat16, 255, 1_000_001),
        (torch.float32, 2**24 - 1, 3),
    ],
    ids=str,
)
def test_wide_integer_results_are_exact(device, source, value, factor, target):
    x = torch.full((37,), value).to(source).to(device)
    assert warpbox.scale(x, factor, 2, dtype=target).tolist() == [value * factor + 2] * 37


@pytest.mark.parametrize("target", [torch.int16, torch.int32], ids=dtype_id)
def test_rows_and_planes_of_several_buffers(device, target):
    x = torch.randint(256, (3, 5, 2603), dtype=torch.uint8).to(device)[:, 1:, 3:]
    assert_same(warpbox.scale(x, 3, -7, dtype=target), x.to(target) * 3 - 7)


@pytest.mark.parametrize("number", [np.float32, np.float16, np.int64, np.uint8, np.array])
@pytest.mark.parametrize("name", ["scale", "bias", "negative_slope"])
def test_numpy_numbers(device, name, number):
    x = torch.randn(9, device=device)
    assert_same(
        warpbox.scale(x, activation="leaky_relu", **{name: number(2)}),
        reference.scale(x, activation="leaky_relu", **{name: 2}),
    )


@pytest.mark.machinery
def test_numpy_number_in_a_compiled_graph(device):
    x = torch.randn(9, device=device)
    compiled = torch.compile(warpbox.scale, backend="aot_eager", fullgraph=True)
    for factor in (2, 3):
        assert_same(compiled(x, np.float32(factor)), x * factor)


@given(data=st.data(), dtype=st.sampled_from([torch.uint8, *FLOATS]))
def test_any_shape_and_strides(device, data, dtype):
    shape = data.draw(st.lists(st.sampled_from([1, 2, 3, 19]), max_size=4))
    x = data.draw(layouts(len(shape)))(torch.randint(100, shape, device=device).to(dtype))
    result = warpbox.scale(x, 0.25, -3)
    assert_near(result, x.double() / 4 - 3)
    assert result.stride() == torch.empty_like(x).stride()


def test_work_shared_between_threads():
    x = torch.randn(3, 301, 130)[:, 1:, 5:].requires_grad_()
    result = warpbox.scale(x, 1.5, 0.3, activation="relu")
    assert_same(result, (x * 1.5 + 0.3).relu())
    assert_same(torch.autograd.grad(result.sum(), x)[0], (result > 0) * 1.5)


@pytest.mark.parametrize("activation", ["none", "relu"])
def test_gradient_through_a_cast(device, activation):
    x = torch.rand(9, device=device).half().requires_grad_()
    result = warpbox.scale(x, 2**-10, 1, activation=activation, dtype=torch.float32)
    result.backward(torch.full_like(result, 2**20))  # which float16 could not hold
    assert_same(x.grad, torch.full_like(x, 2**10))
    assert not warpbox.scale(x, dtype=torch.int32).requires_grad


@pytest.mark.parametrize("name", ["scale", "bias", "negative_slope"])
def test_learnable_number_is_refused(name):
    with pytest.raises(RuntimeError, match=f"{name} must be a constant, as it gets no gradient"):
        warpbox.scale(torch.ones(2), **{name: torch.nn.Parameter(torch.tensor(2.0))})


def test_scale_as_a_texture(device):
    """Paddle-Lite's test of its scale kernel."""
    x = torch.rand(4, 11, 107, 107, device=device) * 10 - 5
    image = warpbox.to_image2d(x)
    assert image.shape == (428, 321, 4)
    result = warpbox.from_image2d(warpbox.scale(image, 1.5, 0.3), x.shape)
    assert (result - (x * 1.5 + 0.3)).abs().max() <= 1e-6


def test_texture_layout_can_be_scripted():
    x = torch.rand(2, 5, 3, 2)
    image = torchscript().script(warpbox.to_image2d)(x)
    assert_same(image, warpbox.to_image2d(x))
    assert_same(torchscript().script(warpbox.from_image2d)(image, x.shape), x)


def test_texture_layout():
    x = torch.arange(1, 2 * 5 * 3 * 2 + 1).view(2, 5, 3, 2)
    image = warpbox.to_image2d(x)
    n, c, h, w = torch.meshgrid(*map(torch.arange, x.shape), indexing="ij")
    assert_same(image[n * 3 + h, c // 4 * 2 + w, c % 4], x)
    assert image.count_nonzero() == x.numel()
    assert_same(warpbox.from_image2d(image, x.shape), x)
    with pytest.raises(ValueError, match=r"image must have shape \[6, 2, 4\], but got \[6, 4, 4\]"):
        warpbox.from_image2d(image, [2, 4, 3, 2])
    with pytest.raises(ValueError, match="x must have shape"):
        warpbox.to_image2d(image)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float32], ids=dtype_id)
def test_scale_moves_16_bytes_at_a_time(simulator, dtype):
    x = torch.zeros(4096, dtype=dtype, device="cuda")
    totals = simulator.trace(lambda: warpbox.scale(x, dtype=dtype))
    for traffic in (totals.loads, totals.stores):
        assert (traffic.efficiency, traffic.bytes_per_lane) == (1, 16)
