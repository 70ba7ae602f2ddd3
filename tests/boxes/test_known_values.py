"""Values published for torch_npu, and small inputs on which other libraries go wrong."""

import pytest
import torch

import warpbox
from tests.boxes import reference
from tests.support import assert_near, assert_same

P = [[0, 0, 10, 10], [10, 10, 20, 20], [32, 32, 38, 42], [8, 8, 4, 4]]
Q = [[0, 0, 10, 20], [0, 10, 10, 10], [10, 10, 20, 20], [8, 8, 4, 4]]


@pytest.fixture
def boxes(device):
    return lambda values, dtype=torch.float32: torch.tensor(values, dtype=dtype, device=device)


def assert_rounds_to(actual, expected):
    """For values that are given to six decimals."""
    torch.testing.assert_close(actual.cpu(), torch.tensor(expected).float(), rtol=0, atol=1e-6)


@pytest.mark.parametrize("unit", [1, 100])
def test_npu_iou(boxes, unit):
    first, second = boxes([[10, 55, 85, 160]]), boxes([[18, 45, 80, 130], [38, 85, 70, 230]])
    assert_rounds_to(warpbox.box_iou(first / unit, second / unit), [[0.547381, 0.237271]])
    matrix = warpbox.box_iou(boxes(P[:3]) / unit, boxes(Q[:3]) / unit)
    assert_rounds_to(matrix, [[0.5, 0, 0], [0, 0, 1], [0, 0, 0]])


def test_npu_giou(boxes):
    values = warpbox.box_iou(boxes(P[:3]), boxes(Q[:3]), "cxcywh", "giou", aligned=True)
    assert_rounds_to(values, [0.5, 0.011111, -0.252277])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("ciou", [-0.079397, 0.305150, -0.060988, -0.102059]),
        ("diou", [-0.074184, 0.3125, -0.060976, -0.102041]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_npu_boxes_are_columns(boxes, kind, expected, dtype):
    values = warpbox.box_iou(boxes(P, dtype).T, boxes(Q, dtype).T, "cxcywh", kind, aligned=True)
    assert_rounds_to(values, expected)


@pytest.mark.parametrize("count", [10, 12, 100])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)
def test_npu_cross_diou(device, count, dtype):
    first, second = torch.rand(2, 4, count).to(device, dtype)
    expected = reference.box_iou(first.T.double(), second.T.double(), "cxcywh", "diou")
    assert_near(warpbox.box_iou(first.T, second.T, "cxcywh", "diou"), expected)


@pytest.mark.parametrize(
    ("first", "second", "fmt", "dtype", "expected"),
    [
        ([3, 3, 3, 3], [3, 3, 3, 3], "xyxy", torch.float32, 0),
        ([6, 0, 2, 4], [0, 0, 4, 4], "xyxy", torch.float32, 0),
        ([1500.3, 1500.7, 3.3, 3.1], [1500.3, 1500.7, 3.3, 3.1], "cxcywh", torch.float32, 1),
        ([1500, 1500, 3, 3], [1500, 1500, 3, 3], "cxcywh", torch.float16, 1),
        ([0, 0, 10, 10], [20, 20, 30, 30], "xyxy", torch.uint8, 0),
    ],
)
def test_exact_iou(boxes, first, second, fmt, dtype, expected):
    assert warpbox.box_iou(boxes([first], dtype), boxes([second], dtype), fmt).item() == expected


def test_integer_areas_do_not_overflow(boxes):
    first, second = boxes([[[0, 0, 50000, 50000]], [[0, 0, 50000, 25000]]], torch.int32)
    assert_rounds_to(warpbox.box_iou(first, second), [[0.5]])


def test_inverted_prediction_is_empty_and_has_a_penalty(boxes):
    pred, target = boxes([8, 8, 0, 0]), boxes([3, 3, 5, 5])
    assert_rounds_to(warpbox.box_iou_loss(pred, target), 1 + 2 * 8 / (8 + 2))
    assert_rounds_to(warpbox.box_iou(pred, target, kind="giou", aligned=True), -0.84)


def test_inverted_prediction_recovers(boxes):
    pred, target = boxes([6, 2, 4, 8]).requires_grad_(), boxes([0, 0, 10, 10])
    for step in range(150):
        loss = warpbox.box_iou_loss(pred, target)
        with torch.no_grad():
            pred -= 10 * 0.96**step * torch.autograd.grad(loss, pred)[0]
    assert loss < 0.01


def test_tiny_box_has_no_loss_against_itself(boxes):
    tiny = boxes([0, 0, 0.001, 0.001])
    assert warpbox.generalized_box_iou_loss(tiny, tiny) == 0


def test_ciou_loss_of_a_point(boxes):
    pred = boxes([5, 5, 5, 5]).requires_grad_()
    loss = warpbox.box_iou_loss(pred, boxes([0, 0, 10, 10]), kind="ciou")
    assert loss == 1
    assert torch.autograd.grad(loss, pred)[0].isfinite().all()


def test_ciou_loss_of_a_line(boxes):
    pred = boxes([2, 5, 8, 5]).requires_grad_()
    warpbox.complete_box_iou_loss(pred, boxes([0, 0, 10, 10])).backward()
    assert_rounds_to(pred.grad, [0, 0.081221, 0, -0.081221])


def test_padding_row_disturbs_no_gradient(boxes):
    first, padded = boxes([[0, 0, 2, 2]]).requires_grad_(), boxes([[1, 1, 3, 3], [0, 0, 0, 0]])
    with_padding, without = (
        torch.autograd.grad(warpbox.box_iou(first, second, kind="ciou")[0, 0], first)
        for second in (padded, padded[:1])
    )
    assert_same(with_padding, without)


def test_distant_boxes_still_attract(boxes):
    pred, target = boxes([0, 0, 1, 1]).requires_grad_(), boxes([1e5, 1e5, 1e5 + 1, 1e5 + 1])
    exact = pred.detach().double().requires_grad_()
    warpbox.box_iou_loss(pred, target).backward()
    reference.box_iou_loss(exact, target.double()).backward()
    torch.testing.assert_close(pred.grad.double(), exact.grad, rtol=1e-5, atol=0)
