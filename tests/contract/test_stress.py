"""Whatever it is given and however it is called, no operator harms the process."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._pytree import tree_map

import warpbox
from tests.contract.row import holds_tensors, outputs_of, split
from tests.contract.table import ROWS, differentiable_rows, every_row, rows_where
from tests.images.strategies import layouts
from tests.support import FLOATS, assert_same

DTYPES = (*FLOATS, torch.uint8, torch.int32, torch.int64, torch.bool, torch.complex64)
NUMBERS = (0, 1, -1, 3, 2**31, -(2**62), 1e-40, 1e38, torch.inf, torch.nan)


def spoil(data, value):
    """Changes an argument's shape, strides, dtype or values."""
    if isinstance(value, list) and holds_tensors(value):
        return [spoil(data, each) if data.draw(st.booleans()) else each for each in value]
    if isinstance(value, list) and isinstance(value[0], int):
        return [spoil(data, each) for each in value[data.draw(st.integers(0, 1)) :]]
    if isinstance(value, list):
        return data.draw(st.lists(st.sampled_from(NUMBERS).map(float), max_size=4))
    if isinstance(value, int | float) and not isinstance(value, bool):
        return data.draw(
            st.sampled_from([n for n in NUMBERS if isinstance(value, float) or -9 < n < 9])
        )
    if not isinstance(value, torch.Tensor):
        return value
    value = value.detach()
    change = data.draw(st.sampled_from(["shape", "strides", "broadcast", "dtype", "values"]))
    if change == "shape":
        sizes = st.sampled_from([0, 1, 2, *value.shape])
        return value.new_ones(data.draw(st.lists(sizes, max_size=value.dim() + 1)))
    if change == "strides":
        return data.draw(layouts(value.dim()))(value)
    if change == "broadcast":
        return value.new_ones(()).expand_as(value)
    if change == "dtype":
        return value.to(data.draw(st.sampled_from(DTYPES)))
    strange = torch.tensor(NUMBERS, dtype=torch.float64)[torch.randint(len(NUMBERS), value.shape)]
    spoiled = value.cpu().where(torch.rand(value.shape) < 0.7, strange.to(value.dtype))
    return spoiled.to(value.device)


def shrunk(tensor, share):
    """A copy whose storage has only this share of its bytes left."""
    copy = tensor.detach().clone()
    copy.untyped_storage().resize_(int(copy.nbytes * share))
    return copy


def assert_refused(message, call):
    """A failure must not show the call's arguments, as printing them would crash."""
    try:
        call()
        outcome = "no error"
    except RuntimeError as error:
        outcome = str(error)
    if message not in outcome:
        pytest.fail(f"expected '{message}', but got: {outcome}", pytrace=False)


def lazy_zeros(tensor):
    """The gradient of `sgn`, which has no storage, and its values."""
    leaf = tensor.clone().requires_grad_()
    return torch.autograd.grad(leaf.sgn().sum(), leaf)[0], torch.zeros_like(tensor)


def lazily_negated(tensor):
    """A view that stores the opposites of its values, and those values."""
    return torch._neg_view(-tensor), tensor


@every_row
@given(data=st.data(), size=st.integers(0, 20), seed=st.integers(0, 999))
def test_spoiled_arguments_give_a_result_or_a_clear_error(recovering_device, row, data, size, seed):
    torch.manual_seed(seed)
    arguments = row.make(size, recovering_device)
    for name in data.draw(st.sets(st.sampled_from(list(arguments)), min_size=1, max_size=2)):
        arguments[name] = spoil(data, arguments[name])
    # No operator has a gradient for a list, and asking for one would only ever reach that error.
    single = [value for value in arguments.values() if isinstance(value, torch.Tensor)]
    leaves = [tensor.requires_grad_() for tensor in single if tensor.is_floating_point()]
    try:
        result = outputs_of(row.function(**arguments))[0]
    except (RuntimeError, ValueError, IndexError) as error:
        assert "warpbox" in str(error)  # noqa: PT017
        return
    if not row.sized_by_data:
        meta = tree_map(lambda tensor: tensor.to("meta"), split(arguments)[0])
        promised = outputs_of(row.function(**arguments | meta))[0]
        assert (result.shape, result.dtype) == (promised.shape, promised.dtype)
    if result.requires_grad:
        gradients = torch.autograd.grad(result, leaves, torch.ones_like(result))
        assert [gradient.shape for gradient in gradients] == [leaf.shape for leaf in leaves]


@every_row
@pytest.mark.parametrize("share", [0, 0.9], ids=["freed", "too small"])
def test_tensor_without_its_data_is_refused(device, row, share):
    assert row.tensor_names
    for name in row.tensor_names:
        arguments = row.make(5, device)
        arguments[name] = tree_map(partial(shrunk, share=share), arguments[name])
        assert_refused(f"{row.name}: {name} must have its data", partial(row.function, **arguments))


@differentiable_rows
def test_gradient_without_its_data_is_refused(device, row):
    arguments = row.make(5, device)
    result = outputs_of(row.function(**arguments))[0]
    backward = partial(torch.autograd.grad, result, row.leaves(arguments), shrunk(result, 0))
    assert_refused("must have its data", backward)


@rows_where(lambda row: row.floating_names)
@pytest.mark.parametrize("lazy", [lazy_zeros, lazily_negated], ids=lambda lazy: lazy.__name__)
def test_lazy_tensor_counts_as_its_values(device, row, lazy):
    arguments = row.make(5, device)
    for name in row.floating_names:
        stand_in, values = (
            tree_map(lambda tensor, which=which: lazy(tensor.detach())[which], arguments[name])
            for which in (0, 1)
        )
        actual, expected = (row.function(**arguments | {name: x}) for x in (stand_in, values))
        assert_same(actual, expected)


@differentiable_rows
@pytest.mark.parametrize("lazy", [lazy_zeros, lazily_negated], ids=lambda lazy: lazy.__name__)
def test_lazy_gradient_counts_as_its_values(device, row, lazy):
    arguments = row.make(5, device)
    actual, expected = (
        row.evaluate(arguments, grad_layout=lambda grad, which=which: lazy(grad)[which])
        for which in (0, 1)
    )
    assert_same(actual, expected)


def test_lazily_conjugated_image_is_flipped_as_its_values(device):
    image = torch.randn(3, 5, dtype=torch.complex64, device=device).conj()
    assert_same(warpbox.hflip(image), image.resolve_conj().flip(-1))


@every_row
def test_calls_from_several_threads_agree(device, row):
    arguments = row.make(40, device)
    expected = row.evaluate(arguments)
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(row.evaluate, [arguments] * 8):
            assert_same(results, expected)


class HeapUse(ctypes.Structure):
    _fields_ = [("counters", ctypes.c_size_t * 10)]


def heap_bytes():
    gc.collect()
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = HeapUse
    counters = libc.mallinfo2().counters
    return counters[4] + counters[7]  # mapped, and in use on the heap


@pytest.mark.machinery
def test_100_000_calls_leak_nothing():
    calls = [(row, row.make(3)) for row in ROWS]

    def call_each(times):
        for row, arguments in calls:
            for turn in range(times):
                row.function(**arguments) if turn % 4 else row.evaluate(arguments)

    call_each(100)
    before = heap_bytes()
    call_each(100_000 // len(calls) + 1)
    # The least allocation, lost in each backward of a single operator, would be more.
    assert heap_bytes() - before < 32 * 25_000 // len(calls)


@pytest.mark.machinery
@pytest.mark.parametrize(
    "call",
    [
        lambda one: warpbox.box_iou(one.expand(2**26, 4), one.expand(2**26, 4)),
        lambda one: warpbox.box_iou(one.expand(2**40, 4), one.expand(2**40, 4)),
        lambda one: warpbox.match_boxes(one.expand(1, 4), one.expand(2**50, 4), 0.5, 0.5),
        lambda one: warpbox.hflip(one.expand(2**25, 2**25)),
        lambda one: warpbox.scale(one.expand(2**50)),
        lambda one: warpbox.flip_normalize(one.expand(1, 1, 2**25, 2**25), [0], [1]),
        lambda one: warpbox.knn(one.expand(1, 3, 9), 2**50),
        lambda one: warpbox.flex_pool(one.expand(1, 2**25, 1), one.int().expand(1, 1, 2**25)),
    ],
)
def test_result_too_large_to_allocate_is_an_error(device, call):
    with pytest.raises(RuntimeError, match=r"allocate|overflow"):
        call(torch.zeros((), device=device))
