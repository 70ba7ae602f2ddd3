"""A bool weight selects pairs. It is no number, and lets nothing through where it is False."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.boxes.reference import random_boxes
from tests.boxes.test_inverted import MEASURES, stored_as
from tests.boxes.test_iou import evaluate
from tests.support import assert_near, assert_same


def test_true_stored_as_255_counts_once(device):
    pred, target = torch.tensor([[[0.0, 0, 2, 2]] * 2, [[0, 0, 2, 4]] * 2], device=device)
    stored = torch.tensor([255, 0], dtype=torch.uint8, device=device)
    assert warpbox.box_iou_loss(pred, target, weight=stored.view(torch.bool)).tolist() == [0.5, 0]
    assert warpbox.box_iou_loss(pred, target, weight=stored).tolist() == [127.5, 0]


@given(
    seed=st.integers(0, 999),
    measure=st.sampled_from(MEASURES),
    reduction=st.sampled_from(["none", "sum", "mean"]),
    poison=st.sampled_from([torch.nan, torch.inf, -torch.inf, 1e38]),
    shared_pred=st.booleans(),
)
def test_mask_equals_leaving_the_pairs_out(device, seed, measure, reduction, poison, shared_pred):
    torch.manual_seed(seed)
    fmt, kind = measure
    pred, target = (stored_as(random_boxes(37), fmt).float().to(device) for _ in range(2))
    keep = (torch.rand(37) < 0.5).to(device)
    mask = (keep * torch.randint(1, 256, (37,)).to(device)).byte().view(torch.bool)
    clean = [(pred[0] if shared_pred else pred).clone(), target.clone()]
    for boxes in (pred, target):
        boxes[~keep[:, None] & (torch.rand(boxes.shape) < 0.4).to(device)] = poison

    def left_out(pred, target):
        kept = warpbox.box_iou_loss(pred.expand_as(target)[keep], target[keep], fmt, kind)
        loss = kept.new_zeros(37).masked_scatter(keep, kept)
        return loss if reduction == "none" else getattr(loss, reduction)()

    options = {"fmt": fmt, "kind": kind, "weight": mask, "reduction": reduction}
    actual = evaluate(warpbox.box_iou_loss, clean[0] if shared_pred else pred, target, **options)
    for result, expected in zip(actual, evaluate(left_out, *clean), strict=True):
        assert_near(result, expected)
    assert (actual[2][~keep] == 0).all()


def test_mask_stops_a_nan_gradient_too(device):
    pred, target = random_boxes(2, 2).to(device)
    mask = torch.tensor([True, False], device=device)
    loss = warpbox.box_iou_loss(pred.requires_grad_(), target, weight=mask)
    (gradient,) = torch.autograd.grad(loss, pred, loss.new_tensor([1, torch.nan]))
    assert gradient[0].any()
    assert gradient[1].tolist() == [0] * 4


def test_nan_shows_under_true_and_under_a_numeric_zero(device):
    pred, target = torch.tensor([[0.0, 0, 1, 1], [torch.nan] * 4], device=device)
    for weight in (True, 0.0):
        assert warpbox.box_iou_loss(pred, target, weight=torch.tensor(weight).to(device)).isnan()


@pytest.mark.machinery
@pytest.mark.parametrize("way", ["vmap", "compile"])
def test_mask_holds_under_transforms(device, way):
    pred, target = random_boxes(2, 3, 5).to(device)
    keep = (torch.arange(15, device=device).view(3, 5) % 2).bool()
    mask = (keep.byte() * 255).view(torch.bool)
    spoiled = target.masked_fill(~keep[..., None], torch.nan)

    def loss(pred, target, mask):
        return warpbox.box_iou_loss(pred, target, weight=mask)

    changed = torch.vmap(loss) if way == "vmap" else torch.compile(loss, backend="aot_eager")
    assert_same(
        evaluate(lambda *boxes: changed(*boxes, mask), pred, spoiled),
        evaluate(lambda *boxes: loss(*boxes, keep.double()), pred, target),
    )
