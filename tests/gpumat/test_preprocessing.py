"""resize, cvtColor and copyMakeBorder against OpenCV."""

import cv2
import numpy as np
import pytest

from tests.gpumat.support import DTYPES, assert_holds, inset, noise
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")

COLOR_NAMES = [name for name in gpumat.__all__ if name.startswith("COLOR_")]


def assert_close(mat, expected, tolerance):
    actual = mat.download()
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype("f8"), expected, rtol=0, atol=tolerance)


def test_constants_are_opencvs():
    for name in [*COLOR_NAMES, "INTER_LINEAR"]:
        assert getattr(gpumat, name) == getattr(cv2, name)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 6])
def test_resize(dtype, channels):
    array = noise(21, 45, channels, dtype=dtype)
    if dtype.endswith("16"):
        array = array * 100 - np.array(9000 * (dtype == "int16"), dtype)
    for size in [(70, 35), (13, 8), (1, 1)]:
        tolerance = 1 if array.dtype.kind in "ui" else 2e-3  # OpenCV's positions are float32.
        assert_close(gpumat.resize(inset(array), size), cv2.resize(array, size), tolerance)


def test_resize_by_factors_and_in_place():
    array = noise(20, 30, 3)
    for dsize in (None, (0, 0)):
        mat = GpuMat(array)
        gpumat.resize(mat, dsize, mat, fx=0.5, fy=1.5)
        assert_close(mat, cv2.resize(array, None, fx=0.5, fy=1.5), 1)
    assert_holds(gpumat.resize(GpuMat(array.astype("f2")), (30, 20)), array.astype("f2"))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("code", range(12))
def test_cvt_color(dtype, code):
    for channels in [1] if code in (8, 9) else [3, 4]:
        for width in (1, 131):
            array = noise(3, width, channels, dtype=dtype) * (257 if dtype == "uint16" else 1)
            expected = cv2.cvtColor(array, code)
            tolerance = {"uint8": 0, "uint16": 1, "float32": 1e-4}[dtype] * (expected.ndim == 2)
            assert_close(gpumat.cvtColor(inset(array), code), expected, tolerance)


@pytest.mark.parametrize("margins", [(1, 2, 3, 4), (0, 0, 0, 0), (0, 5, 40, 0)])
def test_copy_make_border(margins):
    for channels, dtype, value in zip(
        [3, 1, 2, 4, 3, 3, 1],
        DTYPES,
        [114, -300, (1, 2), (1, 2.5, 3, 4), None, (0.5, 1, 2), 7],
        strict=False,
    ):
        array = noise(5, 19, channels, dtype=dtype)
        expected = cv2.copyMakeBorder(
            array, *margins, cv2.BORDER_CONSTANT, value=np.ravel(value or 0).tolist()
        )
        assert_holds(gpumat.copyMakeBorder(inset(array), *margins, 0, value=value), expected)


@pytest.mark.parametrize("make_stream", [gpumat.Stream, gpumat.Stream_Null])
def test_a_preprocessing_loop_writes_within_its_regions(make_stream):
    stream, frame, canvas = make_stream(), GpuMat(), GpuMat(np.full((30, 50, 3), 7, "u1"))
    region = GpuMat(canvas, (2, 1, 40, 24))
    expected = canvas.download()
    for seed in range(2):
        array = noise(36, 80, 3, seed=seed)
        frame.upload(array, stream)
        small = gpumat.resize(frame, (40, 18), stream=stream)
        gpumat.copyMakeBorder(small, 3, 3, 0, 0, cv2.BORDER_CONSTANT, region, (1, 2, 3), stream)
        gpumat.cvtColor(region, cv2.COLOR_BGR2RGB, region, stream=stream)
        stream.waitForCompletion()
        padded = cv2.copyMakeBorder(cv2.resize(array, (40, 18)), 3, 3, 0, 0, 0, value=(1, 2, 3))
        expected[1:25, 2:42] = padded[..., ::-1]
        assert_close(canvas, expected, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda mat: gpumat.resize(mat, (0, 4)), r"dsize must be positive, but got \(0, 4\)"),
        (lambda mat: gpumat.resize(mat, (2**23, 1)), "dsize must have sides of at most"),
        (lambda mat: gpumat.resize(mat, None), "fx and fy must be positive"),
        (lambda mat: gpumat.resize(mat, (2, 2), interpolation=2), "must be INTER_LINEAR"),
        (lambda mat: gpumat.resize(mat.convertTo(gpumat.CV_32S), (2, 2)), "src must be uint8, "),
        (lambda mat: gpumat.resize(mat.rowRange(0, 0), (2, 2)), "src must hold pixels"),
        (lambda mat: gpumat.cvtColor(mat, cv2.COLOR_BGR2HSV), "code must convert between"),
        (lambda mat: gpumat.cvtColor(mat, cv2.COLOR_GRAY2BGR), "src must have 1 channel"),
        (lambda mat: gpumat.cvtColor(mat.reshape(1), 4), "src must have 3 or 4 channels"),
        (lambda mat: gpumat.cvtColor(mat.convertTo(gpumat.CV_64F), 4), "src must be uint8, "),
        (lambda mat: gpumat.copyMakeBorder(mat, 0, -1, 0, 0, 0), "must be 0 to"),
        (lambda mat: gpumat.copyMakeBorder(mat, 1, 1, 1, 1, 2), "must be BORDER_CONSTANT"),
        (lambda mat: gpumat.copyMakeBorder(mat, 1, 1, 1, 1, 0, value=[1] * 5), "value must have"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call(GpuMat(noise(4, 4, 3)))
