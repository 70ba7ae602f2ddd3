"""The convolution, its transpose and pooling."""

import json

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments, conv_row, randn
from tests.simulator import TINY_GPU
from tests.support import FLOATS, assert_near, assert_same, dtype_id, second_dim_last

both_convolutions = pytest.mark.parametrize("name", ["flex_conv", "flex_conv_transpose"])


def assert_matches_reference(name, arguments, device, dtype=torch.float32, layout=second_dim_last):
    row = conv_row(name, "", lambda _: arguments)
    given = row.prepared(row.make(0, device, dtype), layout)
    for actual, expected in zip(
        row.evaluate(given, grad_layout=layout), row.expected(given), strict=True
    ):
        assert_near(actual, expected)


@pytest.mark.parametrize(
    ("name", "expected"), [("flex_conv", [31, 9, 70]), ("flex_conv_transpose", [-9, -287, 100])]
)
def test_by_hand(device, name, expected):
    values = [[[1.0, 10, 100]]], [[[0.0, 1, 3]]], [[[0, 1, 2], [1, 0, 1]]], [[[2.0]]], [[1.0]]
    result = getattr(warpbox, name)(*(torch.tensor(value, device=device) for value in values))
    assert result.tolist() == [[expected]]


@pytest.fixture
def authors(test_data, device):
    """What the paper's own CPU kernels give."""
    stored = json.loads((test_data / "cases/flex_conv.json").read_text())

    def tensors(values):
        return {
            name: tensors(value)
            if isinstance(value, dict)
            else torch.tensor(value, dtype=torch.float64, device=device)
            for name, value in values.items()
            if name != "about"
        }

    return tensors(stored)


@both_convolutions
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32], ids=dtype_id)
def test_authors_convolutions(authors, name, dtype):
    leaves = {key: authors[key].to(dtype).requires_grad_() for key in ("features", "theta", "bias")}
    geometry = {
        "positions": authors["positions"].to(dtype),
        "neighbors": authors["neighbors"].int(),
    }
    output = getattr(warpbox, name)(**leaves, **geometry)
    output.backward(authors["grad_output"].to(dtype))
    assert_near(output, authors[name]["output"])
    for key, leaf in leaves.items():
        assert_near(leaf.grad, authors[name][f"grad_{key}"])


def test_authors_pooling_and_neighbours(authors):
    features = authors["features"].requires_grad_()
    values, argmax = warpbox.flex_pool(features, authors["neighbors"].int())
    values.backward(authors["grad_pool"])
    for actual, key in ((values, "output"), (argmax, "argmax"), (features.grad, "grad_features")):
        assert_near(actual, authors["flex_pool"][key])
    neighbors, distances = warpbox.knn(authors["positions"], 4)
    assert_near(neighbors, authors["neighbors"])
    assert_near(distances, authors["distances"], precision=torch.float32)


@both_convolutions
def test_numerical_gradients_at_the_papers_sizes(device, name):
    arguments = conv_arguments(32, sizes=(2, 3, 4, 2, 6))
    arguments["neighbors"] = warpbox.knn(arguments["positions"], 4)[0]
    row = conv_row(name, "", lambda _: arguments)
    given = row.make(0, device, torch.float64)
    assert torch.autograd.gradcheck(row.of_leaves(given), row.leaves(given), fast_mode=True)


@both_convolutions
@pytest.mark.parametrize(
    "sizes",  # B, Dp, K, Din, Dout
    [
        (1, 3, 9, 64, 64),
        (2, 3, 5, 3, 48),
        (1, 2, 3, 80, 3),
        (2, 3, 5, 19, 4),
        (1, 1, 2, 1, 1),
        (3, 7, 4, 17, 33),
        (1, 0, 3, 4, 100),
        (1, 3, 150, 130, 2),
        (1, 3, 4, 150, 7),
        (1, 3, 0, 4, 4),
        (1, 3, 2, 0, 4),
        (1, 3, 2, 4, 0),
        (0, 3, 2, 4, 4),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "layout", [second_dim_last, torch.Tensor.contiguous], ids=["by_point", "by_channel"]
)
def test_any_sizes(device, name, sizes, layout):
    arguments = conv_arguments(53, 61, name != "flex_conv", sizes)
    assert_matches_reference(name, arguments, device, layout=layout)


@both_convolutions
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_work_shared_between_threads(name, dtype):
    arguments = conv_arguments(5000, 9000, name != "flex_conv", (1, 3, 9, 20, 9))
    assert_matches_reference(name, arguments, "cpu", dtype)


@both_convolutions
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_many_channels_to_few(name, dtype):
    """The CPU then multiplies before it gathers."""
    arguments = conv_arguments(3000, 2500, name != "flex_conv", (2, 3, 4, 21, 3))
    assert_matches_reference(name, arguments, "cpu", dtype)


@both_convolutions
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_id)
@pytest.mark.parametrize("channels", [4, 6, 20])
def test_packs_of_16_bit_channels(gpu, name, dtype, channels):
    arguments = conv_arguments(40, 33, name != "flex_conv", (2, 3, 8, channels, channels))
    assert_matches_reference(name, arguments, gpu, dtype)


@both_convolutions
@pytest.mark.parametrize("sizes", [(1, 3, 2, 200, 24), (9, 3, 2, 40, 24)], ids=str)
@pytest.mark.parametrize(
    "layout", [second_dim_last, torch.Tensor.contiguous], ids=["by_point", "by_channel"]
)
def test_chunks_of_a_cloud_and_of_a_batch(simulator, name, sizes, layout):
    assert_matches_reference(name, conv_arguments(70, sizes=sizes), TINY_GPU, layout=layout)


@given(
    points=st.integers(1, 40),
    centres=st.integers(1, 40),
    sizes=st.tuples(*(st.integers(1, most) for most in (2, 5, 7, 20, 20))),
)
def test_transpose_is_the_adjoint(device, points, centres, sizes):
    arguments = {
        name: value.to(device)
        for name, value in conv_arguments(points, centres, sizes=sizes).items()
    }
    forward = warpbox.flex_conv(**arguments)
    other = torch.randn_like(forward)
    swapped = {"features": other, "theta": arguments["theta"].mT, "bias": arguments["bias"].mT}
    back = warpbox.flex_conv_transpose(**arguments | swapped)
    torch.testing.assert_close(
        (forward * other).sum(), (arguments["features"] * back).sum(), rtol=1e-10, atol=1e-10
    )


@both_convolutions
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_id)
def test_survey_coordinates_keep_their_precision(device, name, dtype):
    arguments = {
        key: value.to(device) for key, value in conv_arguments(3, sizes=(1, 1, 3, 2, 2)).items()
    }
    near = torch.tensor([[[0, 0.1, 0.3]]], dtype=torch.float64, device=device)
    features = arguments["features"].float()
    expected = getattr(warpbox, name)(
        **arguments | {"positions": near, "features": features.double()}
    )
    with torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16):
        far = getattr(warpbox, name)(
            **arguments | {"positions": near + 5_400_000, "features": features}
        )
    assert far.dtype == dtype
    assert_near(far, expected)


@pytest.mark.parametrize("name", ["flex_conv_transpose", "flex_pool"])
def test_bad_index_at_the_end_of_a_long_list(name):
    """The CPU looks through indices in runs of a few thousand."""
    arguments = conv_arguments(9, 3000, True, (2, 3, 4, 1, 1))
    arguments["neighbors"][-1, -1, -1] = 9
    if name == "flex_pool":
        arguments = {"features": arguments["positions"], "neighbors": arguments["neighbors"]}
    with pytest.raises(IndexError, match="but got 9"):
        getattr(warpbox, name)(**arguments)


@pytest.mark.parametrize("layout", [second_dim_last, torch.clone], ids=["by_point", "by_channel"])
def test_pooling_of_long_lists_in_several_tiles(device, layout):
    exact, neighbors = randn(3, 80, 150).requires_grad_(), torch.randint(-1, 150, (3, 11, 170))
    features, grad = layout(exact.detach().to(device)).requires_grad_(), randn(3, 80, 170)
    values, argmax = warpbox.flex_pool(features, neighbors.to(device))
    expected, winners = reference.flex_pool(exact, neighbors)
    assert_same(values, expected)
    assert_same(argmax, winners)
    assert_near(
        torch.autograd.grad(values, features, layout(grad.to(device)))[0],
        torch.autograd.grad(expected, exact, grad)[0],
    )


def test_pooling_in_several_chunks(device):
    """More elements than a GPU of 132 multiprocessors takes at once, each way."""
    features = torch.randn(1, 6400, 4096, dtype=torch.bfloat16).to(device).mT.requires_grad_()
    order = torch.randperm(6400).to(device)
    values, argmax = warpbox.flex_pool(features, order[None, None])
    assert torch.equal(values.mT, features.mT[:, order])
    assert (argmax.mT == order[:, None]).all()
    assert torch.equal(torch.autograd.grad(values, features, values)[0], features)


def test_pooling_ignores_nan_where_there_is_no_edge(device):
    features = torch.tensor([[[1.0, 2, torch.nan]]], device=device, requires_grad=True)
    values, _ = warpbox.flex_pool(features, torch.tensor([[[0, -1], [1, -1]]], device=device))
    values.backward(values.new_tensor([[[3, torch.nan]]]))
    assert (values.tolist(), features.grad.tolist()) == ([[[2, 0]]], [[[0, 3, 0]]])


def test_point_that_everyone_names(device):
    arguments = conv_arguments(1000, sizes=(1, 3, 2, 4, 4))
    arguments["neighbors"].zero_()
    row = conv_row("flex_conv", "", lambda _: arguments)
    given = row.make(0, device, torch.float64)
    assert_same(row.evaluate(given), row.evaluate(given))
    assert_matches_reference("flex_conv", arguments, device, torch.float64)


def test_transpose_drops_nothing_at_equal_points(device):
    positions, features = torch.zeros(1, 3, 4, device=device), torch.rand(1, 1, 4, device=device)
    neighbors, _ = warpbox.knn(positions, 2)
    weights = torch.ones(4, 1, 1, device=device)
    out = warpbox.flex_conv_transpose(features, positions, neighbors, weights[:3], weights[3])
    assert_near(out.sum(), 2 * features.sum())


def test_layout_of_the_result_follows_the_features(device):
    arguments = {name: value.to(device) for name, value in conv_arguments(9).items()}
    by_point = second_dim_last(arguments["features"])
    assert warpbox.flex_conv(**arguments).is_contiguous()
    assert warpbox.flex_conv(**arguments | {"features": by_point}).mT.is_contiguous()
    assert all(
        part.mT.is_contiguous() for part in warpbox.flex_pool(by_point, arguments["neighbors"])
    )


def test_nan_reaches_only_those_who_name_it(device):
    arguments = {name: value.to(device) for name, value in conv_arguments(60).items()}
    arguments["features"][:, :, 0] = torch.nan
    spoiled = (arguments["neighbors"] == 0).any(1)
    assert_same(warpbox.flex_conv(**arguments).isnan().any(1), spoiled)


@pytest.mark.parametrize("name", ["flex_conv", "flex_conv_transpose", "flex_pool"])
@pytest.mark.parametrize("index", [9, -2, 2**32])
def test_bad_index(device, refuses_index, name, index):
    arguments = conv_arguments(9, index=torch.int64)
    arguments["neighbors"][1, 2, 7] = index
    if name == "flex_pool":
        arguments = {key: arguments[key] for key in ("features", "neighbors")}
    with refuses_index(f"warpbox.{name}: neighbors must lie in [0, 9) or be -1, but got {index}"):
        getattr(warpbox, name)(**{key: value.to(device) for key, value in arguments.items()})


@pytest.mark.parametrize("channels", [1, 3, 16, 70])
@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize(
    "layout", [second_dim_last, torch.Tensor.contiguous], ids=["by_point", "by_channel"]
)
def test_pooling_with_ties_repeats_nan_and_infinity(device, channels, dtype, layout):
    choices = torch.tensor([0, 1, 1, 2, -torch.inf, -torch.inf, torch.nan], dtype=torch.float64)
    exact = choices[torch.randint(7, (2, channels, 6))].requires_grad_()
    neighbors = torch.randint(-1, 6, (2, 3, 60))
    neighbors[..., 0] = -1
    features = layout(exact.detach().to(device, dtype)).requires_grad_()
    values, argmax = warpbox.flex_pool(features, neighbors.to(device))
    expected, winners = reference.flex_pool(exact, neighbors)
    assert_same(values.double(), expected)
    assert_same(argmax, winners)
    assert (values[..., 0] == 0).all()
    grad = layout(randn(*values.shape).round())
    assert_same(
        torch.autograd.grad(values, features, grad.to(values))[0].double(),
        torch.autograd.grad(expected, exact, grad)[0],
    )


@both_convolutions
def test_float16_moments_and_sums_may_exceed_float16(device, name):
    """Points 4,096 apart name each other. A moment is ±81,920, and bias's gradient 80,000."""
    count = 4000
    points = torch.arange(count, device=device)[None, None]
    features = torch.full((1, 1, count), 20.0, dtype=torch.float16, device=device)
    theta = torch.full((1, 1, 1), 1 / 4096, device=device)
    bias = torch.ones(1, 1, device=device, requires_grad=True)
    out = getattr(warpbox, name)(features, points % 2 * 4096.0, points ^ 1, theta, bias)
    out.backward(torch.ones_like(out))
    assert sorted(out[0, 0, :2].tolist()) == pytest.approx([0, 40], abs=1e-5)
    assert bias.grad.item() == 80_000


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_id)
def test_cpu_results_are_rounded_as_torch_rounds(dtype):
    """Weights of any size on a feature of 1, among them halfway cases, subnormals and overflow."""
    steps = torch.arange(-(2**15), 2**15, 13, dtype=torch.int32)
    numbers = steps.short().view(dtype).float()
    exact = torch.cat(
        [
            numbers,
            (numbers + (steps + 1).short().view(dtype).float()) / 2,
            torch.tensor([65520.0, 1e30]),
        ]
    )
    one = torch.ones(1, 1, 1)
    weights = exact[None]
    out = warpbox.flex_conv(one.to(dtype), one[:, :0], one.int() - 1, weights[None][:0], weights)
    assert_same(out.flatten(), exact.to(dtype))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=dtype_id)
def test_gather_reads_whole_rows(simulator, dtype):
    """The gather is the weight gradient's, which has no weights to stack."""
    arguments = conv_arguments(64, sizes=(1, 0, 8, 128, 8))
    arguments = {name: tensor.cuda() for name, tensor in arguments.items()}
    arguments |= {"features": second_dim_last(arguments["features"].to(dtype))}
    arguments["bias"].requires_grad_()
    out = warpbox.flex_conv(**arguments)
    log = simulator.trace(lambda: out.backward(out.detach()))
    gather = next(entry for entry in log if entry.kind == "kernel")
    assert gather.loads.efficiency > 0.85  # The rest is the lists, of which a warp needs few.
    assert (gather.stores.efficiency, gather.stores.bytes_per_lane) == (1, 4 * dtype.itemsize)


def test_points_4_gib_apart_are_copied_first(gpu):
    """A stride of a dimension of one point costs no memory."""
    arguments = {name: tensor.to(gpu) for name, tensor in conv_arguments(1).items()}
    arguments["neighbors"].zero_()
    spread = {
        name: arguments[name].as_strided(
            arguments[name].shape, (*arguments[name].stride()[:2], 2**30)
        )
        for name in ("features", "positions")
    }
    assert_same(warpbox.flex_conv(**arguments | spread), warpbox.flex_conv(**arguments))


@pytest.mark.parametrize("columns", [1, 40])
def test_infinite_offset_gives_infinity(device, columns):
    positions = torch.tensor([[[0, torch.inf]]], device=device)
    neighbors = torch.tensor([[[1, -1]]], device=device)
    theta = torch.ones(1, 21, columns, device=device)
    out = warpbox.flex_conv(theta.new_ones(1, 21, 2), positions, neighbors, theta, theta[0])
    assert out[0].tolist() == [[torch.inf, 0]] * columns
