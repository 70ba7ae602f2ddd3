import torch

from tests.boxes import reference, rotated_reference
from tests.boxes.reference import random_boxes
from tests.boxes.rotated_reference import SOLID, random_rotated
from tests.contract.row import Bad, Row


def overlapping_rotated(count):
    pred = random_rotated(count)
    return {"pred": pred, "target": pred + torch.randn_like(pred), "fmt": "xywhr", "kind": "iou"}


def partly_inverted(boxes):
    """Swaps x₁ and x₂ in every third box."""
    boxes[1::3] = boxes[1::3, ..., [2, 1, 0, 3]]
    return boxes


def widened(dtype):
    return torch.promote_types(dtype, torch.float32)


def iou_row(variant, arguments, source=reference, **fields):
    fields |= {"differentiable": ("boxes1", "boxes2"), "result_dtype": widened}
    return Row("box_iou", variant, arguments, source.box_iou, **fields)


def loss_row(variant, arguments, source=reference, weighted=False, **fields):
    names = ("pred", "target", "weight") if weighted else ("pred", "target")
    fields |= {"differentiable": names, "result_dtype": widened}
    return Row("box_iou_loss", variant, arguments, source.box_iou_loss, **fields)


ROWS = [
    Row(
        "box_area",
        "corners",
        lambda n: {"boxes": partly_inverted(random_boxes(n, 2))},
        reference.box_area,
        differentiable=("boxes",),
        result_dtype=widened,
        bad=(
            Bad(
                lambda a: {"boxes": a["boxes"][..., :3]},
                "boxes must have shape [..., coordinates] with 4 in dimension -1",
            ),
            Bad(lambda a: {"boxes": a["boxes"] > 0}, "boxes must be of an integer type, float16"),
            Bad(lambda _: {"fmt": "yxyx"}, "fmt must be one of 'xyxy', 'xywh', 'cxcywh'"),
        ),
    ),
    Row(
        "box_area",
        "rotated",
        lambda n: {"boxes": random_rotated(n), "fmt": "cxcywhr"},
        reference.box_area,
        differentiable=("boxes",),
        result_dtype=widened,
    ),
    iou_row(
        "pairwise",
        lambda n: {"boxes1": random_boxes(n), "boxes2": random_boxes(n + 2), "kind": "ciou"},
        large=270,
        bad=(
            Bad(
                lambda a: {"boxes1": a["boxes1"][0]},
                "boxes1 must have shape [..., boxes, coordinates], but got [4]",
            ),
            Bad(
                lambda a: {"boxes2": a["boxes2"][:, :3]},
                "boxes2 must have shape [..., boxes, coordinates] with 4 in dimension -1, "
                "but got [7, 3]",
            ),
            Bad(
                lambda a: {"boxes2": a["boxes2"][:, [0, 1, 2, 3, 3]]},
                "boxes2 must have 4 coordinates, as fmt is not a rotated one, but got [7, 5]. "
                "If the fifth is an angle, pass fmt='cxcywh_rad' (ultralytics, mmrotate), "
                "'cxcywh_deg' (OpenCV), or 'cxcywhr' or 'xywhr' (torchvision). "
                "If it is a score or a label, pass boxes2[..., :4]",
            ),
            Bad(
                lambda a: {"boxes2": a["boxes2"] > 0},
                "boxes2 must be of an integer type, float16, bfloat16, float32 or float64, "
                "but got bool",
            ),
            Bad(
                lambda _: {"kind": "siou"},
                "kind must be one of 'iou', 'iof', 'giou', 'diou', 'ciou', 'probiou', "
                "but got 'siou'",
            ),
            Bad(lambda _: {"fmt": "yxyx"}, "fmt must be one of 'xyxy', 'xywh', 'cxcywh'"),
            Bad(
                lambda _: {"fmt": "xyxyxyxy"},
                "fmt must describe a rectangle (convert with torchvision.ops.box_convert)",
            ),
            Bad(lambda _: {"eps": -1.0}, "eps must be finite and not negative, but got -1"),
        ),
    ),
    iou_row(
        "broadcast",
        lambda n: {
            "boxes1": random_boxes(2, 1, n, fmt="xywh"),
            "boxes2": random_boxes(3, 6, fmt="xywh"),
            "fmt": "xywh",
            "kind": "iof",
        },
        bad=(
            Bad(
                lambda a: {"boxes1": a["boxes1"][:, 0]},
                "boxes2 must have leading dimensions that broadcast with those of boxes1 "
                "[2, 5, 4], but got [3, 6, 4]",
            ),
        ),
    ),
    iou_row(
        "aligned",
        lambda n: {
            "boxes1": random_boxes(2, n),
            "boxes2": random_boxes(n),
            "kind": "diou",
            "aligned": True,
        },
    ),
    loss_row(
        "weighted_mean",
        lambda n: {
            "pred": random_boxes(n, fmt="cxcywh"),
            "target": random_boxes(n, fmt="cxcywh"),
            "weight": torch.rand(n, dtype=torch.float64),
            "fmt": "cxcywh",
            "reduction": "mean",
        },
        weighted=True,
        large=9001,
        bad=(
            Bad(
                lambda a: {"weight": a["pred"]},
                "weight must broadcast to [5], but got [5, 4]",
            ),
            Bad(
                lambda a: {"weight": a["weight"][:, None]},
                "weight must broadcast to [5], but got [5, 1]. It has one number for each pair, "
                "and no dimension for coordinates: pass weight.squeeze(-1)",
            ),
            Bad(
                lambda _: {"reduction": "max"},
                "reduction must be one of 'none', 'mean', 'sum', but got 'max'",
            ),
            Bad(
                lambda a: {"target": a["target"][:3]},
                "target must have leading dimensions that broadcast with those of pred [5, 4], "
                "but got [3, 4]",
            ),
        ),
    ),
    loss_row(
        "unreduced",
        lambda n: {"pred": random_boxes(2, n), "target": random_boxes(2, n), "kind": "ciou"},
    ),
    loss_row(
        "broadcast",
        lambda n: {
            "pred": partly_inverted(random_boxes(n, 1)),
            "target": random_boxes(2, 1, 3),
            "weight": torch.rand(3, dtype=torch.float64),
            "kind": "diou",
            "reduction": "sum",
        },
        weighted=True,
    ),
    iou_row(
        "rotated",
        lambda n: {"boxes1": random_rotated(n), "boxes2": random_rotated(6), "fmt": "cxcywhr"},
        rotated_reference,
        bad=(
            Bad(
                lambda _: {"kind": "ciou"},
                "kind must be 'iou', 'iof', 'giou', 'diou' or 'probiou' for rotated boxes, "
                "but got 'ciou'",
            ),
            Bad(
                lambda a: {"boxes1": a["boxes1"][:, :4]},
                "boxes1 must have shape [..., boxes, coordinates] with 5 in",
            ),
        ),
    ),
    loss_row(
        "rotated",
        overlapping_rotated,
        rotated_reference,
    ),
    loss_row(
        "solid",
        lambda n: {
            "pred": random_rotated(n, fmt=SOLID),
            "target": random_rotated(n, fmt=SOLID),
            "fmt": SOLID,
        },
        rotated_reference,
        bad=(
            Bad(
                lambda _: {"kind": "probiou"},
                "kind must be 'iou', 'iof', 'giou' or 'diou' for 3-D boxes, but got 'probiou'",
            ),
            Bad(
                lambda a: {"pred": a["pred"][:, :5]},
                "pred must have shape [..., coordinates] with 7 in",
            ),
        ),
    ),
    iou_row(
        "probiou",
        lambda n: {
            "boxes1": random_rotated(n, fmt="cxcywh_rad"),
            "boxes2": random_rotated(2, 6, fmt="cxcywh_rad"),
            "fmt": "cxcywh_rad",
            "kind": "probiou",
        },
        rotated_reference,
    ),
    Row(
        "match_boxes",
        "low_quality",
        lambda n: {
            "targets": random_boxes(2, 7),
            "anchors": random_boxes(n),
            "high": 0.6,
            "low": 0.3,
            "allow_low_quality": True,
        },
        reference.match_boxes,
        result_dtype=widened,
        bad=(Bad(lambda _: {"low": 0.7}, "low must be at most high, which is 0.6, but got 0.7"),),
    ),
]
