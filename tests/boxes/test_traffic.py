"""How the CUDA kernels use memory and launches, as the simulator counts them."""

import pytest
import torch

import warpbox
from tests.boxes.reference import random_boxes


@pytest.mark.parametrize(
    ("shape", "least_efficiency", "least_width"),
    [((64, 512), 1, 16), ((2048, 4), 1, 16), ((2048, 3), 0.8, 3.8), ((64, 511), 0.8, 3.8)],
    ids=str,
)
def test_pairwise_is_coalesced(simulator, shape, least_efficiency, least_width):
    a, b = (random_boxes(count).float().cuda() for count in shape)
    totals = simulator.trace(lambda: warpbox.box_iou(a, b))
    assert totals.stores.efficiency >= least_efficiency
    assert totals.stores.bytes_per_lane >= least_width
    assert totals.loads.efficiency > 0.98


def test_large_pairwise_backward_takes_one_pass(simulator):
    a, b = (random_boxes(count).float().cuda().requires_grad_() for count in (256, 384))
    values = warpbox.box_iou(a, b)
    kernels = simulator.log(lambda: values.backward(torch.ones_like(values))).names("kernel")
    assert len(kernels) == 3
    assert sum("PairwiseIouBackward" in name for name in kernels) == 1


@pytest.mark.parametrize("rows", [128, 256])
def test_pairwise_backward_is_coalesced_both_ways_round(simulator, rows):
    a, b = (random_boxes(count).float().cuda().requires_grad_() for count in (rows, 384))
    values = warpbox.box_iou(a, b)
    totals = simulator.trace(lambda: values.backward(torch.ones_like(values)))
    assert totals.loads.efficiency == totals.stores.efficiency == 1


@pytest.mark.parametrize(("dtype", "box_bytes"), [(torch.float32, 16), (torch.float16, 8)], ids=str)
def test_loss_moves_a_box_at_a_time(simulator, dtype, box_bytes):
    pred, target = random_boxes(2, 1024).to("cuda", dtype)
    forward = simulator.trace(lambda: warpbox.box_iou_loss(pred, target, reduction="sum"))
    assert (forward.loads.efficiency, forward.loads.bytes_per_lane) == (1, box_bytes)
    loss = warpbox.box_iou_loss(pred.requires_grad_(), target)
    backward = simulator.trace(lambda: loss.backward(torch.ones_like(loss)))
    assert (backward.stores.efficiency, backward.stores.bytes_per_lane) == (1, 16)


@pytest.mark.parametrize(("count", "forward_launches"), [(256, 1), (5000, 2)])
def test_loss_step_takes_few_launches(simulator, count, forward_launches):
    pred, target = random_boxes(2, count).float().cuda()
    pred.requires_grad_()
    step = simulator.log(lambda: warpbox.box_iou_loss(pred, target, reduction="mean").backward())
    assert len(step.names("kernel")) == forward_launches + 1
