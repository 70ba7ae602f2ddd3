import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import Matcher

import warpbox
from tests.boxes import reference
from tests.boxes.reference import random_boxes
from tests.boxes.rotated_reference import random_rotated
from tests.support import assert_same, dtype_id


@pytest.mark.parametrize("allow_low_quality", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
@pytest.mark.parametrize("shape", [(7, 2100), (270, 40)], ids=str)
def test_equals_torchvision_with_many_ties(device, allow_low_quality, dtype, shape):
    targets, anchors = ((random_boxes(count) / 6).round().to(dtype) for count in shape)
    iou = torchvision.ops.box_iou(targets, anchors)
    assert (iou.amax(1) > 0).all()
    matches, best = warpbox.match_boxes(
        targets.to(device), anchors.to(device), 0.9, 0.5, allow_low_quality
    )
    assert_same(matches, Matcher(0.9, 0.5, allow_low_quality)(iou))
    assert_same(best, iou.amax(0))


@given(
    seed=st.integers(0, 999),
    shape=st.tuples(st.integers(0, 9), st.integers(0, 70)),
    thresholds=st.lists(st.sampled_from([0, 0.2, 0.5, 1, 2]), min_size=2, max_size=2).map(sorted),
    fmt=st.sampled_from(["xyxy", "cxcywh", "cxcywhr"]),
    allow_low_quality=st.booleans(),
    nan=st.sampled_from([None, None, 0, 1]),
)
def test_equals_matching_on_the_matrix(
    device, seed, shape, thresholds, fmt, allow_low_quality, nan
):
    torch.manual_seed(seed)
    boxes = [
        (random_rotated(2, count) if fmt.endswith("r") else random_boxes(2, count))
        .div(15)
        .round()
        .float()
        for count in shape
    ]
    if nan is not None:
        boxes[nan][1, 2:3] = torch.nan
    low, high = thresholds
    actual = warpbox.match_boxes(*(x.to(device) for x in boxes), high, low, allow_low_quality, fmt)
    assert_same(
        actual, reference.match_matrix(warpbox.box_iou(*boxes, fmt), high, low, allow_low_quality)
    )


@pytest.mark.parametrize(
    ("targets", "anchors", "expected"),
    [
        (
            [[0, 0, 10, 10], [90, 90, 95, 95]],
            [[0, 0, 10, 10], [20, 20, 30, 30], [40, 40, 50, 50]],
            [0, -1, -1],
        ),
        ([], [[0, 0, 10, 10], [0, 0, 0, 0]], [-1, -1]),
        ([[0, 0, 10, 1]], [[0, 0, 7, 1], [0, 0, 10, 1], [0, 0, 3, 1]], [0, 0, -2]),
    ],
    ids=["target that overlaps nothing", "no targets", "at the thresholds"],
)
def test_known_matches(device, targets, anchors, expected):
    targets, anchors = (
        torch.tensor(boxes, device=device).view(-1, 4).float() for boxes in (targets, anchors)
    )
    assert warpbox.match_boxes(targets, anchors, 0.7, 0.3, True)[0].tolist() == expected


def test_work_shared_between_threads():
    targets, anchors = random_boxes(3, 70).float(), random_boxes(5000).float()
    expected = reference.match_matrix(warpbox.box_iou(targets, anchors), 0.95, 0.4, True)
    assert_same(warpbox.match_boxes(targets, anchors, 0.95, 0.4, True), expected)


def test_results_have_no_gradient():
    boxes = random_boxes(3).requires_grad_()
    assert not warpbox.match_boxes(boxes, boxes, 0.5, 0.5)[1].requires_grad
