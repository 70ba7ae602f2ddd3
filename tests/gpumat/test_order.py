"""Calls on mats wait for what they must, and for nothing else.

A GPU loads a kernel when it is first launched, and waits for all streams to do so. So each test
runs twice, and checks that the work that it must wait for is still queued.
"""

import weakref

import numpy as np
import pytest
import torch

from tests.gpu.support import busy_stream, keep_busy
from tests.gpumat.support import assert_holds, noise
from tests.gpumat.test_sharing import CudaArray
from warpbox import gpumat
from warpbox.gpumat import GpuMat

ONES = np.ones((64, 100), "f4")


@pytest.fixture(autouse=True, params=["loading kernels", "warm"])
def still_busy(request, gpu):
    if request.param == "warm":
        request.getfixturevalue("allocator_cache")

    def check(stream):
        assert request.param != "warm" or not stream.queryIfComplete()

    return check


@pytest.fixture
def slowly_filled(still_busy):
    def make(device="cuda"):
        mat, ones = GpuMat(ONES * 0, device=device), GpuMat(ONES, device=device)
        ones.copyTo(stream := busy_stream(device), mat)
        still_busy(stream)
        return mat

    return make


def pinned_mat():
    return GpuMat.from_tensor(torch.zeros(ONES.shape).pin_memory())


@pytest.mark.parametrize("read", [GpuMat.to_tensor, torch.from_dlpack])
def test_a_reader_on_another_stream_sees_a_slow_fill(slowly_filled, read):
    mat = slowly_filled()
    with torch.cuda.stream(torch.cuda.Stream()):
        assert read(mat).sum().item() == ONES.size


@pytest.mark.parametrize("copy", [None, True])
def test_a_dlpack_consumer_waits_for_the_fill_and_for_the_copy(slowly_filled, copy):
    mat, consumer = slowly_filled(), torch.cuda.Stream()
    capsule = mat.__dlpack__(stream=consumer.cuda_stream, copy=copy)
    with torch.cuda.stream(consumer):
        tensor = torch.from_dlpack(capsule)
        assert tensor.sum().item() == ONES.size
    assert (tensor.data_ptr() != mat.cudaPtr()) == bool(copy)


def test_a_call_waits_for_the_last_writer(slowly_filled):
    assert_holds(gpumat.flip(slowly_filled(), 0, stream=gpumat.Stream(device="cuda")), ONES)


def test_a_writer_waits_for_readers_of_the_same_memory(gpu, still_busy):
    tensor = torch.ones(64, 100, device=gpu)
    copy = GpuMat.from_tensor(tensor).copyTo(reader := busy_stream())
    GpuMat.from_tensor(tensor).setTo(0, gpumat.Stream(device=gpu))
    still_busy(reader)
    assert_holds(copy, ONES)


def test_a_call_on_a_stream_waits_for_the_current_one(gpu, still_busy):
    tensor = torch.zeros(64, 100, device=gpu)
    keep_busy()
    copy = GpuMat.from_tensor(tensor.fill_(1)).copyTo(stream := gpumat.Stream(device=gpu))
    still_busy(stream)
    assert_holds(copy, ONES)


def test_a_call_without_a_stream_returns_when_it_has_finished(gpu):
    mat = GpuMat(ONES, device=gpu)
    keep_busy()
    mat.setTo(2)
    assert torch.cuda.current_stream().query()


def test_an_event_orders_streams_and_the_host(gpu, still_busy):
    tensor, pinned = torch.zeros(8, device=gpu), torch.zeros(8).pin_memory()
    first, second, filled = torch.cuda.Stream(), torch.cuda.Stream(), gpumat.Event()
    torch.cuda.synchronize()
    with torch.cuda.stream(first):
        keep_busy()
        tensor.fill_(1)
    filled.record(gpumat.wrapStream(first))
    gpumat.wrapStream(second).waitEvent(filled)
    with torch.cuda.stream(second):
        pinned.copy_(tensor, non_blocking=True)
        (copied := gpumat.Event()).record()
    still_busy(copied)
    copied.waitForCompletion()
    assert pinned.tolist() == [1] * 8


@pytest.mark.parametrize("late", ["start", "end"])
def test_elapsed_time_waits_for_both_events(late):
    events = {"start": gpumat.Event(), "end": gpumat.Event()}
    for name, event in events.items():
        event.record(busy_stream() if name == late else gpumat.Stream(device="cuda"))
    assert np.isfinite(gpumat.Event.elapsedTime(**events))
    assert all(event.queryIfComplete() for event in events.values())


@pytest.mark.parametrize(
    "read",
    [GpuMat.to_tensor, torch.from_dlpack, GpuMat.download, lambda mat: mat.clone().download()],
)
def test_a_host_mat_waits_for_a_download_into_it(gpu, still_busy, read):
    source, host = GpuMat(ONES, device=gpu), pinned_mat()
    source.download(stream := busy_stream(), host.to_tensor()[..., 0].numpy())
    still_busy(stream)
    assert read(host).sum() == ONES.size


def test_a_host_mat_waits_for_an_upload_from_it(gpu, still_busy):
    host, target = pinned_mat().setTo(1), GpuMat(ONES * 0, device=gpu)
    target.upload(host.to_tensor(), stream := busy_stream())
    still_busy(stream)
    host.setTo(2)
    assert_holds(target, ONES)


def test_a_cuda_array_is_waited_for(gpu):
    tensor, producer = torch.zeros(ONES.shape, device=gpu), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        keep_busy()
        tensor.fill_(1)
    assert_holds(gpumat.as_gpumat(CudaArray(tensor, stream=producer.cuda_stream)), ONES)


def test_memory_is_not_reused_while_a_stream_reads_it(gpu, still_busy):
    torch.cuda.empty_cache()
    copy = GpuMat(ONES, device=gpu).copyTo(stream := busy_stream())
    torch.zeros(64, 128, device=gpu)
    still_busy(stream)
    assert_holds(copy, ONES)


def test_memory_is_not_reused_while_another_stream_reads_its_tensor(gpu):
    torch.cuda.empty_cache()
    mat = GpuMat(ONES, device=gpu)
    with torch.cuda.stream(torch.cuda.Stream()):
        keep_busy()
        total = mat.to_tensor().sum()
    mat.release()
    torch.zeros(64, 128, device=gpu)
    torch.cuda.synchronize()
    assert total.item() == ONES.size


def test_a_new_buffer_waits_for_work_on_its_memorys_last_owner(gpu):
    torch.cuda.empty_cache()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        keep_busy()
        total = torch.ones(64, 128, device=gpu).sum()
    buffer = gpumat.BufferPool(gpumat.wrapStream(stream)).getBuffer(64, 100, gpumat.CV_32F)
    buffer.setTo(0)
    torch.cuda.synchronize()
    assert total.item() == 64 * 128


def test_foreign_and_host_memory_last_until_the_stream_is_done(gpu, still_busy):
    owner = CudaArray(torch.ones(64, 100, device=gpu), stream=None)
    alive, uploaded = weakref.ref(owner), GpuMat(ONES * 0, device=gpu)
    pinned = torch.ones(64, 100).pin_memory()
    stream = busy_stream()
    copy = gpumat.as_gpumat(owner).copyTo(stream)
    uploaded.upload(pinned.numpy(), stream)
    del owner, pinned
    still_busy(stream)
    assert alive() is not None or stream.queryIfComplete()
    torch.zeros(64, 100).pin_memory()
    stream.waitForCompletion()
    assert alive() is None
    assert_holds(copy, ONES)
    assert_holds(uploaded, ONES)


def test_a_gpu_that_is_not_current(second_gpu, slowly_filled):
    mat = gpumat.flip(slowly_filled(second_gpu), 1, stream=gpumat.Stream(device=second_gpu))
    assert torch.from_dlpack(mat.__dlpack__()).sum().item() == ONES.size
    assert (mat.device, torch.cuda.current_device()) == (second_gpu, 0)


def test_cupy_in_both_directions(slowly_filled):
    cupy = pytest.importorskip("cupy", reason="needs CuPy, whose kernels need a real GPU")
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
