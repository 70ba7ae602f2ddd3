"""Every loop over tiles, with several tiles that all differ, and a ragged last one."""

import pytest
import torch

import warpbox
from tests.boxes import reference
from tests.boxes.reference import random_boxes
from tests.boxes.test_iou import assert_matches_reference
from tests.simulator import TINY_GPU
from tests.support import assert_near, assert_same, dtype_id


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=dtype_id)
def test_each_target_of_several_tiles_rescues_its_own_anchor(device, dtype):
    """Target t overlaps anchor t alone, by an IoU of its own that only the rescue accepts."""
    count = 600
    left = torch.arange(count) * 4096

    def strips(widths):
        return torch.stack([left, 0 * left, left + widths, 0 * left + 1], -1).to(dtype)

    targets = torch.stack([strips(1 + torch.randperm(count)) for _ in range(2)])
    order = torch.randperm(count)
    anchors = strips(4000)[order]
    matches, iou = warpbox.match_boxes(targets.to(device), anchors.to(device), 0.9, 0.5, True)
    assert_same(matches, order.expand(2, count))
    assert_same(iou, ((targets[..., 2] - targets[..., 0]) / 4000)[:, order].to(iou.dtype))


def test_first_target_wins_a_tie_across_tiles(device):
    targets = random_boxes(200).float().repeat(3, 1)
    anchors = random_boxes(70).float()
    actual = warpbox.match_boxes(targets.to(device), anchors.to(device), 0.95, 0.7, True)
    assert_same(actual, reference.match_boxes(targets, anchors, 0.95, 0.7, True))


@pytest.mark.parametrize("shape", [(140, 1100), (300, 600)], ids=str)
def test_matrix_with_several_tiles_each_way(device, shape):
    a, b = (random_boxes(count, fmt="cxcywh") for count in shape)
    assert_matches_reference("box_iou", device, a, b, fmt="cxcywh", kind="iof")


def test_sum_with_several_pairs_to_a_thread(device):
    """More pairs than a GPU of 132 multiprocessors starts threads for."""
    pred, target = random_boxes(550, 1), random_boxes(520)
    loss = warpbox.box_iou_loss(pred.to(device), target.to(device), reduction="mean")
    expected = reference.box_iou_loss(pred, target, reduction="mean")
    torch.testing.assert_close(loss.cpu(), expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize("kind", reference.KINDS)
@pytest.mark.parametrize("transposed", [False, True])
def test_both_gradients_of_a_large_matrix(device, kind, transposed):
    """A GPU takes these in one pass, along whichever way the incoming gradient is stored."""
    fmt = "cxcywh" if transposed else "xyxy"
    a, b = (random_boxes(2, count, fmt=fmt).float() for count in (259, 289))
    a[:, :9], b[:, :5] = b[:, 20:29], 0
    grad = torch.rand(2, 289, 259).mT if transposed else torch.rand(2, 259, 289)

    def gradients(function, *given):
        leaves = [boxes.requires_grad_() for boxes in given[:2]]
        return torch.autograd.grad(function(*leaves, fmt, kind), leaves, given[2])

    actual = gradients(warpbox.box_iou, *(x.to(device) for x in (a, b, grad)))
    expected = gradients(reference.box_iou, *(x.double() for x in (a, b, grad)))
    for result, exact in zip(actual, expected, strict=True):
        assert_near(result, exact)


def test_both_gradients_in_the_tallest_tiles(simulator):
    """The second simulated GPU is so small that this matrix fills it."""
    a, b = (random_boxes(count).float() for count in (530, 257))
    assert_matches_reference("box_iou", TINY_GPU, a, b, kind="giou")
