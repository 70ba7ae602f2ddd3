"""Points and centres that have no edges take no part in any result or gradient."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments, randn
from tests.support import assert_near, second_dim_last

pytestmark = pytest.mark.parametrize("name", ["flex_conv", "flex_conv_transpose"])
LEAVES = ("features", "positions", "theta", "bias", "query")


def clean_and_spoiled(name, points, centres, sizes, poison):
    """The arguments and `grad`, twice: with numbers, and with `poison` wherever no edge leads."""
    transposed = name != "flex_conv"
    clean = conv_arguments(points, centres, transposed, sizes)
    clean["grad"] = randn(sizes[0], sizes[4], points if transposed else centres)
    neighbors = clean["neighbors"]
    neighbors[neighbors % 3 == 1] = -1
    neighbors[..., 1::4] = -1
    at_centres = (neighbors >= 0).any(1, keepdim=True)
    at_points = (neighbors.flatten(1)[..., None] == torch.arange(points)).any(1, keepdim=True)
    sources, targets = (at_centres, at_points) if transposed else (at_points, at_centres)
    linked = {"features": sources, "grad": targets, "positions": at_points, "query": at_centres}
    return clean, clean | {key: clean[key].where(mask, poison) for key, mask in linked.items()}


def derivatives(function, arguments, order=1):
    """The result, and its gradients up to that order."""
    leaves = {key: arguments[key].detach().requires_grad_() for key in LEAVES}
    out = function(**leaves, neighbors=arguments["neighbors"])
    first = torch.autograd.grad(out, [*leaves.values()], arguments["grad"], create_graph=order > 1)
    if order == 1:
        return out, *first
    penalty = sum(gradient.square().sum() for gradient in first)
    return out, *first, *torch.autograd.grad(penalty, [*leaves.values()])


def assert_all_near(actual, expected):
    for result, wanted in zip(actual, expected, strict=True):
        assert_near(result, wanted)


@settings(max_examples=15)
@given(
    seed=st.integers(0, 999),
    counts=st.tuples(st.integers(2, 110), st.integers(2, 110)),
    sizes=st.tuples(*(st.integers(1, most) for most in (2, 4, 3, 20, 20))),
    poison=st.sampled_from([torch.nan, torch.inf]),
    layout=st.sampled_from([second_dim_last, torch.clone]),
)
def test_derivatives_ignore_them(device, name, seed, counts, sizes, poison, layout):
    torch.manual_seed(seed)
    clean, spoiled = clean_and_spoiled(name, *counts, sizes, poison)
    spoiled = {key: layout(value.to(device)) for key, value in spoiled.items()}
    assert_all_near(
        derivatives(getattr(warpbox, name), spoiled, order=2),
        derivatives(getattr(reference, name), clean, order=2),
    )
    assert not spoiled["grad"].eq(0).any()  # Masking must not write to its input.


def test_in_several_chunks(device, name):
    """The moments of each cloud are more than a GPU of 132 multiprocessors takes at once."""
    channels = (512, 2) if name == "flex_conv" else (2, 512)
    clean, spoiled = clean_and_spoiled(name, 9, 1700, (2, 3, 1, *channels), torch.nan)
    spoiled = {key: second_dim_last(value.to(device)) for key, value in spoiled.items()}
    assert_all_near(
        derivatives(getattr(warpbox, name), spoiled), derivatives(getattr(reference, name), clean)
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
def test_layers_keep_finite_gradients(device, name, dtype):
    _, spoiled = clean_and_spoiled(name, 30, 40, (2, 3, 3, 8, 8), torch.nan)
    kind = warpbox.nn.FlexConv if name == "flex_conv" else warpbox.nn.FlexConvTranspose
    layer = kind(8, 8, k=3, device=device)
    geometry = [spoiled[key].to(device) for key in ("positions", "neighbors", "query")]
    layer(spoiled["features"].to(device, dtype), *geometry).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in layer.parameters())


@pytest.mark.machinery
@pytest.mark.parametrize("backward_inside", [False, True])
def test_vmap_over_weights_ignores_them(device, name, backward_inside):
    clean, spoiled = clean_and_spoiled(name, 9, 11, (2, 3, 3, 19, 5), torch.nan)
    thetas = randn(3, *clean["theta"].shape)
    spoiled = {key: value.to(device) for key, value in spoiled.items()}
    neighbors, grad = spoiled.pop("neighbors"), spoiled.pop("grad")

    def convolve(leaves):
        return getattr(warpbox, name)(**leaves, neighbors=neighbors)

    def pull_back(function, leaves, grad):
        out, backward = torch.func.vjp(function, leaves)
        return out, *map(backward(grad)[0].get, LEAVES)

    stacked = {key: torch.stack([value] * 3) for key, value in spoiled.items()}
    stacked["theta"] = thetas.to(device)
    if backward_inside:
        actual = torch.vmap(lambda leaves: pull_back(convolve, leaves, grad))(stacked)
    else:
        actual = pull_back(torch.vmap(convolve), stacked, torch.stack([grad] * 3))
    each = [derivatives(getattr(reference, name), clean | {"theta": theta}) for theta in thetas]
    assert_all_near(actual, map(torch.stack, zip(*each, strict=True)))
