import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.denoise import reference
from tests.denoise.reference import near_a_tie
from tests.gpumat.support import assert_holds, inset, noise
from tests.simulator import TINY_GPU
from tests.support import ROUNDING
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")


def picture(rows, cols, channels, sigma=10):
    """Waves and an edge, with noise."""
    y, x, c = np.ogrid[:rows, :cols, :channels]
    clean = 110 + 50 * np.sin(x / 9 + c) * np.cos(y / 7) + 40 * (x > cols // 2)
    return (
        (clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).clip(0, 255).astype("u1")
    )


def error(mat, expected):
    return np.abs(mat.download().reshape(expected.shape).astype(float) - expected)


@pytest.mark.parametrize("channels", [1, 2, 3])
def test_default_windows_follow_the_formula(channels):
    image = picture(9, 23, channels)
    result = gpumat.fastNlMeansDenoising(inset(image), 12)
    assert error(result, reference.non_local_means(image, 12)).max() < ROUNDING


@settings(max_examples=25)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 40), st.integers(1, 3)),
    h=st.sampled_from([1e-30, 3, 15, 200, 1e30]),
    search=st.integers(1, 7),
    block=st.integers(1, 9),
    border=st.integers(0, 4),
)
def test_any_size_window_and_border(shape, h, search, block, border):
    image = picture(*shape)
    result = gpumat.nonLocalMeans(inset(image), h, None, search, block, border)
    expected = reference.non_local_means(image, h, search, block, border, by_distance=True)
    assert error(result, expected).max() < ROUNDING


@pytest.mark.parametrize("border", range(5))
def test_a_halo_larger_than_the_image(border):
    image = picture(2, 3, 1)
    result = gpumat.nonLocalMeans(GpuMat(image), 60, None, 9, 5, border)
    assert error(result, reference.non_local_means(image, 60, 9, 5, border, True)).max() < ROUNDING


@pytest.mark.parametrize(("rows", "cols", "search"), [(100, 330, 3), (3, 700, 5), (99, 2, 5)])
def test_no_seams_between_tiles(rows, cols, search):
    image = picture(rows, cols, 1)
    result = gpumat.fastNlMeansDenoising(GpuMat(image), 15, None, search, 3)
    assert error(result, reference.non_local_means(image, 15, search, 3)).max() < ROUNDING


def test_strips_that_grow_to_fill_waves_leave_no_seams(simulator):
    image = picture(75, 600, 1)  # Fifteen strips of the least height, where a wave has two.
    result = gpumat.fastNlMeansDenoising(GpuMat(image, device=TINY_GPU), 15, None, 3, 3)
    assert error(result, reference.non_local_means(image, 15, 3, 3)).max() < ROUNDING


def test_the_largest_block_and_differences_do_not_overflow():
    stripes = np.zeros((3, 330, 3), "u1")
    stripes[:, ::2] = 255
    result = gpumat.fastNlMeansDenoising(GpuMat(stripes), 200, None, 3, 63)
    assert error(result, reference.non_local_means(stripes, 200, 3, 63)).max() < ROUNDING


@pytest.mark.parametrize("image", [picture(17, 37, 3), noise(17, 37, 3), noise(9, 20, 3) // 12])
def test_colored_denoises_lightness_and_colour_apart(image):
    # Lab is rounded twice, and a tie that float32 breaks the other way is worth several levels.
    image = np.where(near_a_tie(reference.lab_from_bgr(image))[..., None], np.uint8(0), image)
    lab = reference.lab_from_bgr(image).round()
    parts = (lab[..., :1], 12), (lab[..., 1:], 7)
    clean = np.dstack([reference.non_local_means(part, h, 5, 3) for part, h in parts])
    result = gpumat.fastNlMeansDenoisingColored(inset(image), 12, 7, None, 5, 3)
    assert error(result, reference.bgr_from_lab(clean.round()))[~near_a_tie(clean)].max() < ROUNDING


def test_near_opencvs_cpu_denoiser():
    image = picture(14, 40, 1)[..., 0]
    theirs = cv2.fastNlMeansDenoising(image, None, 10, 7, 21)
    assert error(gpumat.fastNlMeansDenoising(GpuMat(image), 10), theirs).max() <= 5


def test_lab_is_opencvs():
    colours = noise(20, 50, 3)
    theirs = cv2.cvtColor(colours, cv2.COLOR_BGR2Lab).astype(float)
    assert np.abs(reference.lab_from_bgr(colours).round() - theirs).max() <= 2


def test_no_strength_copies():
    image = noise(5, 7, 3)
    assert_holds(gpumat.nonLocalMeans(GpuMat(image), 0), image)
    assert_holds(gpumat.fastNlMeansDenoising(GpuMat(image), 0), image)
    assert_holds(gpumat.fastNlMeansDenoisingColored(GpuMat(image), 0, 0), image)


def test_in_place():
    mat = inset(picture(6, 30, 3))
    expected = gpumat.fastNlMeansDenoising(mat, 9, search_window=5).download()
    address = mat.cudaPtr()
    assert gpumat.fastNlMeansDenoising(mat, 9, mat, 5, stream=gpumat.Stream()).cudaPtr() == address
    assert_holds(mat, expected)
