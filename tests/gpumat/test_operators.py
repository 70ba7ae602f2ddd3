import cv2
import numpy as np
import pytest
import torch

import warpbox
from tests.gpumat.support import DTYPES, assert_holds, inset, noise, tensor_of
from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")


@pytest.mark.parametrize("code", [0, 1, -1])
def test_flip_equals_opencvs(code):
    for channels, dtype in zip([1, 2, 3, 4, 5, 3, 128], DTYPES, strict=False):
        array = noise(5, 19, channels, dtype=dtype)
        assert_holds(gpumat.flip(inset(array), code), cv2.flip(array, code))


def test_flip_in_place():
    mat = GpuMat(np.uint8([[1, 2, 3]]))
    assert_holds(gpumat.flip(mat, 1, mat), np.uint8([[3, 2, 1]]))


def test_a_very_tall_image():
    column = noise(600_000, 1)
    assert_holds(gpumat.flip(GpuMat(column), 0), column[::-1])


def test_a_step_of_a_gibibyte(backend):
    rows = torch.empty(2**31 + 4, dtype=torch.uint8, device=backend).as_strided((3, 4), (2**30, 1))
    mat = GpuMat.from_tensor(rows)
    mat.upload(noise(3, 4))
    assert mat.step == 2**30
    assert_holds(
        gpumat.flip(mat, -1, mat).convertTo(gpumat.CV_32F), noise(3, 4, dtype="f4")[::-1, ::-1]
    )


def test_convert_to_equals_opencvs():
    array = noise(7, 33, 3)
    assert_holds(
        inset(array).convertTo(-1, alpha=1.5, beta=2), cv2.convertScaleAbs(array, None, 1.5, 2)
    )


def test_scale_on_a_packed_texture(backend):
    x = torch.rand(4, 11, 107, 107, device=backend) * 10 - 5
    mat = GpuMat.from_tensor(warpbox.to_image2d(x))
    assert (mat.size(), mat.type()) == ((321, 428), gpumat.CV_32FC4)
    result = warpbox.from_image2d(gpumat.scale(mat, 1.5, 0.3).to_tensor(), list(x.shape))
    torch.testing.assert_close(result, x * 1.5 + 0.3, rtol=0, atol=1e-6)


def test_scale_options():
    mat = inset(np.int16([[-4, 2], [1, 9]]))
    assert_holds(gpumat.scale(mat, 2, 1, False, "leaky_relu", 0.5), np.float32([[-3, 6], [4, 20]]))
    gpumat.scale(mat, activation="relu6", dtype=gpumat.CV_16S, dst=mat)
    assert_holds(mat, np.int16([[0, 2], [1, 6]]))


@pytest.mark.parametrize("kind", ["iou", "giou", "ciou"])
@pytest.mark.parametrize("aligned", [False, True])
def test_box_iou_equals_the_tensor_operator(backend, kind, aligned):
    boxes = [noise(9, 4, dtype="f4", seed=seed) for seed in range(2)]
    tensors = [tensor_of(array, backend) for array in boxes]
    expected = warpbox.box_iou(*tensors, "xywh", kind, aligned).view(9, -1).cpu().numpy()
    for dst in (None, inset(np.zeros_like(expected))):
        result = gpumat.box_iou(
            *map(inset, boxes), "xywh", kind, aligned, dst=dst, stream=gpumat.Stream()
        )
        assert_holds(result, expected)


def test_no_boxes():
    none, some = GpuMat(np.zeros((0, 4), "f4")), GpuMat(np.ones((3, 4), "f4"))
    assert gpumat.box_iou(none, some).size() == (3, 0)


@pytest.mark.parametrize("transposed", [False, True])
def test_flex_conv_follows_the_formula(transposed):
    features, positions, theta, bias = (
        noise(*shape, dtype="f8", seed=seed)
        for seed, shape in enumerate([(11, 2), (11, 3), (6, 5), (2, 5)])
    )
    neighbors = noise(11, 4, dtype="i4") % 11
    expected = np.zeros((11, 5))
    for centre, k in np.ndindex(11, 4):
        other = neighbors[centre, k]
        weights = bias + np.tensordot(
            positions[other] - positions[centre], theta.reshape(3, 2, 5), 1
        )
        source, target = (centre, other) if transposed else (other, centre)
        expected[target] += features[source] @ weights
    convolve = gpumat.flex_conv_transpose if transposed else gpumat.flex_conv
    mats = [inset(array) for array in (features, positions, neighbors, theta, bias)]
    assert_holds(convolve(*mats), expected)
    assert_holds(convolve(*mats, inset(expected * 0), gpumat.Stream()), expected)


def test_autocast_and_inference_mode_change_nothing(backend):
    ones = GpuMat(np.ones((1, 1), "f4"))
    with torch.inference_mode(), torch.autocast(backend.type):
        result = gpumat.flex_conv(ones, ones, GpuMat(np.zeros((1, 1), "i4")), ones, ones)
        borrowed = GpuMat.from_tensor(torch.zeros(1, 1, device=backend))
    assert not result.to_tensor().is_inference()
    assert_holds(result.copyTo(borrowed), np.ones((1, 1), "f4"))
    assert_holds(borrowed.setTo(3, GpuMat(np.ones((1, 1), "u1"))), np.float32([[3]]))
