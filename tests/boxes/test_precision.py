"""No precision is lost before a subtraction: moving boxes changes nothing."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.boxes import reference, rotated_reference
from tests.boxes.reference import FORMATS, KINDS, random_boxes
from tests.boxes.test_iou import evaluate
from tests.support import assert_near, assert_same, dtype_id

WIDE_INTEGERS = (torch.int32, torch.uint32, torch.int64, torch.uint64)


def moved(boxes, fmt, distance):
    positions = 4 if fmt == "xyxy" else 2
    return torch.cat([boxes[..., :positions] + distance, boxes[..., positions:]], -1)


@pytest.mark.parametrize("distance", [2**24, 2**26])
@pytest.mark.parametrize("dtype", WIDE_INTEGERS, ids=dtype_id)
def test_wide_integers_far_from_the_origin(device, dtype, distance):
    a, b = (torch.tensor([[[0, 0, 11, 11]], [[5, 0, 16, 11]]]) + distance).to(dtype).to(device)
    expected = torch.tensor(0.375)
    assert_same(warpbox.box_iou(a, b)[0, 0], expected)
    assert_same(warpbox.box_iou(a, b, aligned=True)[0], expected)
    assert_same(warpbox.box_iou_loss(a, b, reduction="mean"), 1 - expected)
    assert_same(warpbox.match_boxes(a, b, 0.5, 0.3), (torch.tensor([-2]), expected[None]))


@given(
    seed=st.integers(0, 999),
    shape=st.sampled_from([(9, 12), (70, 3), (5, 9)]),
    distance=st.integers(-(2**52), 2**52),
    fmt=st.sampled_from(FORMATS),
    kind=st.sampled_from(KINDS),
)
def test_integer_boxes_may_lie_anywhere(device, seed, shape, distance, fmt, kind):
    torch.manual_seed(seed)
    near = [random_boxes(count, fmt=fmt).round() for count in shape]
    a, b = (moved(boxes.long(), fmt, distance).to(device) for boxes in near)
    values = warpbox.box_iou(a, b, fmt, kind)
    assert values.dtype == torch.float32
    assert_near(values, reference.box_iou(*near, fmt, kind))
    expected = reference.box_iou_loss(near[0][:, None], near[1], fmt, kind)
    assert_near(warpbox.box_iou_loss(a[:, None], b, fmt, kind), expected)
    assert_near(warpbox.box_iou_loss(a[:, None], b, fmt, kind, reduction="sum"), expected.sum())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("box_iou", {}),
        ("box_iou", {"aligned": True}),
        ("box_iou_loss", {}),
        ("box_iou_loss", {"reduction": "mean"}),
    ],
)
def test_float_prediction_has_a_gradient_against_wide_integers(device, name, options):
    pred = ((random_boxes(40) / 4).round() * 4 + 2**25).float()
    target = random_boxes(40).long() + 2**25
    function, exact_function = getattr(warpbox, name), getattr(reference, name)
    actual = evaluate(lambda x: function(x, target.to(device), **options), pred.to(device))
    expected = evaluate(lambda x: exact_function(x, target.double(), **options), pred.double())
    for result, exact in zip(actual, expected, strict=True):
        assert result.dtype == torch.float32
        assert_near(result, exact)


def test_wide_integers_are_matched_by_their_float32_iou(device):
    """Both IoUs round to float32's 0.7, which is below float64's."""
    targets = torch.tensor([[0, 0, 7 * 10**8, 1], [0, 0, 7 * 10**8 + 1, 1]], device=device)
    anchors = torch.tensor([[0, 0, 10**9, 1], [0, 0, 10**9 + 1, 1]], device=device)
    assert (warpbox.box_iou(targets, anchors) == 0.7).all()
    assert warpbox.match_boxes(targets, anchors, 0.7, 0.3)[0].tolist() == [0, 0]
    assert warpbox.match_boxes(targets, anchors, 0.9, 0.3, True)[0].tolist() == [0, 0]


@pytest.mark.parametrize("box", [[5e5, 5e6, 0.2, 0.2], [1000, 1000, 1e-5, 1e-5]], ids=str)
@pytest.mark.parametrize("fmt", ["xywh", "cxcywh"])
def test_small_box_far_from_the_origin_is_itself(device, box, fmt):
    boxes = torch.tensor([box], device=device)
    for kind in KINDS:
        assert warpbox.box_iou(boxes, boxes, fmt, kind) == 1
        assert warpbox.box_iou_loss(boxes, boxes, fmt, kind) == 0
    assert warpbox.match_boxes(boxes, boxes, 1.0, 0.5, fmt=fmt)[0] == 0


def near_and_far(dtype, fmt, exponent, fineness):
    """Two sets of boxes in float64, and the same moved as far as `dtype` holds their positions.

    Positions are then a few steps of `dtype` apart. Sizes are any number, down to far less.
    """
    step = 2.0**exponent
    positions = torch.randint(0, 3, (2, 12, 2)) * step
    sizes = (torch.rand(2, 12, 2) + 0.1).double() * 4 * step * 2.0**-fineness
    angles = [torch.rand(2, 12, 1).double() * 360] if fmt.endswith("r") else []
    near = torch.cat([positions, sizes, *angles], -1).to(dtype).double()
    return near, moved(near, fmt, step / torch.finfo(dtype).eps).to(dtype)


far_boxes = {
    "seed": st.integers(0, 999),
    "dtype": st.sampled_from([torch.float32, torch.float64]),
    "exponent": st.integers(-12, 12),
    "fineness": st.sampled_from([0, 2, 10]),
}


@given(fmt=st.sampled_from(["xywh", "cxcywh"]), kind=st.sampled_from(KINDS), **far_boxes)
def test_sized_boxes_may_lie_anywhere(device, seed, dtype, exponent, fineness, fmt, kind):
    torch.manual_seed(seed)
    near, far = near_and_far(dtype, fmt, exponent, fineness)
    for boxes in (near, far):
        boxes[0, ::4, 2] *= -1
    for name in ("box_iou", "box_iou_loss"):
        actual = evaluate(getattr(warpbox, name), *far.to(device), fmt=fmt, kind=kind)
        expected = evaluate(getattr(reference, name), *near, fmt=fmt, kind=kind)
        assert_near(actual[0], expected[0])
        # A gradient's terms can cancel altogether, so its error goes by the smallest side.
        tolerance = 100 * torch.finfo(dtype).eps / near[..., 2:].abs().min().item()
        for result, exact in zip(actual[1:], expected[1:], strict=True):
            torch.testing.assert_close(result.cpu().double(), exact, rtol=0, atol=tolerance)


@given(fmt=st.sampled_from(["xywhr", "cxcywhr"]), **far_boxes)
def test_rotated_boxes_may_lie_anywhere(device, seed, dtype, exponent, fineness, fmt):
    torch.manual_seed(seed)
    near, far = near_and_far(dtype, fmt, exponent, fineness)
    actual = warpbox.box_iou(*far.to(device), fmt).cpu().double()
    expected = rotated_reference.box_iou(*near, fmt)
    tolerance = 1e-6 if dtype == torch.float32 else 1e-8  # The reference loses this much.
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


def test_inverted_corners_far_from_the_origin_keep_their_middle(device):
    pred, target = torch.tensor([[1.0, 0, 0, 2], [1, 0, 3, 2]])
    loss = warpbox.box_iou_loss(*(torch.stack([pred, target]) + 2**23).to(device), kind="diou")
    assert_near(loss, reference.box_iou_loss(pred.double(), target.double(), kind="diou"))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize(
    ("dtype", "units"),
    [(torch.float32, [1e-14, 1e-19, 1e-20, 1e-22, 1e-40]), (torch.float64, [1e-160, 1e-310])],
    ids=["float32", "float64"],
)
def test_gradients_are_finite_however_near_boxes_are(device, kind, fmt, dtype, units):
    """Points, lines, boxes and inverted boxes, one unit apart and in size."""
    lattice = torch.cartesian_prod(*[torch.tensor([0, 1], dtype=dtype)] * 4)
    lattice = torch.cat([lattice, -lattice])
    boxes = torch.stack([lattice * unit for unit in units]).to(device)
    results = evaluate(warpbox.box_iou, boxes, boxes, fmt=fmt, kind=kind)
    results += evaluate(warpbox.box_iou_loss, boxes[:, None], boxes[:, :, None], fmt=fmt, kind=kind)
    assert all(result.isfinite().all() for result in results)


def test_gradients_of_tiny_rotated_boxes_are_finite(device):
    for unit, dtype in [(1e-20, torch.float32), (1e-160, torch.float64)]:
        boxes = rotated_reference.random_rotated(9)
        boxes[:, :4] *= unit / 50
        boxes = boxes.to(device, dtype)
        results = evaluate(warpbox.box_iou, boxes, boxes, fmt="cxcywhr")
        assert all(result.isfinite().all() for result in results)
