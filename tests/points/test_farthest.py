"""Farthest-point sampling equals the plain algorithm, pick for pick."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.points import reference
from tests.points.clouds import KINDS, awkward_cloud
from tests.support import assert_same, dtype_id

# Enough for a tree, on the CPU and on a GPU.
TREE = {"cpu": (2100, 700), "cuda": (8300, 260)}


def assert_exact(device, positions, count=None, ratio=None, **others):
    """The reference rounds as the kernels do, so even ties must agree."""
    on_device = {name: tensor.to(device) for name, tensor in others.items()}
    assert_same(
        warpbox.farthest_points(positions.to(device), count, ratio, **on_device),
        reference.farthest_points(positions, count, ratio, **others),
    )


def ids_of(sizes):
    return torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes)) * 3 - 4


def test_by_hand(device):
    line = torch.tensor([[[0.0, 1, 10, 4, 6, 10]]], device=device)
    assert warpbox.farthest_points(line, 6).tolist() == [[0, 2, 3, 4, 1, 5]]
    assert warpbox.farthest_points(line, 3, start=3).tolist() == [[3, 2, 0]]
    assert warpbox.farthest_points(line.expand(2, 1, 6), 1, start=[5, 1]).tolist() == [[5], [1]]


def test_points_that_are_not_finite_come_last_even_as_a_start(device):
    line = torch.tensor([[[torch.nan, 1, torch.inf, 1, 5]]], device=device)
    for start in (None, 2):
        assert warpbox.farthest_points(line, 5, start=start).tolist() == [[1, 4, 3, 0, 2]]
    assert warpbox.farthest_points(line * torch.nan, 3, start=4).tolist() == [[0, 1, 2]]


def test_distances_that_overflow_tie(device):
    assert_exact(device, torch.randn(1, 2, 20) * 1e20, 20)


@given(
    seed=st.integers(0, 999),
    sizes=st.lists(st.integers(1, 70), min_size=1, max_size=4),
    dims=st.integers(1, 5),
    packed=st.booleans(),
    quota=st.integers(0, 9) | st.floats(0, 0.3),
    coarseness=st.sampled_from([0, 1, 1000]),
    dtype=st.sampled_from([torch.float32, torch.float64]),
)
def test_equals_the_plain_algorithm(device, seed, sizes, dims, packed, quota, coarseness, dtype):
    torch.manual_seed(seed)
    sizes = sizes if packed else [sizes[0]] * len(sizes)
    shape = (1, dims, sum(sizes)) if packed else (len(sizes), dims, sizes[0])
    points = (torch.randn(shape, dtype=dtype) * coarseness).round()
    points = points.where(torch.rand(shape) > 0.03, points / 0)
    others = {"batch": ids_of(sizes)} if packed else {}
    if seed % 2:
        others["start"] = (torch.rand(len(sizes)) * torch.tensor(sizes)).int()
    if isinstance(quota, float):
        assert_exact(device, points, ratio=quota, **others)
    else:
        assert_exact(device, points, quota if packed else min(quota, sizes[0]), **others)


@pytest.mark.parametrize("kind", KINDS)
def test_tree_of_an_awkward_cloud_to_its_last_point(kind):
    assert_exact("cpu", awkward_cloud(kind, 2100), ratio=1, start=torch.tensor(1234))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
@pytest.mark.parametrize("dims", [1, 2, 3, 4, 17])
def test_tree_of_a_shuffled_lattice(dims, dtype):
    side = round(3000 ** (1 / dims)) + 1
    assert_exact("cpu", torch.randint(side, (2, dims, 2101)).to(dtype), 800)


@given(seed=st.integers(0, 999), sizes=st.lists(st.integers(1, 4600), min_size=2, max_size=5))
def test_packed_clouds_are_sampled_as_if_alone(seed, sizes):
    """Trees begin and end anywhere in a row. The first 300 picks alone get no tree."""
    torch.manual_seed(seed)
    points = torch.randint(30, (1, 3, sum(sizes))).float()
    picks = warpbox.farthest_points(points, ratio=0.5, batch=ids_of(sizes))[0]
    first = 0
    for size, own in zip(sizes, picks.split([(size + 1) // 2 for size in sizes]), strict=True):
        cloud = points[..., first : first + size]
        for count in (len(own), min(len(own), 300)):
            assert_same(own[:count] - first, warpbox.farthest_points(cloud, count)[0])
        first += size


@pytest.mark.parametrize("size", [31, 32, 33, 256, 257, 2300, 2500])
def test_rows_of_warps_in_shared_and_in_global_memory(gpu, size):
    points = torch.randint(9, (2, 3, size)).float()
    points[0, 0, -1] = 99
    assert_exact(gpu, points, 12)


def test_a_gpu_picks_every_point_once(gpu):
    assert_exact(gpu, torch.randint(3, (1, 2, 70)).float(), 70)


@pytest.mark.parametrize(("dims", "dtype"), [(3, torch.float32), (4, torch.float64)], ids=str)
def test_tree_between_small_clouds(device, dims, dtype):
    size, count = TREE[device.type]
    points = torch.randint(12, (1, dims, size + 46)).to(dtype)
    points[0, 1, ::9] = torch.nan
    assert_exact(device, points, count, batch=ids_of([45, size, 1]))


def test_tree_of_a_cloud_with_few_distinct_points(device):
    size, count = TREE[device.type]
    points = torch.full((1, 3, size), torch.nan)
    points[..., -200:] = torch.randint(3, (3, 200))
    assert_exact(device, points, count)


@pytest.mark.machinery
def test_trees_of_three_levels_on_a_gpu(gpu):
    """The second cloud lies across the end of the first node of 131,072 points."""
    sizes = [125_000, 9000]
    points, batch = torch.rand(1, 3, sum(sizes)), ids_of(sizes)
    assert_same(
        warpbox.farthest_points(points.to(gpu), 256, batch=batch.to(gpu)),
        warpbox.farthest_points(points, 256, batch=batch),
    )


@pytest.mark.machinery
def test_packed_clouds_of_one_to_a_million_points():
    sizes = [1, 1_000_000, 2, 1000]
    assert_exact("cpu", torch.rand(1, 3, sum(sizes)), 450, batch=ids_of(sizes))


@pytest.mark.parametrize("equal", [False, True])
def test_large_cloud_is_not_compared_pairwise(equal):
    """Every pass over all points would outlast any test run."""
    points = torch.rand(1, 3, 400_000) * (not equal)
    picks = warpbox.farthest_points(points, ratio=1)[0]
    assert_same(picks if equal else picks.sort()[0], torch.arange(400_000))


def test_lidar_in_survey_coordinates(test_data):
    points = torch.from_numpy(np.load(test_data / "data/isprs/samp24.npz")["xyz"]).T[None]
    assert_exact("cpu", points, ratio=1)


@pytest.mark.parametrize(
    ("ratio", "counts"), [(0.07, [1, 1, 7]), (np.float32(0.5), [1, 5, 50]), (0, [0] * 3)]
)
def test_a_share_of_each_cloud(device, ratio, counts):
    points = torch.rand(1, 2, 111, device=device)
    batch = torch.tensor([0] * 2 + [1] * 9 + [2] * 100, device=device)
    picks = warpbox.farthest_points(points, ratio=ratio, batch=batch)
    assert batch[picks[0]].bincount(minlength=3).tolist() == counts
    assert warpbox.farthest_points(points[..., 11:], ratio=ratio).shape == (1, counts[2])


@pytest.mark.parametrize("count", [0.25, 1.0, np.float32(0.25)], ids=repr)
def test_fractional_count_points_to_ratio(count):
    with pytest.raises(ValueError, match=r"count must be an integer, .* pass ratio="):
        warpbox.farthest_points(torch.rand(1, 2, 8), count)


@pytest.mark.parametrize("start", [-1, 2])
def test_start_outside_its_cloud(device, refuses_index, start):
    points, batch = torch.rand(1, 3, 7, device=device), ids_of([5, 2]).to(device)
    with refuses_index(f"start must lie in [0, 2) for cloud 1, but got {start}"):
        warpbox.farthest_points(points, 1, batch=batch, start=[4, start])


def test_unsorted_ids(device):
    ids = torch.tensor([0, 1, 0, 1], device=device)
    with pytest.raises(IndexError, match="batch must be sorted, but got 0 after 1 at place 2"):
        warpbox.farthest_points(torch.rand(1, 3, 4, device=device), 2, batch=ids)


def test_vmap_of_one_start_for_all_clouds():
    points, starts = torch.rand(2, 3, 9), torch.tensor([4, 0, 8])
    assert_same(
        torch.vmap(lambda start: warpbox.farthest_points(points, 3, start=start))(starts),
        torch.stack([warpbox.farthest_points(points, 3, start=start) for start in starts]),
    )


def test_vmap_of_packed_clouds_is_refused():
    sample = torch.vmap(lambda points: warpbox.farthest_points(points, 1, batch=ids_of([2, 3])))
    with pytest.raises(RuntimeError, match="under vmap, batch must be None"):
        sample(torch.rand(2, 1, 3, 5))


def test_operations_on_the_stream(simulator):
    small, large = torch.rand(4, 3, 1024, device="cuda"), torch.rand(1, 3, 8200, device="cuda")
    batch = ids_of([1000, 24]).cuda()
    logs = (
        simulator.log(lambda: warpbox.farthest_points(small, 2)),
        simulator.log(lambda: warpbox.farthest_points(small[:1], 2, batch=batch)),
        simulator.log(lambda: warpbox.farthest_points(large, 256)),
    )
    assert [len(log.operations) for log in logs] == [1, 3, 8]


def test_passes_over_global_memory_coalesce(simulator):
    points = torch.rand(1, 3, 4096, device="cuda")
    trace = simulator.trace(lambda: warpbox.farthest_points(points, 4))
    assert min(trace.loads.efficiency, trace.stores.efficiency) > 0.95
