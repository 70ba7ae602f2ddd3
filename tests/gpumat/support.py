"""Arrays and mats for the tests."""

import numpy as np
import torch

from warpbox.gpumat import GpuMat

# In the order of OpenCV's depths.
DTYPES = ("uint8", "int8", "uint16", "int16", "int32", "float32", "float64", "float16")


def noise(*shape, dtype="uint8", seed=0):
    return np.random.default_rng(seed).integers(0, 256, shape).astype(dtype)


def inset(array):
    """A mat of `array` that is a region of a larger one, so its rows are padded and misaligned."""
    margins = [(1, 2), (3, 2), (0, 0)][: array.ndim]
    whole = GpuMat(np.pad(array, margins, constant_values=101))
    return GpuMat(whole, (3, 1, array.shape[1], array.shape[0]))


def assert_holds(mat, expected):
    expected = np.asarray(expected)
    if expected.ndim == 3 and expected.shape[2] == 1:
        expected = expected[..., 0]
    np.testing.assert_array_equal(mat.download(), expected, strict=True)


def tensor_of(array, device):
    return torch.from_numpy(array).to(device, copy=True)


def saturated(values, dtype):
    if np.dtype(dtype).kind == "f":
        with np.errstate(over="ignore"):
            return values.astype(dtype)
    limits = np.iinfo(dtype)
    return np.nan_to_num(values).round().clip(limits.min, limits.max).astype(dtype)
