"""What code written for cv2.cuda does, on images that are not square and have padded rows."""

import cv2
import numpy as np
import pytest

from tests.gpumat.support import assert_holds, noise
from warpbox import gpumat as cuda

pytestmark = pytest.mark.usefixtures("backend")
IMAGE = noise(21, 45, 4)


def test_upload_and_download():
    mat = cuda.GpuMat()
    mat.upload(IMAGE)
    assert mat.step > 45 * 4
    assert (mat.size(), mat.type(), mat.depth(), mat.channels()) == ((45, 21), cuda.CV_8UC4, 0, 4)
    assert (mat.elemSize(), mat.empty(), mat.isContinuous()) == (4, False, False)
    assert_holds(mat, IMAGE)


def test_upload_and_download_on_a_stream():
    stream, mat = cuda.Stream(), cuda.GpuMat(21, 45, cuda.CV_8UC4)
    mat.upload(IMAGE.copy(), stream)
    given = np.zeros_like(IMAGE), np.zeros((21, 90, 4), "u1")[:, ::2]
    results = mat.download(stream=stream), mat.download(stream, given[0]), mat.download(given[1])
    stream.waitForCompletion()
    assert stream.queryIfComplete()
    assert results[1] is given[0]
    assert all(np.array_equal(result, IMAGE) for result in results)


def test_wrapping_gives_the_same_address():
    mat = cuda.GpuMat(IMAGE)
    for size in ([mat.size()], [21, 45]):
        wrapped = cuda.createGpuMatFromCudaMemory(*size, mat.type(), mat.cudaPtr(), mat.step)
        assert wrapped.cudaPtr() == mat.cudaPtr() != 0
        assert_holds(wrapped, IMAGE)
    for stream in (cuda.Stream(), cuda.Stream(1)):
        assert cuda.wrapStream(stream.cudaPtr()).cudaPtr() == stream.cudaPtr() != 0
    assert cuda.Stream.Null().cudaPtr() == 0


def test_a_buffer_outlives_its_pool():
    cuda.setBufferPoolUsage(True)
    cuda.setBufferPoolConfig(cuda.getDevice(), 64 << 20, 2)
    buffer = cuda.BufferPool(cuda.Stream()).getBuffer(1024, 1024, cuda.CV_8UC3)
    cuda.setBufferPoolUsage(False)
    assert (buffer.size(), buffer.type()) == ((1024, 1024), cuda.CV_8UC3)
    assert_holds(buffer.row(1023).setTo((1, 2, 3)), np.tile(np.uint8([1, 2, 3]), (1, 1024, 1)))


def test_release():
    mat = cuda.GpuMat(IMAGE)
    mat.release()
    assert (mat.cudaPtr(), mat.step, mat.size(), mat.empty()) == (0, 0, (0, 0), True)
    assert mat.clone().empty()
    assert mat.to_tensor().shape == (0, 0, 4)


def test_convert_to():
    mat, stream, code = cuda.GpuMat(IMAGE), cuda.Stream(), cuda.CV_32FC4
    floats = IMAGE.astype("f4")
    for arguments in ([], [stream], [1, 0, stream], [None, 1, 0], [1.0]):
        assert_holds(mat.convertTo(code, *arguments), floats)
    for call, expected in (
        (lambda dst: mat.convertTo(code, dst), floats),
        (lambda dst: mat.convertTo(code, dst, 2, 3), floats * 2 + 3),
        (lambda dst: mat.convertTo(code, stream, dst), floats),
        (lambda dst: mat.convertTo(code, 2, 3, stream, dst), floats * 2 + 3),
        (lambda dst: mat.convertTo(cuda.CV_32F, beta=3, dst=dst, stream=stream), floats + 3),
    ):
        dst = cuda.GpuMat(mat.size(), code)
        address = dst.cudaPtr()
        assert call(dst).cudaPtr() == address
        assert_holds(dst, expected)


def test_copy_to():
    mat, stream = cuda.GpuMat(IMAGE), cuda.Stream()
    for copy in (mat.copyTo(), mat.copyTo(stream), mat.clone()):
        assert copy.cudaPtr() != mat.cudaPtr()
        assert_holds(copy, IMAGE)
    for before, after in (([], []), ([stream], []), ([], [stream])):
        dst = cuda.GpuMat(mat.size(), mat.type(), 0)
        address = dst.cudaPtr()
        assert mat.copyTo(*before, dst, *after).cudaPtr() == address
        assert_holds(dst, IMAGE)


def test_the_denoisers_leave_a_flat_image_alone():
    flat = cuda.GpuMat(3, 45, cuda.CV_8UC3, (255, 255, 255))
    assert_holds(cuda.nonLocalMeans(flat, 10), flat.download())
    assert_holds(cuda.fastNlMeansDenoising(flat, 10), flat.download())
    assert_holds(cuda.fastNlMeansDenoisingColored(flat, 10, 10), flat.download())


def test_events():
    first, second, start, end = cuda.Stream(), cuda.Stream(), cuda.Event(), cuda.Event()
    assert start.queryIfComplete()
    with pytest.raises(ValueError, match="must have been recorded"):
        cuda.Event.elapsedTime(start, end)
    start.record(first)
    second.waitEvent(start)
    end.record(second)
    end.waitForCompletion()
    assert start.queryIfComplete()
    assert cuda.Event.elapsedTime(start, end) >= 0


def test_constants_are_opencvs():
    names = [name for name in dir(cuda) if name.startswith(("CV_", "BORDER_"))]
    assert len(names) > 40
    for name in set(names) - {"CV_MAKETYPE"}:
        theirs = getattr(cv2, name, None)
        if name.startswith("BORDER_") or (theirs is not None and int(cv2.__version__[0]) >= 5):
            assert getattr(cuda, name) == theirs
    assert cuda.GpuMat(1, 1, 16).type() == cuda.CV_8UC3 == 64  # OpenCV 4's code
