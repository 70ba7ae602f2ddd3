import subprocess
import sys

import numpy as np
import pytest
import torch

from tests.gpumat.support import assert_holds, noise, tensor_of
from warpbox import gpumat
from warpbox.gpumat import GpuMat

GREY = noise(4, 6)


def zeros(*shape, dtype="f4"):
    return GpuMat(np.zeros(shape, dtype))


def over(mat, *layout):
    return gpumat.createGpuMatFromCudaMemory(2, 40, gpumat.CV_32FC3, mat.cudaPtr(), *layout)


def convolve(dst, theta_rows=6, index_type="i4"):
    mats = (
        zeros(5, 2),
        zeros(5, 3),
        zeros(5, 1, dtype=index_type),
        zeros(theta_rows, 4),
        zeros(2, 4),
    )
    return gpumat.flex_conv(*mats, dst)


CALLS = {
    "same in OpenCV 4 and 5": lambda dst: dst.create(2, 2, 8),
    "a code such as CV_8UC3": lambda dst: zeros(2, 2).convertTo(41, dst),
    "neither negative": lambda dst: dst.create(-1, 2, 0),
    "beyond any memory": lambda dst: dst.create(2**40, 2**40, 0),
    r"must be .rows, cols, type. or .size, type., but got \(int, int\)": lambda dst: dst.create(
        2, 2
    ),
    "but got int64": lambda dst: dst.upload(np.zeros((2, 2), "i8")),
    "but got bfloat16": lambda dst: dst.upload(torch.zeros(2, 2, dtype=torch.bfloat16)),
    "1 to 128 channels": lambda dst: dst.upload(np.zeros((1, 1, 129), "u1")),
    "shape .H, W. or .H, W, C.": lambda dst: dst.upload(np.zeros(3, "u1")),
    "arr must be an array": lambda dst: dst.upload(None),
    "dst must be 4 rows x 6 columns": lambda dst: dst.download(np.zeros((6, 4), "u1")),
    "within 4 rows and 6 columns": lambda dst: GpuMat(dst, (3, 0, 4, 1)),
    "x 0, y -1": lambda dst: dst.row(-1),
    "or two ranges": lambda dst: GpuMat(dst, (1, 2)),
    "must be continuous": lambda dst: dst.colRange(0, 4).reshape(1, 2),
    "must divide into 4 rows": lambda dst: dst.reshape(4),
    "mask must be 4 rows": lambda dst: dst.setTo(1, zeros(4, 6)),
    "mask must be 2 rows": lambda dst: zeros(2, 2).copyTo(zeros(3, 2, dtype="u1"), dst),
    r"but got \(NoneType\)": lambda dst: dst.setTo(None),
    "s must be a number, but got NoneType": lambda dst: dst.setTo([None]),
    "alpha=Tensor": lambda dst: dst.convertTo(0, dst, alpha=torch.ones(())),
    "1 to 4 numbers": lambda dst: dst.setTo([1] * 5),
    "named dst= or mask=": lambda dst: zeros(4, 6).copyTo(dst, gpumat.Stream()),
    r"but got \(int, GpuMat, dst=GpuMat\)": lambda dst: zeros(4, 6).convertTo(0, GpuMat(), dst=dst),
    "src must hold pixels": lambda dst: gpumat.flip(GpuMat(), 0, dst),
    "must be a GpuMat, but got ndarray": lambda dst: gpumat.flip(GREY, 0, dst),
    "stream must be a Stream": lambda dst: gpumat.flip(dst, 0, dst, 1),
    "scale must be a number": lambda dst: gpumat.scale(
        dst, torch.nn.Parameter(torch.ones(())), dst=dst
    ),
    "activation must be one of": lambda dst: gpumat.scale(dst, activation="tanh", dst=dst),
    "boxes2 must have one channel": lambda dst: gpumat.box_iou(
        zeros(2, 4), zeros(2, 1, 4), dst=dst
    ),
    "boxes1 must have shape": lambda dst: gpumat.box_iou(zeros(2, 3), zeros(2, 4), dst=dst),
    "Din = 6 rows": lambda dst: convolve(dst, theta_rows=5),
    "neighbors must be int32": lambda dst: convolve(dst, index_type="f4"),
    "uint8 with 1 to 3 channels": lambda dst: gpumat.nonLocalMeans(zeros(4, 6), 3, dst),
    "uint8 with 3 channels": lambda dst: gpumat.fastNlMeansDenoisingColored(dst, 3, 3, dst),
    "finite and not negative": lambda dst: gpumat.fastNlMeansDenoising(dst, np.nan, dst),
    "search_window must be 1 to 255": lambda dst: gpumat.fastNlMeansDenoising(dst, 3, dst, 0),
    "block_size must be 1 to 63": lambda dst: gpumat.fastNlMeansDenoising(dst, 3, dst, 5, 64),
    "borderMode must be": lambda dst: gpumat.nonLocalMeans(dst, 3, dst, borderMode=5),
    "step must be a multiple of 4": lambda dst: over(dst, 510),
    "step must be at least a row of 480": lambda dst: over(dst, 476),
    "address must be a multiple of 4": lambda dst: over(dst.col(1)),
    "address must not be null": lambda _: over(GpuMat()),
    "must not require a gradient": lambda _: GpuMat.from_tensor(torch.ones(2, 2).requires_grad_()),
    "must be dense and in order": lambda _: GpuMat.from_tensor(
        torch.ones(3, 4, 5).permute(1, 2, 0)
    ),
    "at least a row of 4 elements": lambda _: GpuMat.from_tensor(torch.ones(4).expand(3, 4)),
    "usable GPUs, but got meta": lambda _: GpuMat.from_tensor(torch.ones(2, 2, device="meta")),
    "usable GPUs, but got cuda:99": lambda _: gpumat.setDevice(99),
    "or have __dlpack__": lambda _: gpumat.as_gpumat([[1]]),
    "0 bytes or more": lambda _: gpumat.setBufferPoolConfig(-1, -5, 2),
}


@pytest.mark.parametrize("message", CALLS)
def test_the_error_says_why_and_dst_is_untouched(backend, message):
    dst = GpuMat(GREY)
    address = dst.cudaPtr()
    with pytest.raises((ValueError, TypeError, RuntimeError), match=f"warpbox.*{message}"):
        CALLS[message](dst)
    assert dst.cudaPtr() == address
    assert_holds(dst, GREY)


def test_a_borrowed_dst_is_never_reallocated(backend):
    dst = GpuMat.from_tensor(tensor_of(GREY, backend))
    for call in (
        lambda: zeros(4, 6).copyTo(dst),
        lambda: dst.row(0).upload(GREY),
        lambda: gpumat.box_iou(zeros(4, 4), zeros(6, 4), dst=dst),
    ):
        with pytest.raises(ValueError, match="dst borrows its memory"):
            call()
    assert_holds(dst, GREY)


@pytest.mark.machinery
def test_an_address_is_never_guessed_to_be_the_hosts():
    # A process of its own, in which setDevice has not been called.
    script = """if True:
        import numpy
        from warpbox.gpumat import createGpuMatFromCudaMemory as create
        array = numpy.ones((2, 3), "u1")
        print(create(2, 3, 0, array.ctypes.data, device="cpu").download().sum())
        create(2, 3, 0, array.ctypes.data)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "6\n"
    assert "address must be in a GPU's memory" in result.stderr
