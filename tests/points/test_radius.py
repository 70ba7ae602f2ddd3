"""`knn` with a radius."""

import pytest
import torch
from scipy.spatial import cKDTree

import warpbox
from tests.points.test_knn import assert_exact
from tests.simulator import TINY_GPU
from tests.support import assert_same, dtype_id


def test_keeps_the_nearest_that_are_strictly_inside(device):
    positions = torch.tensor([[[0.0, 2, 1, -0.5, 1.5]]], device=device)
    for k, expected in ((3, [0, 3, 2]), (6, [0, 3, 2, 4, -1, -1])):
        neighbors, distances = warpbox.knn(positions, k, radius=2)
        assert neighbors[0, :, 0].tolist() == expected
        assert_same(distances.isinf(), neighbors < 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
def test_agrees_with_comparing_the_distances(device, dtype):
    """The radius is one of the distances, or the next number, where its square may mislead."""
    positions = torch.rand(1, 3, 12, dtype=dtype, device=device)
    neighbors, distances = warpbox.knn(positions, 12)
    some = distances[0, 1:, :2].flatten().cpu()
    for radius in torch.cat([some, some.nextafter(some + 1)]).tolist():
        found, _ = warpbox.knn(positions, 12, radius=radius)
        assert_same(found, neighbors.where(distances < radius, -1))


@pytest.mark.parametrize(("radius", "found"), [(0, 0), (1e-30, 2), (1e300, 3), (torch.inf, 3)])
def test_extreme_radii(device, radius, found):
    positions = torch.tensor([[[0.0, 0, 1e18]]], device=device)
    neighbors, _ = warpbox.knn(positions, 3, radius=radius)
    assert (neighbors[0, :, 0] >= 0).sum() == found


@pytest.mark.parametrize("k", [4, 64, 280])
def test_lists_of_all_lengths(device, k):
    assert_exact(device, torch.randn(1, 2, 300) ** 3, k, 0.3)


def test_tree_on_a_gpu(simulator):
    assert_exact(TINY_GPU, torch.randint(8, (1, 3, 300)).float(), 20, 2)


def test_counts_equal_scipys():
    points = torch.rand(20_000, 3, dtype=torch.float64)
    neighbors, _ = warpbox.knn(points.T[None], 64, radius=0.05)
    expected = cKDTree(points).query_ball_point(points, 0.05, return_length=True)
    assert (neighbors[0] >= 0).sum(0).tolist() == expected.tolist()


@pytest.mark.machinery
def test_search_is_pruned(simulator):
    positions = torch.rand(1, 3, 3000, device=TINY_GPU)
    whole, limited = (
        simulator.trace(lambda r=radius: warpbox.knn(positions, 40, radius=r))[-1].loads.requests
        for radius in (None, 0.03)
    )
    assert limited < whole / 2
