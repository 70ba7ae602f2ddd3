import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import warpbox
from tests.images import reference
from tests.images.strategies import layouts
from tests.support import assert_same, dtype_id, misaligned, second_dim_last

both_flips = pytest.mark.parametrize("name", ["hflip", "vflip"])
INTEGERS = (torch.uint8, torch.int16, torch.int32, torch.int64)


@settings(max_examples=150)
@given(data=st.data(), name=st.sampled_from(["hflip", "vflip"]), dtype=st.sampled_from(INTEGERS))
def test_any_shape_and_strides(device, data, name, dtype):
    shape = [
        *data.draw(st.lists(st.integers(1, 5), min_size=1, max_size=4)),
        data.draw(st.integers(1, 70)),
    ]
    images = data.draw(layouts(len(shape)))(torch.randint(200, shape, dtype=dtype, device=device))
    where = (
        torch.rand(shape[0], device=device) < 0.5
        if len(shape) > 2 and data.draw(st.booleans())
        else None
    )
    flipped = getattr(warpbox, name)(images, where)
    assert_same(flipped, getattr(reference, name)(images, where))
    assert flipped.stride() == torch.empty_like(images).stride()


@both_flips
@pytest.mark.parametrize("dtype", INTEGERS, ids=dtype_id)
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5, 31])
def test_interleaved_pixels_at_awkward_widths(device, name, dtype, channels):
    for width in (2, 7, 21, 22, 64, 65, 129):
        images = misaligned(
            torch.randint(200, (2, 9, width, channels), dtype=dtype, device=device)
        ).movedim(3, 1)
        assert_same(getattr(warpbox, name)(images), getattr(reference, name)(images))


@both_flips
@pytest.mark.parametrize("shape", [(3, 3, 130, 211), (1, 3, 2, 12_001), (1, 1, 70_000, 2)], ids=str)
def test_many_and_long_rows(device, name, shape):
    planar = torch.randint(256, shape, dtype=torch.uint8, device=device)
    for images in (planar, second_dim_last(planar)):
        assert_same(getattr(warpbox, name)(images), getattr(reference, name)(images))


@pytest.mark.parametrize(
    "dtype",
    [
        torch.bool,
        torch.uint16,
        torch.uint32,
        torch.uint64,
        torch.float8_e4m3fn,
        torch.complex64,
        torch.complex128,
    ],
    ids=dtype_id,
)
def test_every_dtype(device, dtype):
    values = torch.tensor([[0, 1, 2], [3, 0, 5]])
    images = values.to(dtype).to(device)
    assert warpbox.hflip(images).tolist() == values.flip(1).to(dtype).tolist()
    assert warpbox.vflip(images).tolist() == values.flip(0).to(dtype).tolist()


def test_conjugate_views_are_resolved(device):
    images = torch.randn(3, 4, dtype=torch.complex64, device=device).conj()
    assert_same(warpbox.hflip(images), images.flip(1))


def test_where_chooses_samples(device):
    images = torch.tensor([[[1, 2]], [[1, 2]]], device=device)
    assert warpbox.hflip(images, torch.tensor([True, False], device=device)).tolist() == [
        [[2, 1]],
        [[1, 2]],
    ]


def test_broadcast_images(device):
    images = torch.randn(1, 6, 40, device=device).expand(3, 6, 40)
    assert_same(warpbox.hflip(images), images.flip(2))
    assert_same(
        warpbox.vflip(images[:, :, :1].expand(3, 6, 40)), images[:, :, :1].flip(1).expand(3, 6, 40)
    )


@both_flips
def test_very_tall_image(device, name):
    images = torch.arange(600_000, device=device).byte()[:, None]
    assert_same(getattr(warpbox, name)(images), getattr(reference, name)(images))


@both_flips
def test_rows_a_gibibyte_apart(device, name):
    images = torch.empty_strided((3, 50), (2**30, 1), dtype=torch.uint8, device=device)
    images.copy_(torch.arange(150).view(3, 50))
    assert_same(getattr(warpbox, name)(images), getattr(reference, name)(images))


@both_flips
@pytest.mark.parametrize(("width", "channels"), [(512, 1), (512, 3), (501, 3), (1021, 1)])
def test_uint8_moves_16_bytes_at_a_time(simulator, name, width, channels):
    images = torch.zeros(1, 16, width, channels, dtype=torch.uint8, device="cuda").movedim(3, 1)
    totals = simulator.trace(lambda: getattr(warpbox, name)(images))
    if width % 16 == 0:
        assert totals.loads.efficiency > 0.94
        assert totals.stores.efficiency > 0.94
        assert totals.stores.bytes_per_lane > 15
    # Unaligned rows share a sector with the next, and write their two ends byte by byte.
    assert 32 * totals.loads.sectors < 1.1 * images.numel()
    assert 32 * totals.stores.sectors < 1.1 * images.numel() + 16 * 30 * 32 * (width % 16 > 0)
    assert totals.loads.bytes_per_lane > 12
