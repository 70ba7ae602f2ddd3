"""A loss never calls an inverted prediction good, and turns it upright."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_convert

import warpbox
from tests.boxes.reference import FORMATS, KINDS, random_boxes
from tests.boxes.test_iou import assert_matches_reference

MEASURES = [(fmt, kind) for fmt in FORMATS for kind in KINDS]
MEASURES += [(fmt, kind) for fmt in ("xywhr", "cxcywhr") for kind in ("iou", "iof")]


def stored_as(corners, fmt):
    boxes = box_convert(corners, "xyxy", fmt.removesuffix("r"))
    return torch.nn.functional.pad(boxes, (0, 1)) if fmt.endswith("r") else boxes


def mirrored(corners):
    """The same outlines with x, y or both inverted, in turn."""
    orders = torch.tensor([[2, 1, 0, 3], [0, 3, 2, 1], [2, 3, 0, 1]])
    return corners.gather(1, orders[torch.arange(len(corners)) % 3])


@pytest.mark.parametrize(("fmt", "kind"), MEASURES)
def test_inverted_prediction_is_fitted_upright(device, fmt, kind):
    pred, target = stored_as(torch.tensor([[6.0, 3, 4, 7], [3, 3, 7, 7]]), fmt).to(device)
    pred = pred.clone().requires_grad_()
    for step in range(100):
        loss = warpbox.box_iou_loss(pred, target, fmt, kind)
        with torch.no_grad():
            pred -= 3 * 0.95**step * torch.autograd.grad(loss, pred)[0]
    # IoF is content with any box inside the target.
    assert warpbox.box_iou(pred, target, fmt, "iof" if kind == "iof" else "iou", True) > 0.95


@given(seed=st.integers(0, 999), exponent=st.integers(-20, 20), measure=st.sampled_from(MEASURES))
def test_inverted_prediction_is_worse_than_an_empty_one(device, seed, exponent, measure):
    """Even with its target's own outline. Less inverted is better, and the gradient says so."""
    torch.manual_seed(seed)
    fmt, kind = measure
    corners = random_boxes(20) * 2.0**exponent
    inverted, target = (stored_as(x, fmt).float().to(device) for x in (mirrored(corners), corners))
    less_inverted = stored_as(mirrored(corners).lerp(corners, 0.25), fmt).float().to(device)
    loss = warpbox.box_iou_loss(inverted.requires_grad_(), target, fmt, kind)
    assert (warpbox.box_iou(inverted, target, fmt, aligned=True) == 0).all()
    assert (loss > 1).all()
    assert (loss > warpbox.box_iou_loss(less_inverted, target, fmt, kind)).all()
    (gradient,) = torch.autograd.grad(loss.sum(), inverted)
    assert ((gradient * (less_inverted - inverted)).sum(-1) < 0).all()


@pytest.mark.parametrize(("fmt", "kind"), MEASURES)
def test_gradient_of_an_inverted_prediction(device, fmt, kind):
    boxes = stored_as(mirrored(random_boxes(6)), fmt), stored_as(random_boxes(6), fmt)
    leaves = [x.to(device).requires_grad_() for x in (*boxes, torch.rand(6, dtype=torch.float64))]
    assert torch.autograd.gradcheck(
        lambda pred, target, weight: warpbox.box_iou_loss(pred, target, fmt, kind, weight, eps=2.0),
        leaves,
        fast_mode=True,
    )


@pytest.mark.parametrize("fmt", FORMATS)
def test_upright_and_inverted_predictions_side_by_side(device, fmt):
    pred = random_boxes(40)
    pred[11:30:2] = mirrored(pred[11:30:2])
    pred, target = (stored_as(boxes, fmt).float() for boxes in (pred, random_boxes(40)))
    assert_matches_reference("box_iou_loss", device, pred, target, fmt=fmt, kind="ciou", eps=3.0)


@pytest.mark.parametrize("kind", ["generalized", "distance", "complete"])
def test_torchvision_names_do_not_call_it_perfect(device, kind):
    pred, target = torch.tensor([[7.0, 3, 3, 7], [3, 3, 7, 7]], device=device)
    assert getattr(warpbox, f"{kind}_box_iou_loss")(pred, target) >= 1.5
