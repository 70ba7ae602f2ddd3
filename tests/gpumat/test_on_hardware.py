"""What only a GPU shows: the order of streams, mixed devices, reserved memory and CuPy."""

import weakref

import numpy as np
import pytest
import torch

from tests.gpumat.support import assert_holds, noise
from tests.gpumat.test_adapter import CudaArray
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("gpu")
ONES = np.ones((64, 100), "f4")


def busy_stream():
    """One on which work stays queued for a good while."""
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
    return gpumat.wrapStream(stream)


def slowly_filled():
    mat, ones = GpuMat(ONES * 0, device="cuda"), GpuMat(ONES, device="cuda")
    return ones.copyTo(busy_stream(), mat)


@pytest.mark.parametrize("read", [GpuMat.to_tensor, torch.from_dlpack])
def test_a_reader_on_another_stream_sees_a_slow_fill(read):
    mat = slowly_filled()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert read(mat).sum().item() == ONES.size


def test_a_call_waits_for_the_last_writer():
    assert_holds(gpumat.flip(slowly_filled(), 0, stream=gpumat.Stream(device="cuda")), ONES)


def test_a_writer_waits_for_readers_of_the_same_memory(gpu):
    tensor = torch.ones(64, 100, device=gpu)
    copy = GpuMat.from_tensor(tensor).copyTo(busy_stream())
    GpuMat.from_tensor(tensor).setTo(0, gpumat.Stream(device=gpu))
    assert_holds(copy, ONES)


def test_a_call_on_a_stream_waits_for_the_current_one(gpu):
    tensor = torch.zeros(64, 100, device=gpu)
    torch.cuda._sleep(200_000_000)
    assert_holds(GpuMat.from_tensor(tensor.fill_(1)).copyTo(gpumat.Stream(device=gpu)), ONES)


def test_memory_is_not_reused_while_a_stream_reads_it(gpu):
    copy = GpuMat(ONES, device=gpu).copyTo(busy_stream())
    torch.zeros(64, 128, device=gpu)
    assert_holds(copy, ONES)


def test_foreign_and_host_memory_last_until_the_stream_is_done(gpu):
    owner = CudaArray(torch.ones(64, 100, device=gpu), stream=None)
    alive, uploaded = weakref.ref(owner), GpuMat(ONES * 0, device=gpu)
    pinned = torch.ones(64, 100).pin_memory()
    stream = busy_stream()
    copy = gpumat.as_gpumat(owner).copyTo(stream)
    uploaded.upload(pinned.numpy(), stream)
    del owner, pinned
    torch.zeros(64, 100).pin_memory()
    assert alive() is not None or stream.queryIfComplete()
    stream.waitForCompletion()
    assert alive() is None
    assert_holds(copy, ONES)
    assert_holds(uploaded, ONES)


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


def test_cupy_in_both_directions():
    cupy = pytest.importorskip("cupy")
    for take in (cupy.asarray, cupy.from_dlpack):
        mat = slowly_filled()
        assert mat.__cuda_array_interface__["version"] == 3
        with cupy.cuda.Stream(non_blocking=True):
            array = take(mat)
            assert array.data.ptr == mat.cudaPtr()
            mat.release()
            assert float(array.sum()) == ONES.size
    image = noise(9, 70, 3)
    with cupy.cuda.Stream(non_blocking=True):
        array = (cupy.asarray(image) ^ 1)[:, 5:]
        mat = gpumat.as_gpumat(array)
    assert mat.cudaPtr() == array.data.ptr
    assert_holds(mat, image[:, 5:] ^ 1)
