"""More than 2³¹ elements, where a 32-bit offset would wrap."""

import pytest
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

import warpbox
from tests.boxes import reference
from tests.contract.table import every_row
from tests.support import assert_near

FAR = 2**31 + 8


def require_memory(device, gibibytes):
    if device.type == "cuda":
        torch.cuda.empty_cache()
        if torch.cuda.mem_get_info()[0] < gibibytes * 2**30:
            pytest.skip(f"needs {gibibytes} GiB of free memory on a real GPU")


@pytest.mark.machinery  # The sanitizers would shadow all of that memory.
@every_row
def test_elements_that_lie_far_apart(device, row):
    """Each dimension in turn spans 2³¹ elements of memory, of which only a few are touched."""
    require_memory(device, 5)
    arguments = row.make(3, device, torch.float16)
    expected = row.expected(arguments)
    memory = torch.empty(2 * FAR + 2**20, dtype=torch.uint8, device=device)
    for name in row.tensor_names:
        (tensor, *others), form = tree_flatten(arguments[name])  # Of a list, the first will do.
        if tensor.itemsize > 2:
            continue
        for dim in (dim for dim, size in enumerate(tensor.shape) if size > 1):
            strides = list(tensor.contiguous().stride())
            strides[dim] = FAR // (tensor.shape[dim] - 1)
            apart = (
                memory.view(tensor.dtype).as_strided(tensor.shape, strides).copy_(tensor.detach())
            )
            apart = apart.detach().requires_grad_(tensor.requires_grad)
            given = arguments | {name: tree_unflatten([apart, *others], form)}
            for actual, right in zip(row.evaluate(given), expected, strict=True):
                assert_near(actual, right)


def test_pairwise_iou(gpu):
    require_memory(gpu, 30)
    a, b = reference.random_boxes(2, 47_000).float().to(gpu)
    values = warpbox.box_iou(a.requires_grad_(), b)
    values.backward(values.detach())
    tail = a.detach()[-3:].double().cpu().requires_grad_()
    expected = reference.box_iou(tail, b.double().cpu())
    expected.backward(expected.detach())
    assert_near(values[-3:], expected)
    assert_near(a.grad[-3:], tail.grad, precision=torch.float16)  # Sums of 47,000 float32 terms.


def test_aligned_loss(gpu):
    require_memory(gpu, 30)
    pred = torch.zeros(2**29 + 5, 4, dtype=torch.uint8, device=gpu)
    pred[-1, 2:] = 2
    loss = warpbox.box_iou_loss(pred, pred[-1], kind="iou")
    assert loss[-2:].tolist() == [1, 0]
