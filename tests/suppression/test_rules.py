"""The order, the thresholds, labels and padding, and agreement with torchvision."""

import pytest
import torch
import torchvision
from torchvision.tv_tensors import BoundingBoxes

import warpbox
from tests.support import FLOATS, assert_same, dtype_id
from tests.suppression import reference
from tests.suppression.reference import clustered


def apart(count):
    left = torch.arange(count, dtype=torch.float32)[:, None] * 2
    return left + torch.tensor([0, 0, 1, 1])


@pytest.mark.parametrize("count", [0, 1, 31, 32, 256, 257, 2047, 2500])
@pytest.mark.parametrize("threshold", [0.0, 0.3, 0.5, 0.75])
def test_agrees_with_torchvision_index_for_index(device, count, threshold):
    """Many scores tie. The sizes cross those at which a sort takes another way."""
    boxes, scores = clustered(count).float(), (torch.randn(count) * 50).round() / 7
    actual = warpbox.nms(boxes.to(device), scores.to(device), threshold)
    assert_same(actual, torchvision.ops.nms(boxes, scores, threshold))


@pytest.mark.parametrize("dtype", [torch.int64, torch.uint8, torch.float32], ids=dtype_id)
def test_batched_nms_agrees_with_torchvision(device, dtype):
    boxes, scores, idxs = (
        clustered(900),
        torch.rand(900).double(),
        torch.randint(4, (900,)).to(dtype),
    )
    actual = warpbox.batched_nms(boxes.to(device), scores.to(device), idxs.to(device), 0.5)
    assert_same(actual, torchvision.ops.batched_nms(boxes, scores, idxs, 0.5))


def test_labels_are_compared_exactly(device):
    """Added to the coordinates, or shortened, some of these would be alike."""
    labels = torch.tensor([0, 2**32 + 1, 2**62, 2**62 + 1, -1, 2**62, 0], device=device)
    boxes = torch.tensor([[0.0, 0, 1, 1]], device=device).expand(7, 4)
    assert warpbox.batched_nms(boxes, boxes[:, 0], labels, 0.5).tolist() == [0, 1, 2, 3, 4]
    labels = torch.tensor([0.0, -0.0, 0.5, 0.25, 0.5, 1, 1], device=device)
    assert warpbox.batched_nms(boxes, boxes[:, 0], labels, 0.5).tolist() == [0, 2, 3, 5]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64], ids=dtype_id)
def test_overlap_at_the_threshold_is_kept(device, dtype):
    boxes = torch.tensor([[0, 0, 10, 1], [0, 0, 6, 1]], dtype=dtype, device=device)
    scores = torch.ones(2, device=device)
    assert warpbox.nms(boxes, scores, 0.6).tolist() == [0, 1]
    assert warpbox.nms(boxes, scores, 0.5999999).tolist() == [0]


@pytest.mark.parametrize("dtype", FLOATS, ids=dtype_id)
@pytest.mark.parametrize("repeats", [1, 40])
def test_order_of_special_scores(device, dtype, repeats):
    scores = [-0.0, torch.nan, -torch.inf, 0.0, 0.3, -torch.nan, torch.inf, -0.3, 1e-40, 0.1, -0.0]
    scores = torch.tensor(scores * repeats, dtype=dtype)
    arguments = apart(len(scores)).to(device), scores.to(device), 0.5, len(scores)
    assert_same(warpbox.suppress(*arguments), scores.argsort(descending=True, stable=True))
    for threshold in (0.3, 0.1, 0.0, -torch.inf):
        expected = reference.suppress(apart(len(scores)), scores, *arguments[2:], None, threshold)
        assert_same(warpbox.suppress(*arguments, score_threshold=threshold), expected)


def test_float64_scores_are_not_rounded(device):
    scores = 1 + torch.randperm(300).double() * 1e-15
    assert_same(warpbox.nms(apart(300).to(device), scores.to(device), 0.5), (-scores).argsort())


def test_iof_divides_by_the_candidates_area(device):
    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 2, 2]], device=device)
    scores = torch.tensor([[1.0, 0], [0, 1]], device=device)
    assert warpbox.suppress(boxes, scores, 0.5, 2, kind="iof").tolist() == [[0, -1], [1, 0]]


def test_a_dropped_box_drops_no_other(device):
    """Each box overlaps only the next, so the choice runs through every chunk."""
    boxes = (apart(700) + torch.tensor([0, 0, 2, 0])) * torch.tensor([1, 0, 1, 0])
    boxes[:, 3] = 1
    kept = warpbox.nms(boxes.to(device), torch.zeros(700, device=device), 0.1)
    assert_same(kept, torch.arange(0, 700, 2))


@pytest.mark.parametrize("max_kept", [0, 1, 64, 255, 256, 257, 900])
def test_stops_at_max_kept(device, max_kept):
    scores = torch.rand(600)
    kept = warpbox.suppress(apart(600).to(device), scores.to(device), 0.5, max_kept)
    assert_same(kept, reference.padded(scores.argsort(descending=True, stable=True), max_kept))


@pytest.mark.parametrize("threshold", [-0.5, 0.0, 0.5])
@pytest.mark.parametrize("kind", ["iou", "iof", "giou"])
def test_boxes_that_are_not_finite_are_kept_and_drop_nothing(device, threshold, kind):
    inf = torch.inf
    boxes = [[-inf, -inf, inf, inf], [0, 0, torch.nan, 4], [0, 0, 4, 4], [0, 0, 4, inf]] * 2
    boxes, scores = torch.tensor(boxes, device=device), torch.zeros(8, device=device)
    kept = warpbox.suppress(boxes, scores, threshold, 8, kind=kind)
    assert kept.tolist() == [0, 1, 2, 3, 4, 5, 7, -1]


def test_empty_boxes_are_kept_unless_the_threshold_is_negative(device):
    boxes = torch.tensor([[0.0, 0, 4, 4], [1, 1, 1, 1], [1, 1, 1, 1], [3, 3, 1, 1]], device=device)
    assert warpbox.nms(boxes, boxes[:, 0] * 0, 0.0).tolist() == [0, 1, 2, 3]
    assert warpbox.nms(boxes, boxes[:, 0] * 0, -0.1).tolist() == [0]


@pytest.mark.parametrize("shape", [(0, 5, 3), (2, 0, 3), (2, 5, 0)], ids=str)
def test_nothing_to_choose_from(device, shape):
    boxes, scores = torch.rand(*shape[:2], 4, device=device), torch.rand(shape, device=device)
    padding = torch.full((shape[0], 4), -1)
    assert_same(
        warpbox.select_detections(boxes, scores, 0.5, 4, 0.0), (padding, padding, padding * 0.0)
    )


def stored_by_box(scores):
    return scores


def stored_by_class(scores):
    return scores.mT.contiguous().mT


def sliced(scores):
    return torch.nn.functional.pad(scores, (4, 0), value=9)[..., 4:]


@pytest.mark.parametrize("layout", [stored_by_box, stored_by_class, sliced])
@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("class_agnostic", [False, True])
@pytest.mark.parametrize(("count", "classes"), [(1100, 5), (7, 1200), (300, 1)])
def test_select_detections(device, layout, multi_label, class_agnostic, count, classes):
    """Scores tie within boxes and between them, and a few are NaN."""
    boxes = clustered(2 * count).view(2, count, 4)
    scores = (torch.rand(2, count, classes) ** 9 * 20).round()
    scores[0, 3, -1] = scores[1, 4, 0] = torch.nan
    options = (0.5, 400, 8.0, multi_label, class_agnostic)
    actual = warpbox.select_detections(boxes.to(device), layout(scores.to(device)), *options)
    assert_same(actual, reference.select_detections(boxes, scores, *options))


def test_boxes_in_another_format_are_refused():
    boxes = BoundingBoxes([[0, 0, 4, 4]], format="XYWH", canvas_size=(9, 9))
    with pytest.raises(ValueError, match="boxes must be in the format 'xyxy'"):
        warpbox.nms(boxes, torch.ones(1), 0.5)
    assert warpbox.nms(boxes, torch.ones(1), 0.5, boxes.format).tolist() == [0]


def test_too_many_scores_are_refused(device):
    one = torch.ones((), device=device)
    with pytest.raises(RuntimeError, match="scores must have fewer than 1073741824 numbers"):
        warpbox.select_detections(one.expand(2**15, 4), one.expand(2**15, 2**15), 0.5, 1, 0.0)


@pytest.mark.machinery
def test_max_kept_may_follow_a_dynamic_size():
    def keep_all(boxes, scores):
        return warpbox.suppress(boxes, scores, 0.5, len(boxes))

    compiled = torch.compile(keep_all, backend="aot_eager", fullgraph=True, dynamic=True)
    for count, stance in [(23, "default"), (70, "fail_on_recompile")]:
        arguments = clustered(count), torch.rand(count)
        with torch.compiler.set_stance(stance):
            assert_same(compiled(*arguments), keep_all(*arguments))


@pytest.mark.parametrize(("images", "count", "launches"), [(1, 256, 4), (9, 256, 4), (2, 2100, 6)])
def test_few_stream_operations_whatever_the_batch(simulator, images, count, launches):
    boxes, scores = clustered(count).float().cuda(), torch.rand(images, count, 1, device="cuda")
    log = simulator.log(lambda: warpbox.select_detections(boxes, scores, 0.5, 50, 0.5))
    assert len(log.operations) == launches


@pytest.mark.parametrize("layout", [stored_by_box, stored_by_class])
def test_scores_are_read_in_the_order_in_which_they_are_stored(simulator, layout):
    boxes, scores = clustered(512).float().cuda(), layout(torch.zeros(512, 16, device="cuda"))
    totals = simulator.trace(lambda: warpbox.select_detections(boxes, scores, 0.5, 4, 0.5, True))
    # Each 32-byte sector once. Beside those, a warp of each later launch reads the count.
    assert totals.loads.sectors <= scores.nbytes / 32 + 4 * scores.numel() / 32
