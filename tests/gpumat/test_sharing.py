"""Sharing memory. Under AddressSanitizer, the kernels would report any that was freed."""

import threading
import weakref

import numpy as np
import pytest
import torch

from tests.gpumat.support import DTYPES, assert_holds, noise, tensor_of
from warpbox import gpumat
from warpbox.gpumat import GpuMat, as_gpumat

pytestmark = pytest.mark.usefixtures("backend")
IMAGE = noise(5, 50, 3, dtype="f4")


class CudaArray:
    def __init__(self, tensor, **changes):
        self.tensor = tensor
        self.__cuda_array_interface__ = {
            "shape": tuple(tensor.shape),
            "typestr": "<f4",
            "data": (tensor.data_ptr(), False),
            "strides": None if tensor.is_contiguous() else [4 * step for step in tensor.stride()],
            "version": 3,
            "stream": 1,
            **changes,
        }


class OpenCvMat:
    """Behaves as OpenCV 4's cv2.cuda.GpuMat, which no published wheel can allocate."""

    def __init__(self, source):
        self.tensor = source.tensor if isinstance(source, OpenCvMat) else source
        self.step = 4 * self.tensor.stride(0)

    def release(self):
        self.tensor = None

    def cudaPtr(self):
        return self.tensor.data_ptr()

    def size(self):
        return self.tensor.shape[1], self.tensor.shape[0]

    def depth(self):
        return 5

    def channels(self):
        return self.tensor.shape[2]

    def __dlpack__(self, **_):
        raise AssertionError("this export would dangle")


class Producer:
    def __init__(self, tensor):
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.__dlpack__ = tensor.__dlpack__


class OldProducer(Producer):
    def __init__(self, tensor):
        super().__init__(tensor)
        self.__dlpack__ = lambda stream: tensor.__dlpack__(stream=stream)


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_share_memory_both_ways(backend, dtype):
    array = noise(4, 9, dtype=dtype)
    tensor = tensor_of(array, backend)[1:, 2:7]
    mat = GpuMat.from_tensor(tensor)
    assert (mat.cudaPtr(), mat.step1(), mat.depth()) == (tensor.data_ptr(), 9, DTYPES.index(dtype))
    gpumat.flip(mat, 1, mat)
    assert np.array_equal(tensor.cpu(), array[1:, 6:1:-1])
    back = mat.to_tensor()
    assert (back.shape, back.data_ptr()) == ((3, 5, 1), tensor.data_ptr())
    tensor.t_(), back.transpose_(0, 1)
    assert mat.size() == (5, 3)


@pytest.mark.parametrize("wrap", [lambda x: x, CudaArray, OpenCvMat, Producer, OldProducer])
@pytest.mark.parametrize("cols", [50, 31])
def test_foreign_memory_is_shared_and_kept_alive(backend, wrap, cols):
    tensor = tensor_of(IMAGE, backend)[:, :cols]
    address, foreign = tensor.data_ptr(), wrap(tensor)
    mat = as_gpumat(foreign)
    if wrap is OpenCvMat:
        foreign.release()
    del tensor, foreign
    tensor_of(IMAGE, backend).zero_()
    assert (mat.cudaPtr(), mat.type()) == (address, gpumat.CV_32FC3)
    assert_holds(mat.clone(), IMAGE[:, :cols])


def test_the_last_view_frees_the_memory_once_on_any_thread(backend):
    owner, freed = CudaArray(tensor_of(IMAGE, backend)), []
    weakref.finalize(owner, freed.append, "freed")
    mat, stream = as_gpumat(owner), gpumat.Stream()
    views = [mat.row(1).to_tensor(), mat.col(2)]
    copy = mat.copyTo(stream)
    del owner
    mat.release()
    stream.waitForCompletion()
    assert not freed
    thread = threading.Thread(target=views.clear)
    thread.start()
    thread.join()
    assert freed == ["freed"]
    assert_holds(copy, IMAGE)


@pytest.mark.parametrize("export", [GpuMat.to_tensor, torch.from_dlpack, GpuMat])
def test_an_export_outlives_its_mat(export):
    mat = GpuMat(IMAGE)
    address, view = mat.cudaPtr(), export(mat)
    mat.release()
    others = [GpuMat(5, 50, gpumat.CV_32FC3, 0) for _ in range(4)]
    assert as_gpumat(view).cudaPtr() == address not in [other.cudaPtr() for other in others]
    assert_holds(as_gpumat(view).clone(), IMAGE)


def test_pool_buffers_are_freed_in_any_order():
    pool = gpumat.BufferPool(gpumat.Stream())
    buffers = [pool.getBuffer((40, 3), gpumat.CV_32S).setTo(value) for value in range(3)]
    del buffers[0]
    buffers.append(pool.getBuffer(3, 40, gpumat.CV_32S).setTo(3))
    del pool
    for value, buffer in enumerate(buffers, 1):
        assert_holds(buffer.clone(), np.full((3, 40), value, "i4"))


def test_padding_is_never_read(backend):
    memory = torch.full((2, 8), torch.nan, device=backend)
    memory[:, :3] = 1
    mat = gpumat.createGpuMatFromCudaMemory(2, 3, gpumat.CV_32FC1, memory.data_ptr(), 32)
    assert mat.to_tensor().stride(0) == 8
    assert_holds(mat.convertTo(gpumat.CV_64F), np.ones((2, 3)))


def test_dlpack_versions_and_copies():
    mat = GpuMat(IMAGE)
    assert '"dltensor"' in repr(mat.__dlpack__())
    assert '"dltensor_versioned"' in repr(mat.__dlpack__(max_version=(1, 0)))
    assert torch.from_dlpack(mat.__dlpack__(copy=True)).data_ptr() != mat.cudaPtr()


def test_numpy_shares_host_memory():
    array = IMAGE.copy()
    mat = as_gpumat(array[1:, 3:])
    assert np.shares_memory(np.from_dlpack(mat), array)
    assert not hasattr(mat, "__cuda_array_interface__")
    for bad in (array[:, ::-1], array[::-1], array[:1][::-1, ::-1], array[..., ::-1]):
        with pytest.raises(ValueError, match=r"must be (dense and in order|at least a row)"):
            as_gpumat(bad)
    array.flags.writeable = False
    with pytest.raises(ValueError, match="must be writable"):
        as_gpumat(array)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"stream": 0}, "stream must not be 0"),
        ({"mask": object()}, "no mask"),
        ({"version": 4}, "at most 3"),
        ({"typestr": ">f4"}, "eight depths"),
        ({"data": (64, True)}, "writable"),
        ({"strides": (602, 12, 4)}, "whole elements"),
        ({"strides": (-600, 12, 4)}, "at least a row"),
        ({"shape": (750,)}, r"\[H, W\]"),
    ],
)
def test_bad_cuda_arrays(backend, changes, message):
    with pytest.raises(ValueError, match=message):
        as_gpumat(CudaArray(tensor_of(IMAGE, backend), **changes))


@pytest.mark.parametrize(
    "write",
    [
        lambda mat: mat.row(1).setTo(2),
        lambda mat: mat.upload(np.zeros((2, 3), "f4")),
        lambda mat: gpumat.flip(mat, 0, mat, gpumat.Stream()),
        lambda mat: mat.convertTo(-1, mat, 2),
    ],
)
@pytest.mark.parametrize("borrowed", [True, False])
def test_a_saved_tensor_cannot_change_unseen(backend, write, borrowed):
    mat = GpuMat(np.ones((2, 3), "f4"))
    saved = torch.ones(2, 3, device=backend) if borrowed else mat.to_tensor()
    mat = GpuMat.from_tensor(saved) if borrowed else mat
    loss = (torch.ones_like(saved, requires_grad=True) * saved).sum()
    mat.clone()
    loss.backward(retain_graph=True)
    write(mat)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
