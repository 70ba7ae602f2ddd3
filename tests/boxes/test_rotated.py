import math

import pytest
import torch
import torchvision

import warpbox
from tests.boxes import rotated_reference
from tests.boxes.reference import random_boxes
from tests.boxes.rotated_reference import random_rotated
from tests.boxes.test_iou import evaluate
from tests.support import assert_near, assert_same

both_formats = pytest.mark.parametrize("fmt", ["cxcywhr", "xywhr"])
both_kinds = pytest.mark.parametrize("kind", ["iou", "iof"])


@both_formats
@both_kinds
@pytest.mark.parametrize("shape", [(20, 36), (70, 3), (3, 70)], ids=str)
def test_values_and_gradients(device, fmt, kind, shape):
    a, b = (random_rotated(count).float() for count in shape)
    a[0, 2], b[1, 3] = -a[0, 2], -b[1, 3]
    for name, boxes in (("box_iou", (a, b)), ("box_iou_loss", (a[:3, None], b[:3]))):
        actual = evaluate(
            getattr(warpbox, name), *(x.to(device) for x in boxes), fmt=fmt, kind=kind
        )
        exact = evaluate(
            getattr(rotated_reference, name), *(x.double() for x in boxes), fmt=fmt, kind=kind
        )
        for result, expected in zip(actual, exact, strict=True):
            assert_near(result, expected)


@both_formats
def test_angles_have_torchvisions_sense(device, fmt):
    a, b = random_rotated(2, 10)
    corners = [
        torchvision.ops.box_convert(boxes, fmt, "xyxyxyxy").view(-1, 4, 2) for boxes in (a, b)
    ]
    for boxes, expected in zip((a, b), corners, strict=True):
        geometry = rotated_reference.Geometry(boxes, fmt)
        assert_near(geometry.origin[:, None] + geometry.corners, expected)
    assert_near(
        warpbox.box_iou(a.to(device), b.to(device), fmt), rotated_reference.box_iou(a, b, fmt)
    )


SITUATIONS = ["same", "nearly", "turned", "touching", "nested", "empty", "thin"]
SITUATIONS += ["thin nearly", "thin slid", "thin turned", "thin nested"]


def hard_pairs(situation, count=400):
    a = random_rotated(count)
    a[:, :2] += 1000
    if "thin" in situation:
        a[:, 2:4] *= 10 ** torch.stack([torch.rand(count) * 1.5, -torch.rand(count) * 4], 1)
    a = a.float().double()
    b = a.clone()
    along = torch.stack([a[:, 4].deg2rad().cos(), -a[:, 4].deg2rad().sin()], 1)
    if "nearly" in situation:
        b *= 1 + 2e-7 * torch.randn(count, 5)
    if "turned" in situation:
        b[:, 2:4], b[:, 4] = a[:, 2:4].flip(1), a[:, 4] + 90 + 180 * torch.randint(-9, 9, (count,))
    if "slid" in situation or "touching" in situation:
        b[:, :2] += along * a[:, 2:3] * (1 if "touching" in situation else torch.rand(count, 1))
    if "nested" in situation:
        b[:, 2:4] *= 10 ** (torch.rand(count, 2) * 4)
    if "empty" in situation:
        a[::2, 2], b[::3, 2:4] = 0, 0
    return a.float(), b.float()


@both_kinds
@pytest.mark.parametrize("situation", SITUATIONS)
def test_hard_pairs(device, kind, situation):
    a, b = hard_pairs(situation)
    values, *gradients = evaluate(
        warpbox.box_iou, a.to(device), b.to(device), fmt="cxcywhr", kind=kind, aligned=True
    )
    expected = rotated_reference.box_iou(a.double(), b.double(), "cxcywhr", kind, aligned=True)
    torch.testing.assert_close(values.cpu().double(), expected, rtol=0, atol=1e-6)
    assert ((values >= 0) & (values <= 1)).all()
    assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([0, 0, 150, 280, 11], [0, 0, 150, 280.00003, 11], 1),
        ([100, 100, 1e-6, 1000, 5], [110, 120, 300, 300, 0], 0),
        ([0, 0, 2, 2, 0], [0, 0, 2, 2, 45], 1 / math.sqrt(2)),
        ([0, 0, 4, 2, 3.6e7], [0, 0, 4, 2, -90], 1 / 3),
        ([0, 0, 4, 2, 1e30], [0, 0, 4, 2, 1e30], 1),
    ],
)
def test_known_values(device, first, second, expected):
    first, second = torch.tensor([[first], [second]], dtype=torch.float32, device=device)
    assert warpbox.box_iou(first, second, "cxcywhr").item() == pytest.approx(expected, abs=1e-6)


def test_upright_boxes_give_the_axis_aligned_result(device):
    """Exactly, and so 0 for boxes that touch or are apart."""
    upright = (random_boxes(2, 40, fmt="cxcywh") / 8).round().to(device)
    rotated = warpbox.box_iou(*torch.nn.functional.pad(upright, (0, 1)), "cxcywhr")
    assert_same(rotated, warpbox.box_iou(*upright, "cxcywh"))
