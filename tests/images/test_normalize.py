import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import warpbox
from tests.images import reference
from tests.images.strategies import layouts
from tests.support import FLOATS, assert_near, second_dim_last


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


@pytest.mark.parametrize("channels_last", [False, True])
def test_interleaved_uint8_moves_16_bytes_at_a_time(simulator, channels_last):
    images = torch.zeros(1, 32, 224, 3, dtype=torch.uint8, device="cuda").movedim(3, 1)
    totals = simulator.trace(
        lambda: warpbox.flip_normalize(images, [0] * 3, [1] * 3, channels_last=channels_last)
    )
    for traffic in (totals.loads, totals.stores):
        assert traffic.efficiency > 0.94
        assert traffic.bytes_per_lane > 14
