from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import warpbox
from tests.images import reference
from tests.images.strategies import layouts
from tests.support import FLOATS, assert_near, assert_same, second_dim_last, torchscript

MEAN, STD = [0.5, 0.25, 0.75], [0.25, 0.5, 0.125]


def assert_matches_reference(images, dtype=torch.float32, channels_last=False):
    count, channels = images.shape[:2]
    mean, std = (torch.rand(2, channels) + 0.1).tolist()
    hflip, vflip = torch.rand(2, count, device=images.device) < 0.6
    result = warpbox.flip_normalize(images, mean, std, hflip, vflip, dtype, channels_last)
    assert result.dtype == dtype
    assert result.is_contiguous(
        memory_format=torch.channels_last if channels_last else torch.contiguous_format
    )
    assert_near(result, reference.flip_normalize(images, mean, std, hflip, vflip))


@settings(max_examples=120)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(1, 4), st.integers(1, 40)),
    source=st.sampled_from([torch.uint8, torch.uint8, *FLOATS]),
    target=st.sampled_from(FLOATS),
    store=st.sampled_from([torch.clone, second_dim_last]) | layouts(4),
    channels_last=st.booleans(),
)
def test_any_shape_dtype_and_layout(device, shape, source, target, store, channels_last):
    images = store(torch.randint(256, shape, device=device).to(source))
    assert_matches_reference(images, target, channels_last)


@pytest.mark.parametrize(
    "shape", [(4, 3, 40, 301), (3, 3, 2, 6001), (3, 70, 3, 9), (3, 64, 2, 300)], ids=str
)
@pytest.mark.parametrize("store", [torch.clone, second_dim_last], ids=["planar", "interleaved"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_many_rows_long_rows_and_many_channels(device, shape, store, channels_last):
    images = store(torch.randint(256, shape, dtype=torch.uint8, device=device))
    assert_matches_reference(images, channels_last=channels_last)


def test_no_mask_means_no_flip(device):
    images = torch.tensor([[[[0, 255], [51, 102]]]], dtype=torch.uint8, device=device)
    assert_near(warpbox.flip_normalize(images, [0.2], [0.5]), [[[[-0.4, 1.6], [0, 0.4]]]])


def photographs(device, *shape):
    return torch.randint(256, shape or (2, 3, 6, 7), dtype=torch.uint8).to(device)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


eager_and_compiled = pytest.mark.parametrize(
    "prepare",
    [
        pytest.param(lambda function: function, id="eager"),
        pytest.param(compiled, id="compiled", marks=pytest.mark.machinery),
    ],
)

# From a number for each channel and a device.
STATISTICS = {
    "tuple": lambda values, _: tuple(values),
    "array": lambda values, _: np.array(values),
    "numpy_numbers": lambda values, _: list(np.float32(values)),
    "tensor": lambda values, device: torch.tensor(values, device=device),
    "column": lambda values, device: torch.tensor(values, device=device).view(-1, 1, 1),
    "host_tensor": lambda values, _: torch.tensor(values),
    "tensors": lambda values, device: list(torch.tensor(values, device=device)),
    "one_number": lambda values, _: values[0],
    "one_in_a_list": lambda values, _: values[:1],
    "one_numpy_number": lambda values, _: np.float32(values[0]),
    "one_tensor": lambda values, device: torch.tensor(values[0], device=device),
}


@eager_and_compiled
@pytest.mark.parametrize("form", STATISTICS)
def test_statistics_in_any_form(device, prepare, form):
    images = photographs(device)
    mean, std = (STATISTICS[form](values, device) for values in (MEAN, STD))
    count = 1 if form.startswith("one") else 3
    result = prepare(warpbox.flip_normalize)(images, mean, std, True, channels_last=True)
    assert result.dtype == torch.float32
    assert result.is_contiguous(memory_format=torch.channels_last)
    assert_near(result, reference.flip_normalize(images.flip(-1), MEAN[:count], STD[:count]))


def test_one_mean_for_more_channels_than_a_pass_takes(device):
    images, std = photographs(device, 2, 70, 2, 9), (torch.rand(70) + 0.1).tolist()
    assert_near(
        warpbox.flip_normalize(images, 0.5, std), reference.flip_normalize(images, [0.5], std)
    )


@pytest.mark.parametrize("form", [list, tuple, lambda parameter: parameter])
@pytest.mark.parametrize("name", ["mean", "std"])
def test_learnable_statistics_are_refused(device, name, form):
    learnable = form(torch.nn.Parameter(torch.ones(3, device=device)))
    with pytest.raises(RuntimeError, match=f"{name} must be a constant, as it gets no gradient"):
        warpbox.flip_normalize(photographs(device), **{"mean": MEAN, "std": STD, name: learnable})


@pytest.mark.parametrize(
    ("channels", "dtype", "message"),
    [
        (2, torch.float32, r"each of 3 channels, but got (2 and 1|\[1, 1\])"),
        (3, torch.uint8, "dtype must be float16"),
    ],
)
def test_statistics_on_a_device_are_checked_alike(device, channels, dtype, message):
    for place in (device, "meta"):
        with pytest.raises((RuntimeError, ValueError), match=message):
            warpbox.flip_normalize(
                photographs(place), torch.ones(channels, device=place), 1, dtype=dtype
            )


def test_statistics_with_a_tangent_or_under_vmap_are_refused():
    normalize = partial(warpbox.flip_normalize, photographs("cpu"), std=STD)
    with pytest.raises(RuntimeError, match="mean must be a constant"):
        torch.func.jvp(normalize, (torch.ones(3),), (torch.ones(3),))
    with pytest.raises(RuntimeError, match="mean must be the same for all samples"):
        torch.vmap(normalize)(torch.ones(2, 3))


@pytest.mark.parametrize(
    "levels", [[123.7, 116.3, 103.5], 127.5, torch.tensor([58.4] * 3)], ids=str
)
@pytest.mark.parametrize("name", ["mean", "std"])
def test_statistics_in_levels_are_refused_for_uint8_alone(device, name, levels):
    images, options = photographs(device), {"mean": MEAN, "std": STD, name: levels}
    with pytest.raises(ValueError, match=f"{name} must suit .* Divide mean and std by 255"):
        warpbox.flip_normalize(images, **options)
    lists = {key: torch.as_tensor(value).flatten().tolist() for key, value in options.items()}
    assert_near(
        warpbox.flip_normalize(images.float(), **options),
        reference.flip_normalize(images.float(), **lists),
    )


@pytest.mark.machinery
@pytest.mark.parametrize(
    ("std", "message"), [(58.4, "divide mean and std by 255"), (0.0, "hold a 0")]
)
def test_compiled_graph_checks_statistics_in_tensors(std, message):
    with pytest.raises(RuntimeError, match=message):
        compiled(warpbox.flip_normalize)(photographs("cpu"), 0.5, torch.tensor([std]))


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("vflip", [False, True])
@pytest.mark.parametrize("shape", [(2, 3, 6, 7), (3, 6, 7)], ids=["batch", "one_image"])
@pytest.mark.parametrize("channels_last", [False, True])
def test_one_flag_for_all_samples(device, hflip, vflip, shape, channels_last):
    images, grad = torch.rand(2, *shape, device=device)
    images.requires_grad_()
    dims = [-1] * hflip + [-2] * vflip
    expected = reference.flip_normalize(images.flip(dims), MEAN, STD)
    (expected_grad,) = torch.autograd.grad(expected, images, grad.double())
    for flags in (
        (hflip, vflip),
        np.array([hflip, vflip]),
        torch.tensor([hflip, vflip], device=device),
    ):
        result = warpbox.flip_normalize(images, MEAN, STD, *flags, channels_last=channels_last)
        assert (result.movedim(-3, -1) if channels_last else result).is_contiguous()
        assert_near(result, expected)
        assert_near(torch.autograd.grad(result, images, grad)[0], expected_grad)


@pytest.mark.machinery
@pytest.mark.parametrize("shape", [(4, 2, 3, 6, 7), (4, 3, 6, 7)], ids=["batches", "images"])
def test_vmap_over_one_flag_for_each_call(device, shape):
    images, flags = photographs(device, *shape), torch.tensor([True, False] * 2, device=device)
    mapped = torch.vmap(lambda each, flag: warpbox.flip_normalize(each, MEAN, STD, flag, True))
    assert_near(
        mapped(images, flags), reference.flip_normalize(images.flip(-2), MEAN, STD, hflip=flags)
    )


def test_script_takes_flags_and_one_image(device):
    image = photographs(device, 3, 6, 7)
    assert_same(
        torchscript().script(warpbox.flip_normalize)(image, (0,), STD, True, False),
        warpbox.flip_normalize(image.flip(-1), 0, STD),
    )


@pytest.mark.parametrize("shape", [(2, 8, 9, 3), (8, 9, 3)], ids=str)
@pytest.mark.parametrize("mean", [0.5, MEAN], ids=str)
def test_channels_in_the_last_dimension_are_named(device, shape, mean):
    with pytest.raises(ValueError, match=r"looks like \[\.\.\., H, W, C\]\. Pass images\.movedim"):
        warpbox.flip_normalize(photographs(device, *shape), mean, mean)


@pytest.mark.parametrize("channels", [3, 5])
@pytest.mark.parametrize("store", [torch.clone, second_dim_last], ids=["planar", "interleaved"])
def test_wide_results_of_several_pieces_and_turns(device, channels, store):
    """A CUDA block writes more chunks than it has threads, and the CPU takes several steps."""
    assert_matches_reference(store(photographs(device, 2, channels, 30, 530)), torch.float64)


@pytest.mark.parametrize("channels_last", [False, True])
def test_interleaved_uint8_moves_16_bytes_at_a_time(simulator, channels_last):
    images = torch.zeros(1, 32, 224, 3, dtype=torch.uint8, device="cuda").movedim(3, 1)
    totals = simulator.trace(
        lambda: warpbox.flip_normalize(images, [0] * 3, [1] * 3, channels_last=channels_last)
    )
    for traffic in (totals.loads, totals.stores):
        assert traffic.efficiency > 0.94
        assert traffic.bytes_per_lane > 14


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
@pytest.mark.parametrize("channels_last", [False, True])
def test_decoded_pixels_at_every_alignment(device, channels, dtype, channels_last):
    """Rows of an odd width begin at every place in a 16-byte chunk, and fill several blocks."""
    images = torch.randint(256, (2, 150, 37, channels), dtype=torch.uint8).movedim(3, 1)
    mean, std = torch.linspace(0.3, 0.6, channels), torch.linspace(0.2, 0.3, channels)
    flips = torch.tensor([True, False])
    expected = torch.stack([images[0].flip(-1), images[1]]).double() / 255
    expected = (expected - mean[:, None, None]) / std[:, None, None]
    options = {"hflip": flips.to(device), "dtype": dtype, "channels_last": channels_last}
    assert_near(warpbox.flip_normalize(images.to(device), mean, std, **options), expected)
