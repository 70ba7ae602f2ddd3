"""Every kind, format and shape of matrix against the reference, and against torchvision."""

import pytest
import torch
import torchvision
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.boxes import reference
from tests.boxes.reference import FORMATS, KINDS, random_boxes
from tests.support import assert_near, assert_same, dtype_id


def evaluate(function, *boxes, **options):
    """The result and both gradients."""
    leaves = [tensor.detach().requires_grad_() for tensor in boxes]
    result = function(*leaves, **options)
    weights = torch.linspace(0.5, 2, result.numel(), dtype=torch.float64).view(result.shape)
    return result, *torch.autograd.grad(result, leaves, weights.to(result))


def assert_matches_reference(name, device, *boxes, **options):
    actual = evaluate(getattr(warpbox, name), *(b.to(device) for b in boxes), **options)
    expected = evaluate(getattr(reference, name), *(b.double() for b in boxes), **options)
    for result, exact in zip(actual, expected, strict=True):
        assert_near(result, exact)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fmt", FORMATS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)
def test_kinds_and_formats(device, kind, fmt, dtype):
    a, b = random_boxes(2, 36, fmt=fmt).to(dtype)
    assert_matches_reference("box_iou", device, a, b, fmt=fmt, kind=kind)
    assert_matches_reference("box_iou", device, a, b, fmt=fmt, kind=kind, aligned=True, eps=30.0)
    assert_matches_reference("box_iou_loss", device, a, b, fmt=fmt, kind=kind, reduction="sum")


@pytest.mark.parametrize(
    "shape",
    [(1, 1), (1, 2100), (2100, 1), (701, 3), (3, 701), (130, 17), (67, 47), (65, 48), (9, 1030)],
    ids=str,
)
@pytest.mark.parametrize("batch", [(), (3,)], ids=["single", "batch"])
def test_tall_and_wide_matrices(device, shape, batch):
    a, b = (random_boxes(*batch, count).float() for count in shape)
    assert_matches_reference("box_iou", device, a, b, kind="iof")


@pytest.mark.parametrize(
    "shape", [(9, 150, 600), (1, 30000, 5), (1, 7, 30000), (500, 9, 4)], ids=str
)
def test_work_shared_between_threads(shape):
    batch, *counts = shape
    a, b = (random_boxes(batch, count) for count in counts)
    assert_matches_reference("box_iou", "cpu", a, b, kind="ciou")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fmt", FORMATS)
def test_ties_and_degenerate_boxes(device, kind, fmt):
    """On a small lattice most boxes touch, coincide, are empty or are inverted."""
    a, b = torch.randint(-1, 3, (2, 400, 4)).double()
    for detach_alpha in {False, kind == "ciou"}:
        options = {"fmt": fmt, "kind": kind, "detach_alpha": detach_alpha}
        assert_matches_reference("box_iou", device, a[:40], b[:40], **options)
        assert_matches_reference("box_iou_loss", device, a, b, **options)


@pytest.mark.parametrize(
    "name",
    [
        f"{kind}_box_iou{loss}"
        for kind in ("generalized", "distance", "complete")
        for loss in ("", "_loss")
    ],
)
def test_torchvision_names(device, name):
    a, b = random_boxes(2, 50)
    options = {"reduction": "mean"} if name.endswith("loss") else {}
    actual = evaluate(getattr(warpbox, name), a.to(device), b.to(device), **options)
    for result, expected in zip(
        actual, evaluate(getattr(torchvision.ops, name), a, b, **options), strict=True
    ):
        assert_near(result, expected, precision=torch.float32)  # torchvision adds an eps of 1e-7.


def test_iou_has_torchvisions_bits(device):
    a, b = random_boxes(2, 100).float()
    assert_same(warpbox.box_iou(a.to(device), b.to(device)), torchvision.ops.box_iou(a, b))


@pytest.mark.parametrize(
    "dtype",
    [
        torch.uint8,
        torch.int8,
        torch.int16,
        torch.uint16,
        torch.int32,
        torch.uint32,
        torch.int64,
        torch.uint64,
    ],
    ids=dtype_id,
)
def test_integer_boxes(device, dtype):
    a, b = torch.randint(0, 120, (2, 37, 4))
    result = warpbox.box_iou(a.to(dtype).to(device), b.to(dtype).to(device), kind="giou")
    assert result.dtype == torch.float32
    assert_near(result, reference.box_iou(a.double(), b.double(), kind="giou"))


def test_one_float64_input_gives_float64(device):
    a, b = random_boxes(2, 20).to(device)
    result = warpbox.box_iou(a.half(), b)
    assert result.dtype == torch.float64
    assert_near(result, reference.box_iou(a.half().double(), b))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=dtype_id)
def test_every_16_bit_number_is_widened_exactly(device, dtype):
    numbers = torch.arange(-(2**15), 2**15, device=device).short().view(dtype)
    boxes = torch.tensor([[0.0, 0, 1, 1], [2, 2, 3, 3]], device=device)
    for weight in (numbers, numbers.repeat_interleave(2)[::2]):
        loss = warpbox.box_iou_loss(boxes[0].expand(2**16, 4), boxes[1], kind="iou", weight=weight)
        assert_same(loss, numbers.float())


def test_weight_broadcasts_and_may_be_a_mask(device):
    pred, target = random_boxes(2, 3, 7).to(device)
    for weight in (torch.rand(3, 1), torch.tensor(2.0), torch.rand(7) > 0.5, torch.arange(7)):
        loss = warpbox.box_iou_loss(pred, target, weight=weight.to(device))
        assert_near(loss, reference.box_iou_loss(pred, target, weight=weight.to(device)))


sides = st.one_of(st.just(0.0), st.floats(-8, 8).map(lambda exponent: 10**exponent))
places = st.one_of(sides, sides.map(lambda side: -side))
box_lists = st.lists(st.tuples(places, places, sides, sides), min_size=1, max_size=12)


@given(boxes=box_lists, fmt=st.sampled_from(["xywh", "cxcywh"]), kind=st.sampled_from(KINDS))
def test_range_and_finiteness_at_any_scale(device, boxes, fmt, kind):
    boxes = torch.tensor(boxes, device=device)
    values, *gradients = evaluate(warpbox.box_iou, boxes, boxes, fmt=fmt, kind=kind)
    lowest = {"iou": 0, "iof": 0, "giou": -1, "diou": -1, "ciou": -1.5}[kind]
    assert ((values >= lowest) & (values <= 1)).all()
    assert all(gradient.isfinite().all() for gradient in gradients)
    assert (values.diagonal()[(boxes[:, 2:] > 0).all(-1)] == 1).all()
    if kind != "iof":
        assert_same(values, values.T)


@given(seed=st.integers(0, 999), exponent=st.integers(-20, 20), kind=st.sampled_from(KINDS))
def test_units_do_not_matter_and_aligned_is_the_diagonal(device, seed, exponent, kind):
    torch.manual_seed(seed)
    a, b = random_boxes(2, 10).float().to(device)
    scaled = warpbox.box_iou(a * 2.0**exponent, b * 2.0**exponent, kind=kind, aligned=True)
    assert_same(scaled, warpbox.box_iou(a, b, kind=kind).diagonal())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fmt", FORMATS)
def test_nan_spoils_its_own_pairs_only(device, kind, fmt):
    boxes = random_boxes(6, fmt=fmt).float().to(device)
    boxes[:4].diagonal().fill_(float("nan"))
    boxes[5] = 0
    spoiled = boxes.isnan().any(-1)
    values = warpbox.box_iou(boxes, boxes, fmt, kind)
    assert_same(values.isnan(), spoiled[:, None] | spoiled)
    loss, gradient, _ = evaluate(warpbox.box_iou_loss, boxes, boxes[4], fmt=fmt, kind=kind)
    assert_same(loss.isnan(), spoiled)
    assert_same(gradient.isnan().any(-1), spoiled)
