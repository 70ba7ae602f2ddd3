import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import tv_tensors

import warpbox
from tests.assignment import reference
from tests.assignment.scenes import on, query_scene, rand
from tests.assignment.support import total_cost
from tests.support import assert_near, assert_same

CLASS_COSTS = ("focal", "softmax")


def assert_optimal(arguments, device, dtype=torch.float64):
    arguments = on("cpu", on("cpu", arguments, dtype), torch.float64)
    cost, real = reference.query_costs(**arguments), arguments["target_labels"] >= 0
    queries = warpbox.match_queries(**on(device, arguments, dtype))
    expected = reference.match_queries(**arguments)
    assert_near(total_cost(cost, queries, real), total_cost(cost, expected, real), dtype)


@pytest.mark.parametrize("class_cost", CLASS_COSTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(
    ("queries", "targets", "classes"), [(1, 1, 1), (33, 30, 33), (259, 11, 3), (6, 40, 70)]
)
def test_total_is_scipys(device, class_cost, dtype, queries, targets, classes):
    arguments = query_scene(queries, targets, classes=classes) | {"class_cost": class_cost}
    assert_optimal(arguments, device, dtype)


@given(
    queries=st.integers(1, 18),
    targets=st.integers(1, 12),
    weights=st.tuples(*[st.sampled_from([0.0, 1.0, 3.5, -1.0])] * 3),
    class_cost=st.sampled_from(CLASS_COSTS),
    seed=st.integers(0, 999),
)
def test_any_weights(device, queries, targets, weights, class_cost, seed):
    torch.manual_seed(seed)
    options = dict(zip(("class_weight", "l1_weight", "iou_weight"), weights, strict=True))
    assert_optimal(query_scene(queries, targets) | options | {"class_cost": class_cost}, device)


@pytest.mark.parametrize(
    ("fmt", "kind"),
    [
        ("xyxy", "iof"),
        ("xywh", "ciou"),
        ("cxcywhr", "iou"),
        ("cxcywh_rad", "giou"),
        ("cxcywh_deg", "probiou"),
    ],
)
def test_formats_and_kinds(device, fmt, kind):
    assert_optimal(query_scene(30, fmt=fmt) | {"kind": kind, "l1_weight": 0.01}, device)


def test_3d_boxes(device):
    solid = {"boxes": rand(2, 30, 7), "target_boxes": rand(2, 7, 7), "fmt": "cxcyczlwh_rad"}
    assert_optimal(query_scene(30) | solid, device)


@pytest.mark.parametrize("class_cost", CLASS_COSTS)
@pytest.mark.parametrize("spread", [1e-3, 30, 1e4])
def test_class_term_for_logits_of_any_size(device, class_cost, spread):
    arguments = query_scene(9, 9) | {"class_cost": class_cost, "l1_weight": 0.0, "iou_weight": 0.0}
    arguments["logits"] *= spread
    assert_optimal(arguments, device)
    assert_optimal(arguments, device, torch.float32)


def test_identical_queries_and_targets(device):
    arguments = query_scene(12, 8)
    for name in ("logits", "boxes", "target_labels", "target_boxes"):
        arguments[name][:, 4:8] = arguments[name][:, :4]
    assert_optimal(arguments, device)


@pytest.mark.parametrize("class_cost", CLASS_COSTS)
@pytest.mark.parametrize("name", ["logits", "boxes"])
def test_a_diverged_query_is_taken_last(device, class_cost, name):
    arguments = query_scene(5, 5, images=1) | {"class_cost": class_cost}
    arguments[name][0, 2] = torch.nan
    for labels, taken in [([0, 1, -1, 2, 1], [-1, 0, 1, 3, 4]), ([0] * 5, [0, 1, 2, 3, 4])]:
        arguments["target_labels"] = torch.tensor([labels])
        assert sorted(warpbox.match_queries(**on(device, arguments))[0].tolist()) == taken


def test_padding_is_not_looked_at(device):
    arguments = query_scene(9, 14)
    expected = reference.match_queries(**arguments)
    arguments["target_boxes"][arguments["target_labels"] < 0] = torch.nan
    assert_same(warpbox.match_queries(**on(device, arguments)), expected)


def test_no_targets(device):
    assert warpbox.match_queries(**on(device, query_scene(5, 0))).shape == (2, 0)
    padding = query_scene(5, 3) | {"target_labels": torch.full((2, 3), -1, dtype=torch.int32)}
    assert_same(warpbox.match_queries(**on(device, padding)), torch.full((2, 3), -1))


def test_mixed_dtypes_as_under_autocast(device):
    arguments = on("cpu", query_scene(20), torch.float32)
    arguments["logits"] = arguments["logits"].bfloat16()
    expected = reference.match_queries(**on("cpu", arguments, torch.float64))
    assert_same(warpbox.match_queries(**on(device, arguments)), expected)


def test_label_out_of_range(recovering_device, refuses_index):
    arguments = query_scene(5)
    arguments["target_labels"][1, 6] = 5
    with refuses_index("target_labels must be at most the last class, which is 4, but got 5"):
        warpbox.match_queries(**on(recovering_device, arguments))


def test_bounding_boxes_in_another_format_are_refused():
    arguments = query_scene(5, images=1)
    arguments["target_labels"] = arguments["target_labels"][0]
    arguments["target_boxes"] = tv_tensors.BoundingBoxes(
        arguments["target_boxes"][0], format="xyxy", canvas_size=(1, 1)
    )
    with pytest.raises(ValueError, match="target_boxes must be in the format 'cxcywh'"):
        warpbox.match_queries(**arguments)


@pytest.mark.parametrize(("class_cost", "operations"), [("focal", 3), ("softmax", 4)])
def test_operations_on_the_stream(simulator, class_cost, operations):
    arguments = on("cuda", query_scene(20, layers=(3, 2)), torch.float16)
    log = simulator.log(lambda: warpbox.match_queries(**arguments, class_cost=class_cost))
    assert len(log.operations) == operations
