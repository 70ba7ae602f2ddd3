"""What is particular to ProbIoU: upright formats, boxes with no area, and precision."""

import mpmath
import pytest
import torch

import warpbox
from tests.boxes.reference import FORMATS, random_boxes
from tests.boxes.rotated_reference import random_rotated
from tests.boxes.test_iou import evaluate
from tests.boxes.test_oriented import assert_matches_reference, both_precisions
from tests.boxes.test_rotated import SITUATIONS, hard_pairs
from tests.support import assert_near


@pytest.mark.parametrize("fmt", FORMATS)
@both_precisions
def test_upright_formats(device, fmt, dtype):
    a, b = random_boxes(2, 36, fmt=fmt).to(dtype)
    a[0, 2], b[1, 3] = -50, -50
    assert_matches_reference("box_iou", device, a, b, fmt=fmt, kind="probiou")
    assert_matches_reference("box_iou", device, a, b[:7], fmt=fmt, kind="probiou", eps=1e-7)
    assert_matches_reference("box_iou_loss", device, a, b, fmt=fmt, kind="probiou")


def exact_probiou(first, second):
    """From the definition, with 60 digits."""

    def covariance(_x, _y, w, h, degrees):
        cos, sin = (turn(mpmath.mpf(degrees) / 180) for turn in (mpmath.cospi, mpmath.sinpi))
        axes = mpmath.matrix([[cos, -sin], [sin, cos]])
        return axes.T * mpmath.diag([w, h]) ** 2 * axes / 12

    if 0 in first[2:4] + second[2:4]:
        return 0.0
    with mpmath.workdps(60):
        own, other = covariance(*first), covariance(*second)
        mean, offset = (own + other) / 2, mpmath.matrix(first[:2]) - mpmath.matrix(second[:2])
        shape = mpmath.det(mean) / mpmath.sqrt(mpmath.det(own) * mpmath.det(other))
        distance = (offset.T * mean**-1 * offset)[0] / 8 + mpmath.log(shape) / 2
        return float(1 - mpmath.sqrt(abs(mpmath.expm1(-distance))))


@pytest.mark.parametrize("situation", SITUATIONS)
@both_precisions
def test_error_is_in_proportion_to_the_aspect_ratio(device, situation, dtype):
    a, b = (boxes.to(dtype) for boxes in hard_pairs(situation, count=12))
    actual = warpbox.box_iou(a.to(device), b.to(device), "cxcywhr", "probiou", aligned=True)
    expected = torch.tensor(list(map(exact_probiou, a.tolist(), b.tolist())), dtype=torch.float64)
    aspect = (a[:, 2:4].amax(1) / a[:, 2:4].amin(1)).nan_to_num(1, 1)
    assert ((actual.cpu() - expected).abs() <= 4 * torch.finfo(dtype).eps * aspect).all()


def test_small_values_keep_their_precision(device):
    a = torch.tensor([0.0, 0, 4, 2, 0]).repeat(15, 1)
    b = a + torch.arange(15)[:, None] * torch.tensor([1.5, 0, 0, 0, 0])
    actual = warpbox.box_iou(a.to(device), b.to(device), "cxcywhr", "probiou", aligned=True)
    expected = list(map(exact_probiou, a.tolist(), b.tolist()))
    assert expected[-1] < 1e-17
    assert actual.tolist() == pytest.approx(expected, rel=2e-5, abs=0)


@both_precisions
def test_boxes_with_no_area_have_zero(device, dtype):
    empty = torch.tensor([[0, 0, 0, 0, 0], [1, 1, 0, 5, 1], [1, 1, 4, -2, 1]], dtype=dtype)
    others = torch.cat([empty, empty.abs() + 1]).to(device)
    results = evaluate(warpbox.box_iou, empty.to(device), others, fmt="cxcywh_rad", kind="probiou")
    assert all((result == 0).all() for result in results)


@pytest.mark.parametrize("scale", [1e-20, 1e-8, 1e8, 1e30])
def test_units_do_not_matter(device, scale):
    a, b = random_rotated(2, 20).float().to(device)
    units = torch.tensor([scale] * 4 + [1], device=device)
    scaled = evaluate(warpbox.box_iou, a * units, b * units, fmt="cxcywhr", kind="probiou")
    plain = evaluate(warpbox.box_iou, a.double(), b.double(), fmt="cxcywhr", kind="probiou")
    assert_near(scaled[0], plain[0])
    assert_near(scaled[1] * units, plain[1])


def test_gradients_are_finite_for_any_sizes_and_distances(device):
    boxes = 10 ** (torch.rand(2, 3000, 5) * 16 - 8)
    boxes[1, :1000] = boxes[0, :1000] * (1 + 1e-7 * torch.randn(1000, 5))
    boxes[:, 500:1500, 4] = 0
    results = evaluate(warpbox.box_iou_loss, *boxes.to(device), fmt="cxcywh_rad", kind="probiou")
    assert all(result.isfinite().all() for result in results)
