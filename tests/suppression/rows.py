import torch

from tests.boxes.rotated_reference import random_rotated
from tests.contract.row import Bad, Row
from tests.suppression import reference
from tests.suppression.reference import clustered

# No quotient of the small whole numbers that bfloat16 rounds boxes to is this near.
THRESHOLD = 0.4531


def random_scores(*shape):
    return torch.rand(*shape, dtype=torch.float64)


BAD_FOR_ALL = (
    Bad(lambda _: {"iou_threshold": torch.nan}, "iou_threshold must be a number, but got nan"),
    Bad(lambda a: {"scores": a["scores"].long()}, "scores must be float16, bfloat16, float32 or"),
    Bad(lambda _: {"fmt": "yxyx"}, "fmt must be one of 'xyxy'"),
)

ROWS = [
    Row(
        "suppress",
        "labelled",
        lambda n: {
            "boxes": clustered(n),
            "scores": random_scores(2, n),
            "labels": torch.randint(2, (n,)),
            "iou_threshold": THRESHOLD,
            "max_kept": 200,
            "score_threshold": 0.125,
        },
        reference.suppress,
        bad=(
            *BAD_FOR_ALL,
            Bad(lambda _: {"max_kept": -1}, "max_kept must be at least 0, but got -1"),
            Bad(lambda _: {"score_threshold": torch.nan}, "score_threshold must be a number"),
            Bad(
                lambda a: {"scores": a["scores"][..., None]},
                "scores must have shape [..., boxes] with 5 in dimension -1, but got [2, 5, 1]",
            ),
            Bad(
                lambda a: {"labels": a["labels"][:4]},
                "labels must have shape [..., boxes] with 5 in dimension -1, but got [4]",
            ),
            Bad(
                lambda a: {"labels": a["labels"].expand(3, 5)},
                "labels must broadcast to [2, 5], but got [3, 5]",
            ),
            Bad(
                lambda a: {"boxes": a["boxes"].expand(3, 5, 4)},
                "scores must have leading dimensions that broadcast with those of boxes [3, 5, 4]",
            ),
        ),
    ),
    Row(
        "select_detections",
        "best_class",
        lambda n: {
            "boxes": clustered(2 * n).view(2, n, 4),
            "scores": random_scores(2, n, 11),
            "iou_threshold": THRESHOLD,
            "max_kept": 30,
            "score_threshold": 0.875,
        },
        reference.select_detections,
        bad=(
            *BAD_FOR_ALL,
            Bad(
                lambda a: {"scores": a["scores"].mT},
                "scores must have shape [..., boxes, classes] with 5 in dimension -2, "
                "but got [2, 11, 5]",
            ),
        ),
    ),
    Row(
        "select_detections",
        "rotated",
        lambda n: {
            "boxes": random_rotated(n, fmt="cxcywh_rad"),
            "scores": random_scores(n, 3),
            "iou_threshold": THRESHOLD,
            "max_kept": 30,
            "score_threshold": 0.75,
            "multi_label": True,
            "fmt": "cxcywh_rad",
            "kind": "probiou",
        },
        reference.select_detections,
    ),
    Row(
        "nms",
        "corners",
        lambda n: {"boxes": clustered(n), "scores": random_scores(n), "iou_threshold": THRESHOLD},
        reference.nms,
        sized_by_data=True,
        bad=(
            *BAD_FOR_ALL,
            Bad(
                lambda a: {"boxes": a["boxes"][None]},
                "boxes must have shape [boxes, coordinates] (suppress takes a batch), "
                "but got [1, 5, 4]",
            ),
        ),
    ),
    Row(
        "batched_nms",
        "corners",
        lambda n: {
            "boxes": clustered(n),
            "scores": random_scores(n),
            "idxs": torch.randint(3, (n,)),
            "iou_threshold": THRESHOLD,
        },
        reference.batched_nms,
        sized_by_data=True,
        bad=(Bad(lambda a: {"idxs": a["idxs"][:2]}, "idxs must have shape [..., boxes] with 5"),),
    ),
]
