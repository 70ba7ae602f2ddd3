"""A broadcast operand gives the right values, and neither it nor its gradient is copied out."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.boxes import reference, rotated_reference
from tests.boxes.reference import random_boxes
from tests.boxes.rotated_reference import random_rotated
from tests.boxes.test_iou import assert_matches_reference, evaluate
from tests.support import LAYOUTS, assert_near, assert_same


def assert_weighted_loss_matches(device, *operands, **options):
    def of(module):
        return lambda pred, target, weight: module.box_iou_loss(
            pred, target, weight=weight, **options
        )

    actual = evaluate(of(warpbox), *(x.to(device) for x in operands))
    for result, expected in zip(actual, evaluate(of(reference), *operands), strict=True):
        assert_near(result, expected)


@st.composite
def broadcast_shapes(draw):
    """Those of two sets of boxes, and of a weight."""
    whole = draw(st.lists(st.integers(1, 4), max_size=4))

    def part_of(shape):
        kept = [draw(st.sampled_from([1, size])) for size in shape]
        return kept[draw(st.sampled_from([0, 0, 1])) :]

    first, second = part_of(whole), part_of(whole)
    return first, second, part_of(torch.broadcast_shapes(first, second))


@given(seed=st.integers(0, 999), shapes=broadcast_shapes(), layout=st.sampled_from(LAYOUTS))
def test_any_broadcast(device, seed, shapes, layout):
    torch.manual_seed(seed)
    a, b = (random_boxes(*shape, 3 + extra) for extra, shape in enumerate(shapes[:2]))
    weight = torch.rand(shapes[2], dtype=torch.float64)
    a, b = layout(a), layout(b)
    assert_matches_reference("box_iou", device, a, b, kind="giou")
    assert_matches_reference(
        "box_iou", device, a[..., 0, :], b[..., 0, :], kind="diou", aligned=True
    )
    assert_weighted_loss_matches(device, a[..., 0, :], b[..., 0, :], weight)
    matches, iou = warpbox.match_boxes(a.to(device), b.to(device), 0.5, 0.2, True)
    assert_same((matches, iou), reference.match_boxes(a, b, 0.5, 0.2, True))


@pytest.mark.parametrize("shape", [(2, 2500), (40, 1100), (4200, 3), (130, 70)], ids=str)
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_sums_over_several_chunks_and_parts(device, shape, reduction):
    pred, target = random_boxes(shape[0], 1), random_boxes(shape[1])
    weight = torch.tensor(0.75, dtype=torch.float64)
    assert_weighted_loss_matches(device, pred, target, weight, reduction=reduction)


@pytest.mark.parametrize(
    ("first", "second"),
    [((700, 5), (6,)), ((2, 1, 40), (3, 300)), ((3, 150), (140,))],
    ids=["many small", "several tiles", "few large"],
)
def test_matrices_that_share_a_set_of_boxes(device, first, second):
    a, b = random_boxes(*first), random_boxes(*second)
    assert_matches_reference("box_iou", device, a, b, kind="iof")


@pytest.mark.parametrize("aligned", [False, True])
def test_rotated_boxes_broadcast(device, aligned):
    a, b = random_rotated(3, 1, 5), random_rotated(4, 5)
    options = {"fmt": "xywhr", "aligned": aligned}
    actual = evaluate(warpbox.box_iou, a.to(device), b.to(device), **options)
    for result, exact in zip(
        actual, evaluate(rotated_reference.box_iou, a, b, **options), strict=True
    ):
        assert_near(result, exact)


def test_more_dimensions_than_kernels_have_strides_for(device):
    a, b = random_boxes(*[2, 1] * 5), random_boxes(*[1, 2] * 5)
    assert_matches_reference("box_iou_loss", device, a, b)


def test_no_pairs_give_a_broadcast_operand_a_zero_gradient(device):
    operands = random_boxes(3, 1), random_boxes(0), torch.ones(3, 1, dtype=torch.float64)
    assert_weighted_loss_matches(device, *operands, reduction="mean")


def largest_tensor_bytes(function):
    """Of all that any operator takes or makes, including those that ours call themselves."""
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True, acc_events=True
    ) as profile:
        function()
    events = profile.profiler.kineto_results.events()
    return max(event.nbytes() for event in events if event.name() == "[memory]")


SIDE = 60
PAIRS = SIDE * SIDE


@pytest.mark.parametrize(
    ("call", "boxes_in_set", "bytes_for_a_pair"),
    [
        (lambda a, b: warpbox.box_iou_loss(a[:, None], b, reduction="mean"), (), 1),
        (lambda a, b: warpbox.box_iou_loss(a[:, None], b, weight=b[:, 0], reduction="sum"), (), 1),
        (lambda a, b: warpbox.box_iou(a[:, None], b, aligned=True), (), 4),
        (lambda a, b: warpbox.box_iou(a[:, None], b), (1,), 4),
        (lambda a, b: warpbox.match_boxes(a[:, None], b, 0.5, 0.4)[1], (1,), 8),
        (lambda a, b: torch.vmap(lambda x: warpbox.box_iou_loss(x, b))(a), (), 4),
        (lambda a, b: torch.vmap(lambda x: warpbox.box_iou(x, b))(a), (1,), 4),
    ],
    ids=["loss", "weighted", "aligned", "pairwise", "match", "vmap loss", "vmap pairwise"],
)
@pytest.mark.usefixtures("allocator_cache")
def test_nothing_larger_than_the_result_is_allocated(device, call, boxes_in_set, bytes_for_a_pair):
    """A copy of an operand, or of its gradient, would take 16 bytes for each pair."""
    a, b = (random_boxes(SIDE, *boxes_in_set).float().to(device).requires_grad_() for _ in range(2))

    def step():
        result = call(a, b)
        if result.requires_grad:
            result.sum().backward()

    assert 0 < largest_tensor_bytes(step) <= PAIRS * bytes_for_a_pair + 512
