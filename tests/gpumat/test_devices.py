"""Mats beside a GPU: kinds of memory, pools, forked workers, and the first use of CUDA."""

import ctypes

import numpy as np
import pytest
import torch

from tests.gpu.support import busy_stream
from tests.gpumat.support import assert_holds
from tests.processes import in_forked_child, run_python
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("gpu")
ONES = np.ones((6, 10), "f4")


@pytest.mark.usefixtures("allocator_cache")
def test_a_pool_reserves_memory_ahead(gpu):
    torch.cuda.empty_cache()
    gpumat.setBufferPoolConfig(gpu, 64 << 20, 2)
    gpumat.setBufferPoolUsage(True)
    pool = gpumat.BufferPool(gpumat.Stream(device=gpu))
    gpumat.setBufferPoolUsage(False)
    reserved = torch.cuda.memory_reserved()
    buffers = [pool.getBuffer(4096, 4096, gpumat.CV_8UC3) for _ in range(2)]
    assert torch.cuda.memory_reserved() == reserved >= sum(4096 * mat.step for mat in buffers)


def test_devices_do_not_mix(gpu):
    here, there = GpuMat(ONES, device="cpu"), GpuMat(ONES * 2, device=gpu)
    for message, call in {
        "dst must be on cuda": lambda: there.copyTo(here),
        "boxes2 must be on cpu": lambda: gpumat.box_iou(here, there),
        "stream must be on cpu": lambda: here.setTo(0, gpumat.Stream(device=gpu)),
        "address must be on cpu": lambda: gpumat.createGpuMatFromCudaMemory(
            1, 1, 0, there.cudaPtr(), device="cpu"
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert_holds(here, ONES)


def test_choosing_a_gpu_chooses_it_for_pytorch_too(second_gpu):
    with torch.cuda.device(0):
        gpumat.setDevice(1)
        assert (gpumat.getDevice(), torch.cuda.current_device()) == (1, 1)
        assert GpuMat(ONES).device == second_gpu


class Relabelled:
    """Exports a tensor under another of DLPack's device types, as CuPy does for such memory."""

    def __init__(self, tensor, device_type):
        self.tensor, self.device_type = tensor, device_type

    def __dlpack_device__(self):
        return self.device_type, 0

    def __dlpack__(self, stream):
        self.stream, capsule = stream, self.tensor.__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
            ("PyCapsule_GetPointer", ctypes.pythonapi)
        )
        # A DLTensor begins with its data's address, and then its device's type and number.
        (ctypes.c_int32 * 2).from_address(get_pointer(capsule, b"dltensor") + 8)[:] = (
            self.__dlpack_device__()
        )
        return capsule


@pytest.mark.parametrize("index", [0, 1])
def test_managed_memory(simulator, index):
    runtime, address = ctypes.CDLL(None), ctypes.c_void_p()
    with torch.cuda.device(index):
        assert (
            runtime.cudaMallocManaged(ctypes.byref(address), ctypes.c_size_t(ONES.nbytes), 1) == 0
        )
    memory = torch.frombuffer(
        (ctypes.c_float * 60).from_address(address.value), dtype=torch.float32
    )
    array = Relabelled(memory.view(6, 10).fill_(1), device_type=13)
    runtime.cudaMemsetAsync(address, 0, ctypes.c_size_t(4), None)  # The producer is still at work.
    mat = gpumat.as_gpumat(array)
    assert (mat.cudaPtr(), mat.device.index, array.stream) == (address.value, index, 1)
    assert gpumat.scale(mat, 2).download().sum() == 2 * (ONES.size - 1)
    runtime.cudaFree(address)


def test_pinned_memory_is_the_hosts():
    mat = gpumat.as_gpumat(Relabelled(torch.ones(6, 10).pin_memory(), device_type=3))
    assert mat.device.type == "cpu"
    assert_holds(mat, ONES)


def use_host_mats():
    stream, array = gpumat.Stream(device="cpu"), ONES.copy()
    (event := gpumat.Event()).record(stream)
    stream.waitEvent(event)
    over = gpumat.createGpuMatFromCudaMemory(6, 10, gpumat.CV_32F, array.ctypes.data, device="cpu")
    for mat in (GpuMat(ONES, device="cpu"), gpumat.as_gpumat(array), over):
        flipped = gpumat.flip(mat, 1, stream=stream)
        stream.waitForCompletion()
        assert flipped.clone().to_tensor().sum() == ONES.size
    gpumat.setDevice("cpu")
    assert_holds(GpuMat(6, 10, gpumat.CV_32F, 1), ONES)


def test_host_mats_work_in_a_forked_worker(gpu):
    unfinished = GpuMat(ONES, device=gpu).copyTo(busy_stream())
    in_forked_child(use_host_mats)
    assert_holds(unfinished, ONES)


def test_host_mats_do_not_disturb_a_capture(gpu, graph):
    """CUDA forbids even asking whether earlier work has finished."""
    ones = GpuMat(ONES, device=gpu).copyTo(gpumat.Stream(device=gpu)).to_tensor()
    with torch.cuda.graph(graph):
        total = ones.sum()
        use_host_mats()
    gpumat.setDevice(gpu)
    graph.replay()
    assert total.item() == ONES.size


@pytest.mark.machinery
def test_a_seed_counts_when_a_mat_is_the_first_use_of_cuda():
    run_python("""
        import torch
        from warpbox import gpumat
        torch.manual_seed(123)
        drawn = gpumat.GpuMat(2, 3, gpumat.CV_32F).to_tensor().normal_()
        same_seed = torch.Generator("cuda").manual_seed(123)
        assert drawn.equal(torch.empty_like(drawn).normal_(generator=same_seed))
    """)


@pytest.mark.machinery
def test_host_mats_leave_cuda_for_a_forked_child_to_start():
    run_python("""
        import torch
        from tests.gpumat.test_devices import in_forked_child, use_host_mats
        use_host_mats()
        in_forked_child(lambda: torch.ones(1, device="cuda").item())
    """)
