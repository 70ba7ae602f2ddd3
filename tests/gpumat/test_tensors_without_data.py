"""A mat never reads or writes memory that a tensor only pretends to have."""

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode

from tests.gpumat.support import assert_holds
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")
IMAGE = np.arange(6, dtype="f4").reshape(2, 3)


def freed(device="cpu"):
    tensor = torch.ones(2, 3, device=device)
    tensor.untyped_storage().resize_(0)
    return tensor


def fake(device="cpu"):
    with FakeTensorMode():
        return torch.ones(2, 3, device=device)


WITHOUT_DATA = [
    freed,
    fake,
    lambda device="cpu": torch._efficientzerotensor([2, 3], device=device),
    lambda device="cpu": torch._to_functional_tensor(torch.ones(2, 3, device=device)),
]


@pytest.mark.parametrize("make", WITHOUT_DATA)
def test_such_a_tensor_is_refused(backend, make):
    mat = GpuMat(IMAGE)
    for call in (lambda: GpuMat.from_tensor(make(backend)), lambda: mat.upload(make())):
        with pytest.raises(ValueError, match="must hold its values"):
            call()
    assert_holds(mat, IMAGE)


@pytest.mark.parametrize("use", [GpuMat.download, GpuMat.clone, lambda mat: mat.setTo(1)])
def test_memory_that_is_freed_under_a_mat(backend, use):
    mat = GpuMat.from_tensor(tensor := torch.ones(2, 3, device=backend))
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="must hold its values"):
        use(mat)


def in_fake_mode(function):
    with FakeTensorMode():
        return function()


@pytest.mark.parametrize(
    "run", [in_fake_mode, lambda function: torch.func.functionalize(function)()]
)
def test_modes_that_trace_tensors_leave_mats_alone(run):
    mat, results = GpuMat(IMAGE), []

    def work():
        results.append(gpumat.scale(gpumat.flip(mat.clone(), 1), 2))
        results.append(GpuMat(2, 3, gpumat.CV_32F, 7))
        results.append(gpumat.box_iou(*[GpuMat(1, 4, gpumat.CV_32F, 1)] * 2, fmt="xywh"))

    run(work)
    assert_holds(results[0], IMAGE[:, ::-1] * 2)
    assert_holds(results[1], np.full((2, 3), 7, "f4"))
    assert_holds(results[2], np.ones((1, 1), "f4"))
