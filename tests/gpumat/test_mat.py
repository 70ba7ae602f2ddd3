import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.gpumat.support import DTYPES, assert_holds, inset, noise, saturated
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")


class Model:
    """Mats, each beside a NumPy array that shares memory as it does."""

    def __init__(self, random):
        self.random = random
        self.pairs = []
        self.streams = [None, gpumat.Stream(), gpumat.Stream()]

    def create(self):
        shape = (
            self.random.randint(1, 5),
            self.random.choice([1, 4, 50]),
            self.random.randint(1, 4),
        )
        array = noise(*shape, dtype=self.random.choice(DTYPES), seed=self.random.randrange(99))
        self.pairs.append([GpuMat(array), array])

    def region(self, pair=None, size=None):
        mat, array = pair or self.random.choice(self.pairs)
        rows, cols = size or (self.random.randint(1, side) for side in array.shape[:2])
        y, x = (
            self.random.randint(0, spare) for spare in (len(array) - rows, array.shape[1] - cols)
        )
        self.pairs.append([GpuMat(mat, (x, y, cols, rows)), array[y : y + rows, x : x + cols]])
        return self.pairs[-1]

    def write(self, call, expect):
        """From a region to one of the same size in the same mat, to any mat, or to a new one."""
        whole = self.random.choice(self.pairs)
        src, array = self.region(whole)
        near = self.region(whole, array.shape[:2])
        self.pairs.append([GpuMat(), np.empty(0)])
        target = self.random.choice([near, near, self.pairs[-1], self.random.choice(self.pairs)])
        expected = expect(array).copy()
        assert call(src, dst=target[0], stream=self.random.choice(self.streams)) is target[0]
        if (target[1].shape, target[1].dtype) == (expected.shape, expected.dtype):
            target[1][...] = expected
        else:
            target[1] = expected
        self.pairs = [pair for pair in self.pairs if pair[1].size]

    def copy(self):
        self.write(GpuMat.copyTo, lambda array: array)

    def flip(self):
        self.write(lambda src, **rest: gpumat.flip(src, -1, **rest), lambda a: a[::-1, ::-1])

    def convert(self):
        depth = self.random.randrange(8)
        self.write(
            lambda src, **rest: src.convertTo(depth, alpha=-0.5, beta=3, **rest),
            lambda array: saturated(array.astype(float) * -0.5 + 3, DTYPES[depth]),
        )

    def fill(self):
        mat, array = self.region()
        mat.setTo((300, -2, 2.5), self.random.choice(self.streams))
        array[...] = saturated(np.array([300, -2, 2.5, 0]), array.dtype)[: array.shape[2]]

    def release(self):
        if len(self.pairs) > 1:
            self.pairs.pop(self.random.randrange(len(self.pairs)))[0].release()


@given(st.randoms(use_true_random=True))
def test_random_sequences_equal_numpy(random):
    model = Model(random)
    model.create()
    steps = ["create", "region", "copy", "flip", "convert", "fill", "release", "release"]
    for step in random.choices(steps, k=14):
        getattr(model, step)()
    for mat, array in model.pairs:
        assert_holds(mat, array)


def test_upload_takes_any_layout():
    array = noise(4, 6, 3, dtype="int16")
    unaligned = np.frombuffer(b"\0" + array.tobytes(), "int16", offset=1).reshape(array.shape)
    for layout in (
        array[:, ::-1],
        array[::-1, ::2, ::-1],
        array[:1][::-1],
        array.transpose(1, 0, 2),
        np.broadcast_to(array[0], array.shape),
        array.astype(">i2"),
        unaligned,
        array[:0],
    ):
        assert_holds(GpuMat(layout), layout.astype("int16"))


def test_regions_and_reshape():
    array = noise(4, 6, 2)
    mat = GpuMat(array)
    assert_holds(mat.row(1), array[1:2])
    assert_holds(mat.col(5), array[:, 5:])
    assert_holds(mat.rowRange((1, 3)).colRange(2, 5), array[1:3, 2:5])
    assert_holds(GpuMat(mat, (1, 3), (2, 5)).reshape(3), array[1:3, 2:5].reshape(2, 2, 3))
    assert_holds(mat.reshape(1, 8), array.reshape(8, 6))
    assert GpuMat(mat).cudaPtr() == copy.copy(mat).cudaPtr() == mat.cudaPtr()
    assert copy.deepcopy(mat).cudaPtr() != mat.cudaPtr()


def test_create_keeps_memory_that_fits():
    mat = GpuMat(size=(5, 3), type=gpumat.CV_16FC2)
    before = GpuMat(mat)
    mat.create(3, 5, gpumat.CV_16FC2)
    assert mat.cudaPtr() == before.cudaPtr()
    mat.create((5, 3), gpumat.CV_16UC2)
    assert mat.cudaPtr() != before.cudaPtr()
    mat.swap(before)
    assert (mat.depth(), before.depth()) == (gpumat.CV_16F, gpumat.CV_16U)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16"])
@pytest.mark.parametrize("mask_channels", [1, 3])
def test_masks(dtype, mask_channels):
    array, old = noise(4, 7, 3, dtype=dtype), noise(4, 7, 3, dtype=dtype, seed=1)
    levels = noise(4, 7, mask_channels, seed=2) & 2
    mat, mask, stream = inset(array), inset(levels), gpumat.Stream()
    assert_holds(mat.copyTo(mask=mask), np.where(levels, array, 0))
    assert_holds(mat.copyTo(mask, inset(old)), np.where(levels, array, old))
    assert_holds(mat.copyTo(mask, stream, inset(old)), np.where(levels, array, old))
    assert_holds(mat.copyTo(mask, dst=inset(old)), np.where(levels, array, old))
    assert_holds(
        mat.setTo((1, 2), mask, stream), np.where(levels, np.array([1, 2, 0], dtype), array)
    )


def test_conversion_rounds_half_to_even_and_saturates():
    mat = GpuMat(np.float32([[0.5, 1.5, 2.5, 300, -3, np.nan, np.inf, 3e9]]))
    assert_holds(mat.convertTo(gpumat.CV_8U), np.uint8([[0, 2, 2, 255, 0, 0, 255, 255]]))
    assert_holds(GpuMat(np.int32([[3, 4]])).convertTo(-1, alpha=0.5), np.int32([[2, 2]]))


def test_a_python_range_means_all_its_rows():
    image = noise(5, 6)
    mat = GpuMat(image)
    assert_holds(mat.rowRange(range(1, 3)), image[1:3])
    assert_holds(mat.colRange(range(4)), image[:, :4])
    assert_holds(GpuMat(mat, range(2, 4), (1, 5)), image[2:4, 1:5])
    for bad in (lambda: mat.rowRange(range(0, 4, 2)), lambda: GpuMat(mat, range(4))):
        with pytest.raises(TypeError, match="but got"):
            bad()


def test_none_stands_for_an_arguments_default():
    image, chosen = noise(2, 4), np.uint8([[1, 0, 0, 1]] * 2)
    mat, mask = GpuMat(image), GpuMat(chosen)
    for out in (mat.copyTo(mask, None), mat.copyTo(mask, dst=None), mat.copyTo(mask, None, None)):
        assert_holds(out, image * chosen)
    assert_holds(mask, chosen)
    assert_holds(mat.convertTo(gpumat.CV_32F, alpha=None, stream=None), image.astype("f4"))


def test_a_stream_may_follow_dst_in_convert_to():
    image, stream = noise(2, 4), gpumat.Stream()
    assert_holds(GpuMat(image).convertTo(gpumat.CV_32F, GpuMat(), stream), image.astype("f4"))
    assert_holds(GpuMat(image).convertTo(gpumat.CV_64F, GpuMat(), 2, stream), image * 2.0)
