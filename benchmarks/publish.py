"""Writes the stored results into the manual: its table, and the README's chart."""

import re
from pathlib import Path

from benchmarks import report

STORED = Path("benchmarks/results/cpu.json")
PAGE = Path("docs/speed.md")
CHART = Path("docs/speed.svg")
HEADLINES = {
    "box_iou iou 2,000 × 2,000": "IoU, 2,000 × 2,000",
    "box_iou_loss giou 100,000 with backward": "GIoU loss step, 100,000 pairs",
    "match_boxes 50 × 200,000": "Matching, 50 × 200,000",
    "box_iou rotated 1,000 × 1,000, dense": "Rotated IoU, 1,000 × 1,000",
    "nms 30,000": "NMS, 30,000 boxes",
    "select_detections 16 × 8,400 × 80, multi-label, 3,500 candidates": (
        "A YOLO's validation NMS, 16 images"
    ),
    "assign_task_aligned 16 × 8,400, 100 targets": "A YOLO's assigner, 16 images",
    "match_queries 96 × 300 × 50": "A DETR's matcher, 16 images",
    "letterbox 8 full-HD → 640², not antialiased, against PyTorch": "Letterbox, 8 full-HD images",
    "flex_conv 1 × 200,000, K=16, 32→32 with backward": "Flex-conv with backward, 200,000 points",
    "knn 200,000 uniform, k=16": "kNN, 200,000 points",
    "farthest_points 1 × 200,000 LiDAR → 50,000": "Farthest points, 50,000 of 200,000",
    "flip_normalize 64 × 3 × 224 × 224, interleaved uint8 → planar float32": (
        "flip_normalize, 64 × 224 × 224"
    ),
}


def draw_chart(machine: dict[str, str], results: list[report.Result]) -> None:
    # Imported here, since the benchmarks load this module and do not need matplotlib.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    shown = {result.name: result for result in results if result.name in HEADLINES}
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    speedups = [shown[name].speedup or 0 for name in HEADLINES]
    bars = axes.barh(list(HEADLINES.values()), speedups, color="#3b6ea5")
    times = (report.duration(shown[name].seconds) for name in HEADLINES)
    axes.bar_label(bars, [f" {s:.1f}×  ({time})" for s, time in zip(speedups, times, strict=True)])
    axes.set(xlim=(0, 1.25 * max(speedups)), xticks=[])
    axes.invert_yaxis()
    axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(
        f"Times as fast as the fastest peer, on {machine['threads']} cores of an {machine['cpu']}"
    )
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "warpbox"}):
        figure.savefig(CHART, metadata={"Date": None})


def main() -> None:
    machine, results = report.load(STORED)
    draw_chart(machine, results)
    about = ", ".join(f"{key}: {value}" for key, value in machine.items())
    table = "\n".join([about, "", report.HEADER, *(result.row() for result in results)])
    PAGE.write_text(
        re.sub(
            r"(?s)(<!-- results -->\n).*", lambda found: f"{found[1]}\n{table}\n", PAGE.read_text()
        )
    )


if __name__ == "__main__":
    main()
