"""Comparisons and memory layouts that all families' tests share."""

import pytest
import torch

FLOATS = (torch.float64, torch.float32, torch.float16, torch.bfloat16)

# A few roundings of a result of that dtype, as a share of the magnitudes that it is made from.
TOLERANCE = {torch.float64: 1e-12, torch.float32: 4e-6, torch.float16: 1e-3, torch.bfloat16: 8e-3}
CANCELLATION = 8
# For an integer result: half a unit for its rounding, and a little for float32.
ROUNDING = 0.51


def torchscript():
    """`torch.jit`, or skips the rest of the test."""
    if not hasattr(torch.jit, "script"):
        pytest.skip("torch 2.16 and later have no TorchScript in Python")
    return torch.jit


def dtype_id(dtype):
    return str(dtype).removeprefix("torch.")


def scales_of(expected):
    """For each element, the magnitude that its rounding errors are in proportion to.

    An element may be small because its terms cancel, so its own magnitude will not always do. The
    terms are taken to be within CANCELLATION times that or the median one, whichever is more. So a
    few large elements excuse no error in the rest.
    """
    magnitudes = expected.abs().nan_to_num(0, posinf=0)
    if not magnitudes.any():
        return magnitudes
    largest = magnitudes.max()
    # What the reference's own rounding leaves of a 0 says nothing about the terms.
    median = magnitudes[magnitudes >= largest * torch.finfo(torch.float64).eps * 16].median()
    return (CANCELLATION * magnitudes.clamp(min=median)).clamp(max=largest)


def assert_near(actual, expected, precision=None):
    """Compares with a float64 reference to the precision of `actual`.

    Integers must be equal, or the nearest to a reference that has not been rounded.
    """
    expected = torch.as_tensor(expected, dtype=torch.float64).detach().cpu()
    tolerance = TOLERANCE.get(precision or actual.dtype, 0) * scales_of(expected)
    if not actual.is_floating_point() and precision is None:
        tolerance = ROUNDING
    actual = actual.detach().cpu().double()
    assert actual.shape == expected.shape
    near = (actual - expected).abs() <= tolerance
    assert_same(expected.where(near, actual), expected)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, equal_nan=True, check_device=False)


def _poisoned(shape, like):
    """Memory around a view, which spoils the result of any kernel that reads it."""
    return like.new_full(shape, float("nan") if like.is_floating_point() else 101)


def misaligned(tensor):
    return _poisoned([tensor.numel() + 2], tensor)[1:-1].view(tensor.shape).copy_(tensor)


def padded(tensor):
    """Dense in the last dimension only."""
    whole = _poisoned([size + 1 for size in tensor.shape], tensor)
    return whole[tuple(slice(size) for size in tensor.shape)].copy_(tensor)


def spread(tensor):
    """Dense in no dimension."""
    return _poisoned([*tensor.shape, 2], tensor)[..., 1].copy_(tensor)


def reversed_dims(tensor):
    order = list(reversed(range(tensor.dim())))
    return tensor.permute(order).contiguous().permute(order)


def second_dim_last(tensor):
    """Channels-last images, and clouds stored point by point."""
    return tensor.movedim(1, -1).contiguous().movedim(-1, 1) if tensor.dim() > 2 else tensor


LAYOUTS = (misaligned, padded, spread, reversed_dims, second_dim_last)
