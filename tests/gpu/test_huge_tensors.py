"""More than 2³¹ elements, where a 32-bit offset would wrap."""

import pytest
import torch

import warpbox
from tests.boxes.reference import random_boxes
from tests.support import assert_near, assert_same


@pytest.fixture
def large_gpu(gpu):
    torch.cuda.empty_cache()
    if torch.cuda.mem_get_info()[0] < 30 * 2**30:
        pytest.skip("needs 30 GiB of free GPU memory")
    yield gpu
    torch.cuda.empty_cache()


def test_pairwise_iou(large_gpu):
    a, b = random_boxes(2, 47_000).float().to(large_gpu)
    tail = a[-3:].clone().requires_grad_()
    values, tail_values = warpbox.box_iou(a.requires_grad_(), b), warpbox.box_iou(tail, b)
    assert_same(values[-3:], tail_values)
    values.backward(values.detach())
    tail_values.backward(tail_values.detach())
    assert_near(a.grad[-3:], tail.grad, precision=torch.float16)  # Long sums in another order.


def test_aligned_loss(large_gpu):
    pred = torch.zeros(2**29 + 5, 4, dtype=torch.uint8, device=large_gpu)
    pred[-1, 2:] = 2
    loss = warpbox.box_iou_loss(pred, pred[-1], kind="iou")
    assert loss[-2:].tolist() == [1, 0]
