"""PyTorch Geometric's functions, against distance matrices."""

import inspect

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.points import reference
from tests.support import FLOATS, assert_near, assert_same, dtype_id, torchscript
from warpbox import geometric

# As in torch_geometric.nn 2.8.
ARGUMENTS = {
    "fps": "x batch ratio random_start batch_size",
    "knn": "x y k batch_x batch_y cosine num_workers batch_size",
    "knn_graph": "x k batch loop flow cosine num_workers batch_size",
    "knn_interpolate": "x pos_x pos_y batch_x batch_y k num_workers",
    "radius": "x y r batch_x batch_y max_num_neighbors num_workers batch_size",
    "radius_graph": "x r batch loop max_num_neighbors flow num_workers batch_size",
}


def clouds(count, dims=3):
    return torch.randn(count, dims, dtype=torch.float64), torch.randint(3, (count,)).sort()[0]


def nearest_pairs(distances, k, allowed):
    """[2, E]: the row and the column of each row's k least entries."""
    pairs = [
        [row, column]
        for row, line in enumerate(distances)
        for column in [c for c in line.argsort(stable=True).tolist() if allowed[row, c]][:k]
    ]
    return torch.tensor(pairs, dtype=torch.int64).view(-1, 2).T


def test_arguments_are_pygs():
    assert {
        name: " ".join(inspect.signature(getattr(geometric, name)).parameters)
        for name in geometric.__all__
    } == ARGUMENTS


@given(seed=st.integers(0, 999), sizes=st.tuples(*[st.integers(0, 25)] * 2), k=st.integers(0, 9))
def test_pairs(device, seed, sizes, k):
    torch.manual_seed(seed)
    (x, batch_x), (y, batch_y) = map(clouds, sizes)
    same, distances = batch_y[:, None] == batch_x, torch.cdist(y, x)
    angles = -torch.cosine_similarity(y[:, None], x, 2)
    x, y, *ids = (tensor.to(device) for tensor in (x, y, batch_x, batch_y))
    assert_same(geometric.knn(x, y, k, *ids), nearest_pairs(distances, k, same))
    assert_same(geometric.knn(x, y, k, *ids, cosine=True), nearest_pairs(angles, k, same))
    assert_same(
        geometric.radius(x, y, 2, *ids, k), nearest_pairs(distances, k, same & (distances < 2))
    )


@given(
    seed=st.integers(0, 999),
    count=st.integers(0, 25),
    k=st.integers(0, 9),
    loop=st.booleans(),
    flow=st.sampled_from(["source_to_target", "target_to_source"]),
)
def test_graphs(device, seed, count, k, loop, flow):
    torch.manual_seed(seed)
    x, batch = clouds(count)
    allowed = (batch[:, None] == batch) & (loop | ~torch.eye(count, dtype=torch.bool))
    distances, angles = torch.cdist(x, x), -torch.cosine_similarity(x[:, None], x, 2)
    x, batch = x.to(device), batch.to(device)
    for edges, expected in (
        (geometric.knn_graph(x, k, batch, loop, flow), (distances, k, allowed)),
        (geometric.knn_graph(x, k, batch, loop, flow, cosine=True), (angles, k, allowed)),
        (
            geometric.radius_graph(x, 2, batch, loop, k, flow),
            (distances, k, allowed & (distances < 2)),
        ),
    ):
        assert_same(
            edges.flip(0) if flow == "source_to_target" else edges, nearest_pairs(*expected)
        )


def test_duplicates_get_k_edges_and_no_loop():
    assert geometric.knn_graph(torch.zeros(4), 1).tolist() == [[1, 0, 0, 0], [0, 1, 2, 3]]


@pytest.mark.parametrize("most", [200, 2**40])
def test_huge_limit_takes_no_more_than_is_found(most):
    x = torch.rand(300, 2, dtype=torch.float64)
    distances = torch.cdist(x[:9], x)
    assert_same(geometric.knn(x, x[:9], most), nearest_pairs(distances, most, distances >= 0))
    for r in (0.1, 0.9):
        edges = geometric.radius(x, x[:9], r, max_num_neighbors=most)
        assert_same(edges, nearest_pairs(distances, most, distances < r))


def test_one_cloud_needs_only_one_batch():
    x, batch = clouds(9)
    assert_same(geometric.knn(x, x, 2, batch * 0), geometric.knn(x, x, 2))
    with pytest.raises(ValueError, match="several clouds need both batch_x and batch_y"):
        geometric.knn(x, x, 2, batch_y=batch)


@pytest.mark.parametrize("count", [0, 40])
def test_fps_from_first_points(device, count):
    x, batch = clouds(count)
    picks = geometric.fps(x.to(device), batch.to(device), 0.3, random_start=False)
    assert_same(picks, reference.farthest_points(x.T[None], ratio=0.3, batch=batch)[0])
    assert len(geometric.fps(x.to(device))) == count // 2


def test_fps_starts_anywhere_and_follows_the_seed(device):
    x, batch = torch.rand(300, 2, device=device), torch.arange(300, device=device) // 3
    runs = []
    for _ in range(2):
        torch.manual_seed(1)
        runs.append(geometric.fps(x, batch, 0.1))
    assert_same(*runs)
    assert (runs[0] % 3).bincount(minlength=3).min() > 20


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
def test_interpolation_and_its_gradient(device, dtype):
    """The last cloud has fewer than k points, and some positions are those of points."""
    batch_x, batch_y = torch.tensor([0] * 9 + [2] * 2), torch.tensor([0] * 5 + [2] * 4)
    x, pos_x, pos_y = (torch.randn(shape).to(dtype) for shape in ((11, 5), (11, 3), (9, 3)))
    pos_y[:2] = pos_x[:2]
    squared = (pos_y.double()[:, None] - pos_x.double()).square().sum(2)
    rows, columns = nearest_pairs(squared, 3, batch_y[:, None] == batch_x)
    weights = torch.zeros_like(squared)
    weights[rows, columns] = 1 / squared[rows, columns].clamp(min=1e-16)
    weights /= weights.sum(1, keepdim=True)

    leaf = x.to(device).requires_grad_()
    out = geometric.knn_interpolate(leaf, *(t.to(device) for t in (pos_x, pos_y, batch_x, batch_y)))
    assert out.dtype == dtype
    assert_near(out, weights @ x.detach().double())
    assert_near(torch.autograd.grad(out.sum(), leaf)[0], weights.sum(0)[:, None].expand(-1, 5))


def test_interpolation_keeps_a_nan_in_its_cloud():
    x, positions = torch.tensor([[torch.nan], [2], [torch.nan]]), torch.rand(3, 2)
    batch_x, batch_y = torch.tensor([0, 1, 3]), torch.tensor([0, 1, 2])
    out = geometric.knn_interpolate(x, positions, positions, batch_x, batch_y)
    assert_same(out, torch.tensor([[torch.nan], [2], [0]]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: geometric.fps(x[None]), r"fps: x must have shape \[points, Dp\]"),
        (lambda x: geometric.knn(x, x[:, :2], 1), "knn: the points and the queries must have as"),
        (lambda x: geometric.knn_graph(x, 1, flow="up"), "knn_graph: flow must be"),
        (lambda x: geometric.knn_graph(x, -1), "must not be negative, but got -1"),
        (lambda x: geometric.knn_interpolate(x[1:], x, x), r"but got \[4, 3\] and \[5, 3\]"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.rand(5, 3))


@pytest.mark.machinery
@pytest.mark.parametrize("name", ARGUMENTS)
@pytest.mark.parametrize("way", ["script", "compile"])
def test_can_be_scripted_and_compiled(name, way):
    x, batch = clouds(30)
    function = getattr(geometric, name)
    arguments = {
        "fps": (x, batch, 0.5, False),
        "knn": (x, x, 3, batch, batch),
        "knn_graph": (x, 3, batch),
        "knn_interpolate": (x, x, x + 1, batch, batch),
        "radius": (x, x, 1.5, batch, batch),
        "radius_graph": (x, 1.5, batch),
    }[name]
    if way == "script":
        other = torchscript().script(function)
    else:
        other = torch.compile(function, backend="aot_eager", fullgraph=True)
    assert_same(other(*arguments), function(*arguments))
