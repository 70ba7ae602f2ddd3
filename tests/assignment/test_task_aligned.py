import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from benchmarks.measure import peak_bytes
from tests.assignment import reference
from tests.assignment.scenes import anchor_scene, on, rand
from tests.boxes.reference import FORMATS, KINDS
from tests.support import assert_near, assert_same


def assert_matches_reference(arguments, device, dtype=torch.float64):
    arguments = on("cpu", on("cpu", arguments, dtype), torch.float64)
    matches, quality = warpbox.assign_task_aligned(**on(device, arguments, dtype))
    expected = reference.assign_task_aligned(**arguments)
    assert_same(matches, expected[0])
    assert_near(quality, expected[1])
    return matches


def grid(*sides, extent=64):
    """The centres of the cells of a feature pyramid."""
    lines = [(torch.arange(side, dtype=torch.float64) + 0.5) * extent / side for side in sides]
    return torch.cat([torch.cartesian_prod(line, line).flip(1) for line in lines])


def assign(device, points, boxes, targets, scores=None, **options):
    """For one class, by IoU."""
    scores = [1] * len(points) if scores is None else scores
    scores, boxes, points, targets = (
        torch.tensor(each, dtype=torch.float32, device=device)
        for each in (scores, boxes, points, targets)
    )
    labels = torch.zeros(len(targets), dtype=torch.int64, device=device)
    result = warpbox.assign_task_aligned(
        scores[:, None], boxes, points, labels, targets, kind="iou", **options
    )
    return [part.tolist() for part in result]


@pytest.mark.parametrize(
    ("fmt", "kind"),
    [
        *((fmt, kind) for fmt in FORMATS for kind in (*KINDS, "probiou")),
        *((fmt, kind) for fmt in reference.RADIANS_PER_UNIT for kind in ("iou", "diou", "probiou")),
    ],
)
def test_formats_and_kinds(device, fmt, kind):
    arguments = anchor_scene(90, 5, images=1, fmt=fmt) | {"kind": kind, "least_side": 25.0}
    for dtype in (torch.float64, torch.float32):
        assert assert_matches_reference(arguments, device, dtype).ge(0).sum() > 10


@given(
    anchors=st.integers(1, 70),
    targets=st.integers(1, 9),
    k=st.integers(1, 12),
    final_k=st.none() | st.integers(1, 5),
    alpha=st.sampled_from([0.0, 0.5, 1.0]),
    beta=st.sampled_from([0.0, 1.0, 6.0]),
    seed=st.integers(0, 999),
)
def test_any_options_with_ties(device, anchors, targets, k, final_k, alpha, beta, seed):
    torch.manual_seed(seed)
    arguments = anchor_scene(anchors, targets) | {
        "k": k,
        "final_k": final_k,
        "alpha": alpha,
        "beta": beta,
    }
    arguments["scores"] = (arguments["scores"] * 3).floor() / 2
    for name in ("boxes", "target_boxes"):
        count = arguments[name].shape[1]
        arguments[name] = arguments[name][:, torch.randint(count, (count,)) // 2]
    assert_matches_reference(arguments, device)


@pytest.mark.parametrize(("k", "final_k"), [(10, None), (256, None), (256, 256), (200, 3)])
@pytest.mark.parametrize("fmt", ["xyxy", "cxcywh_rad"])
def test_a_pyramid_that_crosses_every_tile(device, k, final_k, fmt):
    points = grid(48, 24, 12)
    arguments = anchor_scene(len(points), 4, images=1, fmt=fmt) | {
        "k": k,
        "final_k": final_k,
        "kind": "iou",
    }
    arguments |= {"points": points, "target_labels": torch.tensor([[0, 1, 2, 0]])}
    assert assert_matches_reference(arguments, device).ge(0).sum() >= 12


def test_more_targets_than_a_block_has_threads(device):
    assert_matches_reference(anchor_scene(40, 260, images=1) | {"k": 1}, device)


def test_a_target_wins_more_anchors_than_a_block_has_threads(device):
    """The first overlaps all most, and each of its rivals has a twin that picks the same."""
    box = torch.tensor([0.0, 0, 64, 64], dtype=torch.float64)
    arguments = anchor_scene(600, 7, images=1, classes=4) | {
        "k": 256,
        "boxes": box.expand(1, 600, 4),
    }
    arguments["target_labels"] = torch.tensor([[0, 1, 1, 2, 2, 3, 3]])
    arguments["target_boxes"] = (box * torch.tensor([1, 2, 2, 2, 2, 2, 2])[:, None])[None]
    assert assert_matches_reference(arguments, device).eq(0).sum() > 512
    assert assert_matches_reference(arguments | {"final_k": 256}, device).eq(0).sum() == 256


def test_a_point_on_an_edge_is_outside(device):
    box = [0, 0, 4, 2]
    points = [[0, 1], [4, 1], [2, 0], [2, 2], [3.999, 0.001]]
    assert assign(device, points, [box] * 5, [box])[0] == [-1, -1, -1, -1, 0]


def test_a_small_target_grows_only_to_find_its_candidates(device):
    points, target = [[4, 4], [12, 4], [20, 4]], [7, 3, 9, 5]
    boxes = [[7, 3, 9, 7], target, target]
    assert assign(device, points, boxes, [target])[0] == [-1, -1, -1]
    matches, quality = assign(device, points, boxes, [target], least_side=16, beta=1)
    assert (matches, quality) == ([0, 0, -1], pytest.approx([0.5, 1, 0]))


def test_a_contested_anchor_can_go_to_a_target_that_did_not_pick_it(device):
    targets = [[0, 0, 4, 8], [0, 0, 4, 7], [0, 0, 9, 4]]
    boxes, points = [[0, 0, 8, 4], [0, 0, 9, 4]], [[1, 1], [8, 1]]
    assert assign(device, points, boxes, targets, k=1)[0] == [2, 2]
    assert assign(device, points, boxes, targets, k=1, final_k=1)[0] == [-1, 2]


def test_a_metric_too_small_for_float32_still_counts(device):
    boxes = [[0, 0, 1e-5, 1e-5], [0, 0, 2e-5, 2e-5], [9, 9, 10, 10]]
    assert assign(device, [[1, 1]] * 3, boxes, [[0, 0, 4, 4]], k=1)[0] == [-1, 0, -1]
    scores = [1e-44, 2e-44, 0]
    assert assign(device, [[1, 1]] * 3, boxes[:1] * 3, [[0, 0, 4, 4]], scores, k=1)[0] == [
        -1,
        0,
        -1,
    ]


@pytest.mark.parametrize(("score", "right"), [(math.nan, 4), (-1, 4), (math.inf, 4), (1, math.nan)])
def test_a_diverged_prediction_shows_in_its_targets_labels(device, score, right):
    targets = [[0, 0, 4, 4], [10, 0, 14, 4]]
    boxes = [targets[0], targets[0], [0, 0, right, 4], targets[1]]
    points = [[1, 1], [2, 1], [3, 1], [11, 1]]
    matches, quality = assign(device, points, boxes, targets, [1, 1, score, 1], k=2)
    assert matches == [0, -1, 0, 1]
    assert quality == pytest.approx([math.nan, 0, math.nan, 1], nan_ok=True)


def test_what_is_not_finite_holds_nothing_and_lies_in_nothing(device):
    arguments = anchor_scene(70)
    arguments["points"][::5] = 1e6
    arguments["target_labels"][:, 0] = -1
    expected = warpbox.assign_task_aligned(**on(device, arguments))
    arguments["target_boxes"][arguments["target_labels"] < 0] = torch.nan
    arguments["target_labels"][:, 0] = 0
    for value in (math.nan, math.inf, -math.inf):
        arguments["points"][::5] = value
        assert_same(warpbox.assign_task_aligned(**on(device, arguments)), expected)


def test_points_for_each_image_and_targets_for_all(device):
    arguments = anchor_scene(50) | {"points": rand(2, 50, 2) * 64}
    shared = {name: arguments[name][0] for name in ("target_labels", "target_boxes")}
    assert_matches_reference(arguments | shared, device)


def test_integer_points_and_targets(device):
    arguments = on("cpu", anchor_scene(50), torch.float32)
    arguments |= {name: arguments[name].long() for name in ("points", "target_boxes")}
    matches, quality = warpbox.assign_task_aligned(**on(device, arguments))
    exact = {
        name: arguments[name].double() for name in ("scores", "boxes", "points", "target_boxes")
    }
    expected = reference.assign_task_aligned(**arguments | exact)
    assert quality.dtype == torch.float32
    assert_same(matches, expected[0])
    assert_near(quality, expected[1])


def test_no_targets(device):
    padding = {"target_labels": torch.full((2, 7), -1)}
    for arguments in (anchor_scene(9, 0), anchor_scene(9) | padding):
        matches, quality = warpbox.assign_task_aligned(**on(device, arguments))
        assert (matches.tolist(), quality.tolist()) == ([[-1] * 9] * 2, [[0] * 9] * 2)


def test_label_out_of_range(recovering_device, refuses_index):
    arguments = anchor_scene(5)
    arguments["target_labels"][1, 6] = 3
    with refuses_index("target_labels must be at most the last class, which is 2, but got 3"):
        warpbox.assign_task_aligned(**on(recovering_device, arguments))


def test_a_crowded_batch_takes_little_memory():
    points = grid(160, 80, 40, extent=1280).float()
    centres = torch.rand(16, 2000, 2) * 1280
    arguments = (
        torch.rand(16, len(points), 1),
        torch.cat([points - 12, points + 12], -1).expand(16, -1, -1),
        points,
        torch.zeros(16, 2000, dtype=torch.int64),
        torch.cat([centres - 15, centres + 15], -1),
    )
    assert peak_bytes(lambda: warpbox.assign_task_aligned(*arguments), points.device) < 50 << 20


@pytest.mark.usefixtures("allocator_cache")
def test_memory_on_a_gpu_grows_with_anchors_plus_targets(gpu):
    arguments = on(gpu, anchor_scene(2000, 30), torch.float32)
    used = peak_bytes(lambda: warpbox.assign_task_aligned(**arguments), gpu)
    assert used <= 2 * (32 * 2000 + 48 * 30) + 8 * 512  # Each block is rounded up.


@pytest.mark.parametrize("final_k", [None, 1])
def test_four_operations_on_the_stream(simulator, final_k):
    arguments = on("cuda", anchor_scene(40, images=5), torch.float16)
    log = simulator.log(lambda: warpbox.assign_task_aligned(**arguments, final_k=final_k))
    assert len(log.operations) == 4
