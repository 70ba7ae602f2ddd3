"""Ordinary arguments work, and a likely mistake gets a message that names it."""

import numpy as np
import pytest
import torch
from torchvision.tv_tensors import BoundingBoxes

import warpbox
from tests.boxes import reference
from tests.boxes.reference import random_boxes
from tests.support import assert_near, assert_same, torchscript

TAKE_FMT = {
    "box_iou": warpbox.box_iou,
    "box_iou_loss": warpbox.box_iou_loss,
    "match_boxes": lambda a, b, **fmt: warpbox.match_boxes(a, b, 0.5, 0.4, **fmt),
}
TORCHVISION_NAMES = [name for name in warpbox.__all__ if "_box_iou" in name]
FUNCTIONS = TAKE_FMT | {name: getattr(warpbox, name) for name in TORCHVISION_NAMES}


def wrapped(boxes, fmt):
    return BoundingBoxes(boxes, format=fmt, canvas_size=(99, 99))


@pytest.mark.parametrize("name", FUNCTIONS)
def test_bounding_boxes_in_another_format_are_refused(device, name):
    plain = random_boxes(3).to(device)
    centred = wrapped(plain, "CXCYWH")
    for boxes in ((centred, plain), (plain, centred)):
        with pytest.raises(ValueError, match="format 'xyxy', but got BoundingBoxes in 'cxcywh'"):
            FUNCTIONS[name](*boxes)
    assert_same(FUNCTIONS[name](wrapped(plain, "XYXY"), plain), FUNCTIONS[name](plain, plain))


@pytest.mark.parametrize("name", TAKE_FMT)
def test_fmt_may_be_the_boxes_format(device, name):
    a, b = random_boxes(2, 3, fmt="cxcywh").to(device)
    boxes, function = wrapped(a, "CXCYWH"), TAKE_FMT[name]
    expected = function(a, b, fmt="cxcywh")
    assert_same(function(boxes, b, fmt=boxes.format), expected)
    assert_same(function(boxes, b, fmt="cxcywh"), expected)
    assert_same(function(a, b, fmt=boxes.format), expected)
    with pytest.raises(ValueError, match="format 'cxcywh', but got BoundingBoxes in 'xywh'"):
        function(boxes, wrapped(b, "XYWH"), fmt=boxes.format)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_numpy_boxes_and_lists_are_told_how_to_convert(name):
    boxes = random_boxes(3)
    with pytest.raises(TypeError, match=r"must be a tensor, but got ndarray.*torch\.as_tensor"):
        FUNCTIONS[name](boxes.numpy(), boxes)
    with pytest.raises(TypeError, match=r"must be a tensor, but got list.*torch\.as_tensor"):
        FUNCTIONS[name](boxes, boxes.tolist())


@pytest.mark.parametrize("weight", [2.0, 2, 0.1, np.float32(2), np.int64(2)], ids=repr)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float64], ids=str)
def test_weight_may_be_a_number(device, weight, dtype):
    pred, target = random_boxes(2, 9).to(dtype)
    loss = warpbox.box_iou_loss(pred.to(device), target.to(device), weight=weight)
    assert loss.dtype == torch.promote_types(dtype, torch.float32)
    assert_near(loss, reference.box_iou_loss(pred.double(), target.double()) * float(weight))


def test_numpy_weights_are_told_how_to_convert():
    with pytest.raises(TypeError, match="weight must be a tensor or a number, but got ndarray"):
        warpbox.box_iou_loss(*random_boxes(2, 3), weight=np.ones(3))


@pytest.mark.machinery
def test_scripted_callers_pass_any_weight(device):
    def losses(a: torch.Tensor, b: torch.Tensor, weight: torch.Tensor | None):
        return [
            warpbox.box_iou_loss(a, b, weight=weight),
            warpbox.box_iou_loss(a, b, weight=2.0),
            warpbox.box_iou_loss(a, b, weight=3),
            warpbox.complete_box_iou_loss(a, b),
        ]

    a, b = random_boxes(2, 3).to(device)
    for weight in (None, a[:, 0]):
        assert_same(torchscript().script(losses)(a, b, weight), losses(a, b, weight))


@pytest.mark.machinery
def test_formats_and_numbers_compile_to_one_graph(device):
    def loss(pred, target):
        return warpbox.box_iou_loss(pred, target, target.format, weight=2.0)

    # torch's aot_eager back end takes no tv_tensor, whatever the operator.
    torch.compiler.reset()
    pred, target = random_boxes(2, 3, fmt="xywh").to(device)
    compiled = torch.compile(loss, backend="eager", fullgraph=True)
    for fmt in ("XYWH", "CXCYWH"):
        assert_same(compiled(pred, wrapped(target, fmt)), loss(pred, wrapped(target, fmt)))
    with pytest.raises(ValueError, match="BoundingBoxes in 'xywh'"):
        torch.compile(warpbox.box_iou, backend="eager")(pred, wrapped(target, "XYWH"))


@pytest.mark.machinery
def test_symbolic_tracing_passes_the_checks():
    traced = torch.fx.symbolic_trace(lambda a, b, w: warpbox.box_iou_loss(a, b, weight=w))
    a, b = random_boxes(2, 3)
    assert_same(traced(a, b, a[:, 0]), warpbox.box_iou_loss(a, b, weight=a[:, 0]))
