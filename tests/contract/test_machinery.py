"""Every operator works in each of PyTorch's ways of running a model."""

import inspect
import io

import pytest
import torch
from torch._dynamo import compiled_autograd
from torch.utils._pytree import tree_map

import warpbox
from tests.contract.row import outputs_of, split
from tests.contract.table import ROWS, differentiable_rows, every_row, fixed_size_rows
from tests.support import assert_near, assert_same, second_dim_last, torchscript
from warpbox._aot_guard import MISNUMBERS_DTYPES
from warpbox._vmap.rule import rule

pytestmark = pytest.mark.machinery


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


class Call(torch.nn.Module):
    def __init__(self, row, constants):
        super().__init__()
        self.function = row.function
        self.constants = constants

    def forward(self, tensors):
        return self.function(**tensors, **self.constants)


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # from within opcheck
@every_row
def test_opcheck(device, row):
    arguments = row.make(5, device)
    for given in (arguments, row.prepared(arguments, second_dim_last)):
        results = torch.library.opcheck(row.operator.default, (), given)
        assert set(results.values()) == {"SUCCESS"}


@every_row
def test_torchscript_save_and_load(device, row):
    torchscript().save(torchscript().script(row.function), saved := io.BytesIO())
    saved.seek(0)
    loaded = torch.jit.load(saved)
    bound = inspect.signature(row.function).bind(**row.make(5, device))
    bound.apply_defaults()  # A function that is saved by itself loses them.
    arguments = bound.arguments
    for _ in range(3):  # The executor optimises after the first runs.
        assert_same(row.evaluate(arguments, loaded), row.evaluate(arguments))


@every_row
def test_one_compiled_graph_for_all_sizes(device, row):
    module = Call(row, split(row.make(1))[1])
    compiled = torch.compile(module, backend="aot_eager", fullgraph=True, dynamic=True)
    for size, stance in [(23, "default"), (30, "fail_on_recompile"), (70, "fail_on_recompile")]:
        arguments = row.make(size, device)
        with torch.compiler.set_stance(stance):
            actual = row.evaluate(arguments, lambda **given: compiled(split(given)[0]))
        assert_same(actual, row.evaluate(arguments))


def test_inductor_runs_all_rows():
    inputs = [row.make(6) for row in ROWS]

    def model(inputs):
        return [row.function(**arguments) for row, arguments in zip(ROWS, inputs, strict=True)]

    def evaluate(function):
        outputs = [outputs_of(result) for result in function(inputs)]
        roots = [result[0] for result in outputs if result[0].requires_grad]
        leaves = [
            leaf for row, given in zip(ROWS, inputs, strict=True) for leaf in row.leaves(given)
        ]
        return outputs, torch.autograd.grad(roots, leaves, [torch.ones_like(r) for r in roots])

    torch.testing.assert_close(evaluate(torch.compile(model, fullgraph=True)), evaluate(model))


@pytest.mark.skipif(not MISNUMBERS_DTYPES, reason="a fault of torch 2.11 alone")
@pytest.mark.parametrize(
    "call",
    [lambda x: warpbox.flip_normalize(x, [0], [1]), lambda x: warpbox.scale(x, dtype=torch.half)],
)
def test_a_package_that_would_get_the_wrong_dtype_is_refused(call, tmp_path):
    class Model(torch.nn.Module):
        def forward(self, x):
            return call(x)

    exported = torch.export.export(Model(), (torch.ones(1, 1, 2, 2),))
    with pytest.raises(RuntimeError, match=r"Use torch 2\.12 or later"):
        torch._inductor.aoti_compile_and_package(exported, package_path=str(tmp_path / "model.pt2"))


def test_all_rows_in_an_ahead_of_time_package(tmp_path):
    with_dtype = ("flip_normalize", "resize_normalize", "letterbox")
    rows = [row for row in ROWS if not (MISNUMBERS_DTYPES and row.name in with_dtype)]
    inputs, constants = zip(*(split(row.make(6)) for row in rows), strict=True)

    class Model(torch.nn.Module):
        def forward(self, inputs):
            parts = zip(rows, constants, inputs, strict=True)
            return [row.function(**fixed, **tensors) for row, fixed, tensors in parts]

    with torch.no_grad():
        package = torch._inductor.aoti_compile_and_package(
            torch.export.export(Model(), (inputs,)), package_path=str(tmp_path / "model.pt2")
        )
        assert_same(torch._inductor.aoti_load_package(package)(inputs), Model()(inputs))


@pytest.mark.skipif(MISNUMBERS_DTYPES, reason="torch 2.11 is refused")
def test_default_dtype_in_an_ahead_of_time_package(tmp_path):
    class Model(torch.nn.Module):
        def forward(self, images):
            return warpbox.flip_normalize(images, [0.5], [0.25])

    images = torch.randint(256, (2, 3, 4, 5), dtype=torch.uint8)
    package = torch._inductor.aoti_compile_and_package(
        torch.export.export(Model(), (images,)), package_path=str(tmp_path / "model.pt2")
    )
    assert_same(torch._inductor.aoti_load_package(package)(images), Model()(images))


@differentiable_rows
def test_compiled_autograd(row):
    for _ in range(2):  # The second backward comes from the cache, with other tensors.
        arguments = row.make(5)
        leaves = row.leaves(arguments)
        expected = torch.autograd.grad(row.of_leaves(arguments)(*leaves).sum(), leaves)
        total = row.of_leaves(arguments)(*leaves).sum()
        with compiled_autograd._enable(torch.compile(backend="aot_eager", fullgraph=True)):
            total.backward()
        assert_same(tuple(leaf.grad for leaf in leaves), expected)


@pytest.mark.parametrize(
    "calls",
    [
        [{"hflip": True}, {"vflip": True}, {}, {"hflip": True, "vflip": True}],
        [{"std": [1.0, 2.0]}, {"std": [2.0, 1.0]}, {"std": [2.0]}],
    ],
    ids=["tensors", "numbers"],
)
def test_compiled_autograd_tells_calls_apart(device, calls):
    images, grad = torch.rand(2, 3, 2, 4, 4, device=device)
    compiler = torch.compile(backend="aot_eager", fullgraph=True)
    for options in calls:
        leaf = images.clone().requires_grad_()
        out = warpbox.flip_normalize(leaf, **{"mean": [0.0], "std": [1.0]} | options)
        with compiled_autograd._enable(compiler):
            out.backward(grad)
        dims = [dim for name, dim in (("hflip", -1), ("vflip", -2)) if name in options]
        assert_near(
            leaf.grad, grad.flip(dims) / grad.new_tensor(options.get("std", [1]))[:, None, None]
        )


@every_row
def test_export_with_dynamic_sizes(device, row):
    tensors, constants = split(row.make(23, device))
    other = split(row.make(30, device))[0]
    dynamic = tree_map(
        lambda tensor, another: [
            torch.export.Dim.DYNAMIC if size != other_size else None
            for size, other_size in zip(tensor.shape, another.shape, strict=True)
        ],
        tensors,
        other,
    )
    program = torch.export.export(Call(row, constants), (tensors,), dynamic_shapes=(dynamic,))
    assert row.operator.default in [node.target for node in program.graph.nodes]
    assert_same(program.module()(other), row.function(**other, **constants))


@fixed_size_rows
def test_vmap_needs_no_loop(device, row):
    """Mapping over all tensors, and over each alone, of values and of per-sample gradients."""
    samples = [split(row.make(5, device, torch.float64))[0] for _ in range(3)]
    constants = split(row.make(5))[1]

    def evaluate(tensors):
        results = outputs_of(row.function(**tensors, **constants))
        if not row.differentiable:
            return results
        function = row.of_leaves(tensors | constants)
        _, pull_back = torch.func.vjp(function, *row.leaves(tensors))
        return results + pull_back(torch.ones_like(results[0]))

    for mapped in [list(samples[0]), *([name] for name in samples[0])]:
        each = [samples[0] | {name: sample[name] for name in mapped} for sample in samples]
        stacked = samples[0] | {
            name: tree_map(lambda *parts: torch.stack(parts, -1), *(s[name] for s in each))
            for name in mapped
        }
        dims = {name: -1 if name in mapped else None for name in stacked}
        torch._C._functorch._set_vmap_fallback_enabled(False)
        try:
            actual = torch.vmap(evaluate, in_dims=(dims,))(stacked)
        finally:
            torch._C._functorch._set_vmap_fallback_enabled(True)
        for result, expected in zip(actual, zip(*map(evaluate, each), strict=True), strict=True):
            assert_near(result, torch.stack(expected))


def test_batching_rule_that_lacks_an_argument_fails_at_import():
    with pytest.raises(TypeError, match="'where'"):
        rule("hflip")(lambda images: images)
