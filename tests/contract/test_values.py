"""Every operator gives its reference's values and gradients, however its input is stored."""

import inspect
import re

import pytest
import torch

from tests.contract.row import outputs_of, split
from tests.contract.table import ROWS, every_row
from tests.simulator import TINY_GPU
from tests.support import FLOATS, LAYOUTS, assert_near, assert_same, dtype_id


def assert_matches_reference(row, arguments, **options):
    results = row.evaluate(arguments, **options)
    for actual, expected in zip(results, row.expected(arguments), strict=True):
        assert_near(actual, expected)
    return results


def test_table_has_every_public_operator():
    registered = {name for name in torch._C._dispatch_get_all_op_names() if "warpbox::" in name}
    public = {name.removeprefix("warpbox::") for name in registered if "::_" not in name}
    assert public == {row.name for row in ROWS}


@every_row
def test_schema_has_the_functions_arguments(row):
    parameters = inspect.signature(row.function).parameters.values()
    for parameter, argument in zip(parameters, row.operator.default._schema.arguments, strict=True):
        assert parameter.name == argument.name
        assert (parameter.default is not parameter.empty) == argument.has_default_value()
        if argument.has_default_value() and not isinstance(parameter.default, torch.dtype):
            assert parameter.default == argument.default_value


@every_row
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_matches_float64_reference(device, row, dtype):
    size = row.large if dtype == torch.float32 else 37
    arguments = row.make(size, device, dtype)
    for result in assert_matches_reference(row, arguments)[
        : len(outputs_of(row.function(**arguments)))
    ]:
        assert result.device.type == device.type
        assert not result.is_floating_point() or result.dtype == row.result_dtype(dtype)


@every_row
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(device, row, layout):
    for dtype in (torch.float32, torch.bfloat16):
        arguments = row.prepared(row.make(21, device, dtype), layout)
        assert_matches_reference(row, arguments, grad_layout=layout)


@every_row
@pytest.mark.parametrize("size", [0, 1])
def test_empty_and_single_input(device, row, size):
    assert_matches_reference(row, row.make(size, device))


@every_row
def test_same_bits_twice(device, row):
    arguments = row.make(row.large, device)
    assert_same(row.evaluate(arguments), row.evaluate(arguments))


@every_row
def test_inputs_are_left_alone(device, row):
    arguments = row.make(9, device)
    before = row.prepared(arguments, torch.clone)
    row.evaluate(arguments)
    assert_same(split(arguments)[0], split(before)[0])


@every_row
@pytest.mark.usefixtures("simulator")
def test_gpu_with_one_multiprocessor(row):
    """Reaches at test sizes the loops and tiles that a whole GPU takes only for huge input."""
    assert_matches_reference(row, row.make(row.large, TINY_GPU))


@every_row
def test_autocast(device, row):
    arguments = row.make(9, device)
    with torch.autocast(device.type, torch.bfloat16):
        results = outputs_of(row.function(**arguments))
    if row.follows_autocast:
        assert results[0].dtype == torch.bfloat16
        assert_near(results[0], row.expected(arguments)[0])
    else:
        assert_same(results, outputs_of(row.function(**arguments)))
    if row.differentiable:
        results[0].sum().backward()
        assert all(leaf.grad.dtype == torch.float32 for leaf in row.leaves(arguments))


@pytest.mark.parametrize(
    ("row", "bad"), [pytest.param(row, bad, id=str(row)) for row in ROWS for bad in row.bad]
)
def test_bad_input_gets_a_clear_error(device, row, bad):
    arguments = row.make(5, device)
    message = re.escape(f"warpbox.{row.name}: {bad.message}")
    with pytest.raises((RuntimeError, ValueError), match=message):
        row.function(**arguments | bad.change(arguments))


@pytest.mark.parametrize(
    ("row", "name"),
    [
        pytest.param(row, name, id=f"{row}.{name}")
        for row in ROWS
        for name in row.tensor_names[1:]
        if not row.sized_by_data  # PyTorch itself refuses a meta tensor for those.
    ],
)
def test_tensors_on_different_devices_are_refused(device, row, name):
    arguments = row.make(5, device)
    with pytest.raises(RuntimeError, match=f"{name} must be on {device.type}.* but got meta"):
        row.function(**arguments | {name: arguments[name].to("meta")})
