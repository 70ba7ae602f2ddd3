"""spatial_order. Its contract rows check the exact order of points on a line."""

import pytest
import torch

import warpbox
from tests.points.clouds import KINDS, awkward_cloud
from tests.support import assert_same


def assert_permutes(order):
    assert_same(order.sort()[0], torch.arange(order.shape[1]).expand_as(order))


def typical_step(points):
    """The median distance between consecutive points of `[Dp, N]`, where they differ."""
    steps = points.diff().norm(dim=0)
    return steps[steps > 0].median()


def assert_local(device, positions):
    order = warpbox.spatial_order(positions.to(device)).cpu()
    assert_permutes(order)
    nearest = warpbox.knn(positions, 2)[1][0, 1]
    assert typical_step(positions[0, :, order[0]]) < 4 * nearest[nearest > 0].median()


@pytest.mark.parametrize("kind", KINDS)
def test_consecutive_points_are_close(device, kind):
    assert_local(device, awkward_cloud(kind, 2500))


@pytest.mark.machinery
def test_cloud_that_takes_two_sorts_on_a_gpu(device):
    assert_local(device, awkward_cloud("outliers", 2**18 + 100))


@pytest.mark.parametrize("shape", [(1, 1, 33), (3, 2, 700), (1, 7, 2048), (2, 3, 2049)], ids=str)
def test_each_cloud_is_permuted(device, shape):
    assert_permutes(warpbox.spatial_order(torch.randn(shape, device=device)).cpu())


def test_packed_clouds_keep_their_spans(device):
    batch = torch.arange(5).repeat_interleave(torch.tensor([1, 40, 2100, 3, 200]))
    positions = torch.randn(1, 3, len(batch), device=device)
    order = warpbox.spatial_order(positions, batch.to(device)).cpu()
    assert_permutes(order)
    assert_same(batch[order[0]], batch)


def test_unsorted_ids(device, refuses_index):
    ids = torch.tensor([0, 1, 0], device=device)
    with refuses_index("warpbox.spatial_order: batch must be sorted, but got 0 after 1"):
        warpbox.spatial_order(torch.rand(1, 3, 3, device=device), ids)
