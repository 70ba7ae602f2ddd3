import torch

from tests.assignment import reference
from tests.assignment.scenes import anchor_scene, query_scene, rand
from tests.boxes.rows import widened
from tests.contract.row import Bad, Row

BAD_TARGETS = (
    Bad(
        lambda a: {"target_labels": a["target_labels"].float()},
        "target_labels must be int32 or int64, but got float32",
    ),
    Bad(
        lambda a: {"target_labels": a["target_labels"][..., None]},
        "target_labels must have shape [2, 7], but got [2, 7, 1]",
    ),
    Bad(lambda a: {"boxes": a["boxes"].long()}, "boxes must be float16, bfloat16, float32 or"),
    Bad(lambda _: {"kind": "dice"}, "kind must be one of"),
)

ROWS = [
    Row(
        "linear_assignment",
        "padded",
        # Costs of many magnitudes, so that two sums do not tie even in bfloat16.
        lambda n: {"cost": rand(3, n, 9) ** 3, "counts": torch.randint(6, 10, (3,))},
        reference.linear_assignment,
        bad=(
            Bad(
                lambda a: {"cost": a["cost"][0, 0]}, "cost must have shape [..., queries, targets]"
            ),
            Bad(lambda a: {"cost": a["cost"].int()}, "cost must be float16, bfloat16, float32 or"),
            Bad(lambda a: {"counts": a["counts"][:2]}, "counts must broadcast to [3], but got [2]"),
            Bad(lambda a: {"counts": a["counts"] > 0}, "counts must be int32 or int64"),
        ),
    ),
    Row(
        "match_queries",
        "layers",
        lambda n: query_scene(n, layers=(3,)),
        reference.match_queries,
        bad=(
            *BAD_TARGETS,
            Bad(lambda a: {"logits": a["logits"][0]}, "logits must have shape [3, 2, 5, 5]"),
            Bad(lambda _: {"class_cost": "ce"}, "class_cost must be one of 'focal', 'softmax'"),
            Bad(lambda _: {"l1_weight": torch.nan}, "l1_weight must be finite, but got nan"),
        ),
    ),
    Row(
        "assign_task_aligned",
        "corners",
        lambda n: anchor_scene(n) | {"k": 4, "beta": 2.0},
        reference.assign_task_aligned,
        result_dtype=widened,
        bad=(
            *BAD_TARGETS,
            Bad(lambda a: {"scores": a["scores"].mT}, "scores must have shape [2, 5, 5]"),
            Bad(lambda a: {"points": a["points"].T}, "points must have shape [..., anchors, 2]"),
            Bad(lambda a: {"points": a["points"][:1]}, "points must have shape [..., anchors, 2]"),
            Bad(lambda a: {"points": a["points"].expand(3, 5, 2)}, "points must broadcast to"),
            Bad(lambda _: {"k": 0}, "k must be from 1 to 256, but got 0"),
            Bad(lambda _: {"final_k": 257}, "final_k must be from 1 to 256, but got 257"),
            Bad(lambda _: {"beta": -1.0}, "beta must not be negative, but got -1"),
            Bad(lambda _: {"least_side": torch.inf}, "least_side must be finite"),
            Bad(lambda _: {"fmt": "cxcyczlwh_rad"}, "fmt must be a 2-D format"),
        ),
    ),
]
