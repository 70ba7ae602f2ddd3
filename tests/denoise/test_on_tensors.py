"""The operators give what the functions on mats give, which test_on_mats.py checks in depth."""

import pytest
import torch

import warpbox
from tests.denoise.rows import BORDERS, means
from tests.denoise.test_on_mats import picture
from tests.support import assert_near, assert_same
from warpbox import gpumat


def as_tensor(image, device):
    return torch.from_numpy(image).to(device).movedim(-1, 0)


@pytest.mark.parametrize("border", BORDERS)
def test_each_border_by_name(device, border):
    images = as_tensor(picture(5, 6, 1), device)[None]
    options = 30.0, 5, 3, border, False
    assert_near(warpbox.non_local_means(images, *options), means(images.cpu(), *options))


def test_each_image_of_a_batch_has_tiles_of_its_own(device):
    images = torch.randint(100, 140, (3, 1, 100, 330), dtype=torch.uint8)
    options = 15.0, 3, 3, "reflect", False
    assert_near(warpbox.non_local_means(images.to(device), *options), means(images, *options))


def test_color_in_either_channel_order(device):
    bgr = picture(9, 23, 3)
    mat = gpumat.fastNlMeansDenoisingColored(gpumat.GpuMat(bgr, device=device), 12, 7, None, 5, 3)
    image, expected = as_tensor(bgr, device), as_tensor(mat.download(), device)
    assert_same(warpbox.non_local_means_color(image, 12, 7, 5, 3, bgr=True), expected)
    assert_same(warpbox.non_local_means_color(image.flip(0), 12, 7, 5, 3), expected.flip(0))


def test_a_batch_takes_no_more_launches_than_an_image(simulator):
    images = torch.zeros(5, 3, 4, 4, dtype=torch.uint8, device="cuda")
    assert len(simulator.log(lambda: warpbox.non_local_means(images, 5, 3, 3)).operations) == 2
