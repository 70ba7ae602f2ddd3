"""What the contract suite cannot know of box_area: known values, edge cases and integers."""

import pytest
import torch
import torchvision
from torchvision.tv_tensors import BoundingBoxes

import warpbox
from tests.boxes import reference
from tests.boxes.reference import FORMATS, random_boxes
from tests.boxes.rotated_reference import random_rotated
from tests.boxes.test_iou import evaluate
from tests.support import assert_near, assert_same

ALL_FORMATS = (*FORMATS, "xywhr", "cxcywhr")


def random_in(fmt, count):
    return random_rotated(count) if fmt.endswith("r") else random_boxes(count, fmt=fmt)


@pytest.mark.parametrize("fmt", ALL_FORMATS)
def test_agrees_with_torchvision(device, fmt):
    """603 boxes are two CUDA blocks and a part of a third, and end in a part of a vector."""
    boxes = random_in(fmt, 603).float()
    # No angle changes an area, and older torchvision takes no rotated format here.
    expected = evaluate(lambda x: torchvision.ops.box_area(x[:, :4], fmt.removesuffix("r")), boxes)
    assert_same(evaluate(warpbox.box_area, boxes.to(device), fmt=fmt), expected)


def test_threads_share_many_boxes():
    boxes = random_boxes(40_003).float()
    assert_same(evaluate(warpbox.box_area, boxes), evaluate(torchvision.ops.box_area, boxes))


@pytest.mark.parametrize(
    ("box", "fmt", "area", "gradient"),
    [
        ([1, 2, 4, 7], "xyxy", 15, [-5, -3, 5, 3]),
        ([1, 2, 4, 7], "cxcywh", 28, [0, 0, 7, 4]),
        ([1, 2, 4, 7, 30], "xywhr", 28, [0, 0, 7, 4, 0]),
        ([1, 2, 3, 4, 7, 2, 1], "cxcyczlwh_rad", 56, [0, 0, 0, 14, 8, 28, 0]),
        ([1, 2, 3, 4, -7, -2, 1], "cxcyczlwh_rad", 0, [0] * 7),
        ([1, 2, 1, 7], "xyxy", 0, [-5, 0, 5, 0]),  # A side of 0 can still grow.
        ([4, 2, 1, 7], "xyxy", 0, [0, 0, 0, 0]),
        ([4, 7, 1, 2], "xyxy", 0, [0, 0, 0, 0]),  # Two negative sides make no positive area.
        ([1, 2, -4, -7, 30], "cxcywhr", 0, [0, 0, 0, 0, 0]),
    ],
)
def test_known_values(device, box, fmt, area, gradient):
    box = torch.tensor(box, dtype=torch.float32, device=device, requires_grad=True)
    result = warpbox.box_area(box, fmt)
    assert (result.shape, result.item()) == ((), area)
    assert torch.autograd.grad(result, box)[0].tolist() == gradient


@pytest.mark.parametrize("fmt", ALL_FORMATS)
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_any_coordinate_that_is_not_finite_gives_nan_for_its_box_alone(device, fmt, value):
    boxes = random_in(fmt, 9)
    coordinates = boxes.shape[1]
    boxes[:coordinates].fill_diagonal_(value)
    areas, gradient = evaluate(warpbox.box_area, boxes.to(device), fmt=fmt)
    assert areas[:coordinates].isnan().all()
    assert gradient[:coordinates, 2:4].isnan().all()
    assert_near(areas[coordinates:], reference.box_area(boxes[coordinates:], fmt))


@pytest.mark.parametrize(
    ("dtype", "origin"),
    [(torch.uint8, 0), (torch.int16, 9), (torch.int32, 2**30), (torch.int64, 2**52)],
    ids=str,
)
def test_integers_neither_wrap_nor_round(device, dtype, origin):
    boxes = (torch.tensor([[1, 0, 200, 201], [9, 0, 3, 5]]) + origin).to(device, dtype)
    assert_same(warpbox.box_area(boxes), torch.tensor([199.0 * 201, 0]))


def test_bounding_boxes_give_their_format_and_arrays_are_refused():
    boxes = BoundingBoxes([[1, 2, 4, 7]], format="XYWH", canvas_size=(9, 9))
    assert warpbox.box_area(boxes, boxes.format).tolist() == [28]
    with pytest.raises(ValueError, match="format 'xyxy', but got BoundingBoxes in 'xywh'"):
        warpbox.box_area(boxes)
    with pytest.raises(TypeError, match=r"must be a tensor, but got ndarray.*torch\.as_tensor"):
        warpbox.box_area(boxes.numpy())


def test_vmap_does_not_take_samples_for_coordinates():
    with pytest.raises(RuntimeError, match="under vmap, boxes must keep 1 dimensions"):
        torch.vmap(warpbox.box_area)(torch.ones(4))
