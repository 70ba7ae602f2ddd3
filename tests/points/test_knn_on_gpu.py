"""CUDA's two searches: brute force, and the tree, which the tiny GPU takes from 65 points on."""

import pytest
import torch

import warpbox
from tests.points.clouds import KINDS, awkward_cloud
from tests.points.test_knn import assert_exact
from tests.simulator import TINY_GPU
from tests.support import dtype_id


@pytest.mark.machinery
@pytest.mark.parametrize(
    ("shape", "queries"), [((32, 3, 1024), None), ((1, 3, 8000), 9), ((1, 16, 9000), 9)], ids=str
)
def test_brute_force_is_one_kernel(simulator, shape, queries):
    positions = torch.rand(shape, device="cuda")
    query = queries and positions[..., :queries]
    assert len(simulator.log(lambda: warpbox.knn(positions, 2, query)).operations) == 1


@pytest.mark.machinery
def test_large_cloud_takes_one_sort(simulator):
    """With k = 1 the tree is built, but the search has nothing to find."""
    positions = torch.rand(1, 3, 200_000, device="cuda")
    log = simulator.log(lambda: warpbox.knn(positions, 1))
    assert (len(log.names("kernel")), len(log.operations)) == (10, 11)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
@pytest.mark.parametrize(("dims", "count"), [(8, 31), (9, 32), (16, 33), (17, 65), (40, 97)])
def test_tiles_of_points_and_axes(gpu, dims, count, dtype):
    positions = torch.randint(3, (3, dims, count)).to(dtype)
    positions[1, -1, 5] = torch.inf
    assert_exact(gpu, positions, 5)


def test_brute_force_takes_turns_with_heaps_in_global_memory(simulator):
    assert_exact(
        TINY_GPU, torch.randn(1, 2, 45).double(), 32, query=torch.randn(1, 2, 1100).double()
    )


def test_brute_force_reads_whole_sectors(simulator):
    positions = torch.rand(2, 16, 128, device="cuda")
    assert simulator.trace(lambda: warpbox.knn(positions, 4)).loads.efficiency == 1


@pytest.mark.parametrize("count", [65, 1024, 1025, 2048, 2049, 4100])
def test_tree_of_one_block_and_of_several(simulator, count):
    assert_exact(
        TINY_GPU, torch.randn(1, 3, count).round(decimals=1), 3, query=torch.randn(1, 3, 20)
    )


@pytest.mark.parametrize("dims", [1, 5])
def test_tree_keeps_clouds_apart(simulator, dims):
    positions = torch.randn(1, dims, 2300).double()
    positions[0, 0, ::7] = torch.inf
    batch, query_batch = (torch.randint(9, (count,)).sort()[0] for count in (2300, 40))
    query = torch.randn(1, dims, 40).double()
    assert_exact(TINY_GPU, positions, 3, query=query, batch=batch, query_batch=query_batch)
    assert_exact(TINY_GPU, positions[..., :300].reshape(3, dims, 100), 4)


@pytest.mark.machinery
@pytest.mark.parametrize("kind", KINDS)
def test_search_does_little_work_on_any_cloud(simulator, kind):
    """Comparing all pairs would take a warp three loads for each point."""
    count = 6200
    positions = awkward_cloud(kind, count).to(TINY_GPU)
    found = []
    search = simulator.trace(lambda: found.extend(warpbox.knn(positions, 3)))[-1]
    assert search.loads.requests / (count / 32) < 3 * count / 5
    assert torch.equal(found[0].cpu(), warpbox.knn(positions.cpu(), 3)[0])


@pytest.mark.parametrize("count", [9, 100], ids=["brute force", "tree"])
def test_query_in_a_cloud_without_points_finds_none(simulator, count):
    batch = torch.arange(count) * 3 // count * 2 + 1  # 1, 3 and 5
    positions, query = torch.randn(1, 2, count), torch.randn(1, 2, 7)
    assert_exact(TINY_GPU, positions, 2, query=query, batch=batch, query_batch=torch.arange(7))
