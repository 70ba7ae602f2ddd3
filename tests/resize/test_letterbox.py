"""Where images land, how boxes follow them, and the ways in which people call it."""

from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import forward_ad
from torch.utils.data import DataLoader

import warpbox
from tests.resize import reference
from tests.support import assert_near, assert_same, torchscript

sizes = st.tuples(st.integers(1, 50), st.integers(1, 50))


def some_images(device="cpu"):
    shapes = [(3, 9, 20), (3, 31, 8)]
    return [torch.randint(256, shape, dtype=torch.uint8).to(device) for shape in shapes]


@given(shape=sizes, size=sizes, flags=st.tuples(*[st.booleans()] * 4))
def test_equals_the_reference(device, shape, size, flags):
    arguments = [torch.rand(2, *shape).to(device)], size, [0.0], [1.0], *flags
    for actual, expected in zip(
        warpbox.letterbox(*arguments), reference.letterbox(*arguments), strict=True
    ):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    ("height", "rows"), [(5, [3, 4]), (7, [2, 3, 4, 5]), (6, [2, 3, 4]), (1, [3])]
)
def test_sides_round_half_to_even_and_the_spare_row_is_below(height, rows):
    batch, _ = warpbox.letterbox([torch.ones(1, height, 16)], 8, 0, 1)
    assert batch[0, 0, :, 0].nonzero().flatten().tolist() == rows


@pytest.mark.parametrize("hflip", [False, True])
@pytest.mark.parametrize("vflip", [False, True])
def test_a_box_follows_its_pixels_and_comes_back(device, hflip, vflip):
    image = torch.zeros(1, 20, 40, device=device)
    image[:, 2:10, 4:12] = 1
    box = torch.tensor([[[4, 2, 12, 10]]], device=device)
    batch, maps = warpbox.letterbox([image], (30, 20), 0, 1, hflip=hflip, vflip=vflip)
    lit = (batch[0, 0].cpu() > 0.5).nonzero().flip(1)
    moved = warpbox.map_boxes(box, maps)
    assert moved.flatten().tolist() == [*lit.amin(0).tolist(), *(lit.amax(0) + 1).tolist()]
    assert_same(warpbox.map_boxes(moved, maps, inverse=True), box.float())


def test_map_boxes_takes_one_image_or_no_boxes_and_has_a_gradient():
    maps = torch.tensor([-2.0, 3, 10, 1], dtype=torch.float64)
    boxes = torch.tensor([[1.0, 1, 2, 2]], dtype=torch.float64, requires_grad=True)
    assert warpbox.map_boxes(boxes, maps).tolist() == [[6, 4, 8, 7]]
    assert warpbox.map_boxes(torch.zeros(1, 0, 4), maps[None]).shape == (1, 0, 4)
    assert torch.autograd.gradcheck(warpbox.map_boxes, (boxes, maps))
    with pytest.raises(ValueError, match=r"must have shapes \[\.\.\., T, 4\] and"):
        warpbox.map_boxes(boxes, maps[None])


def test_arguments_in_other_forms(device):
    images, crops = some_images(device), [(0, 1, 5, 6), (2, 3, 4, 9)]
    call = partial(warpbox.resize_normalize, images=images, size=[6, 6], mean=[0.5] * 3, std=[0.25])
    call = partial(call, crops=[*crops[0], *crops[1]], hflip=torch.tensor([True, False]).to(device))
    for change in [
        {"images": tuple(images), "size": 6, "crops": crops, "hflip": [True, False]},
        {
            "size": np.int64(6),
            "crops": np.array(crops),
            "mean": np.full(3, 0.5),
            "fill": np.uint8(0),
        },
        {"size": torch.Size([6, 6]), "crops": torch.tensor(crops), "std": 0.25},
        {"mean": torch.full((3, 1, 1), 0.5, device=device), "vflip": np.False_},
    ]:
        assert_near(call(**change), call())


def test_arrays_get_a_clear_error():
    with pytest.raises(TypeError, match=r"images\[0\] must be a tensor, but got a NumPy array"):
        warpbox.letterbox([np.zeros((3, 4, 4))], 4, 0, 1)
    with pytest.raises(TypeError, match=r"images\[1\] must be a tensor, but got NoneType"):
        warpbox.letterbox([torch.zeros(3, 4, 4), None], 4, 0, 1)


@pytest.mark.parametrize("function", [warpbox.resize_normalize, warpbox.letterbox])
def test_asking_for_a_gradient_raises(function):
    image = torch.rand(1, 4, 4)
    refused = pytest.raises(NotImplementedError, match="images must not require a gradient")
    with refused:
        torch.func.grad(lambda x: function([x], 2, 0, 1)[0].sum())(image)
    with forward_ad.dual_level(), refused:
        function([forward_ad.make_dual(image, image)], 2, 0, 1)
    expected = function([image], 2, 0, 1)
    with torch.no_grad():
        assert_same(function([image.requires_grad_()], 2, 0, 1), expected)


@pytest.mark.machinery
def test_map_boxes_in_torchscript():
    boxes, maps = torch.rand(2, 3, 4), torch.randn(2, 4)
    scripted = torchscript().script(warpbox.map_boxes)
    assert_same(scripted(boxes, maps, True), warpbox.map_boxes(boxes, maps, True))


@pytest.mark.machinery
@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_as_a_dataloaders_collate_step(start):
    images = some_images() * 2
    collate = partial(warpbox.letterbox, size=200, mean=0.5, std=0.25)
    expected = collate(images[:2])  # The parent's threads have run before the fork.
    loader = DataLoader(
        images, 2, num_workers=1, collate_fn=collate, multiprocessing_context=start, timeout=300
    )
    assert_same(list(loader), [expected] * 2)
