"""Results as a Markdown table and as JSON."""

import json
import os
import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import date
from importlib.metadata import version
from pathlib import Path

import torch

HEADER = (
    "| Work | warpbox | Spread | Peers | Limit | Speed-up | Target | Peak memory |\n"
    "|---|--:|--:|---|--:|--:|---|--:|"
)


@dataclass(frozen=True)
class Result:
    name: str
    seconds: float
    spread: Sequence[float]  # the least and the greatest of our samples
    peer_seconds: dict[str, float]
    limit_seconds: float | None
    peak_bytes: int
    least_speedup: float | None
    most_over_limit: float | None
    limit_name: str = "copies"

    @property
    def speedup(self) -> float | None:
        return min(self.peer_seconds.values()) / self.seconds if self.peer_seconds else None

    def verdict(self) -> str:
        if self.least_speedup and self.speedup:
            met = self.speedup >= self.least_speedup
            return f"{self.least_speedup:g}× {'met' if met else 'MISSED'}"
        if self.most_over_limit and self.limit_seconds:
            over = self.seconds / self.limit_seconds
            word = "met" if over <= self.most_over_limit else "MISSED"
            return f"{over:.2f} {self.limit_name}, {self.most_over_limit:g} {word}"
        return ""

    def row(self) -> str:
        cells = [
            self.name,
            duration(self.seconds),
            " ".join(f"{time / self.seconds - 1:+.0%}" for time in self.spread),
            ", ".join(f"{name} {duration(time)}" for name, time in self.peer_seconds.items()),
            duration(self.limit_seconds) if self.limit_seconds else "",
            f"{self.speedup:.1f}×" if self.speedup else "",
            self.verdict(),
            f"{self.peak_bytes / 2**20:.1f} MiB",
        ]
        return f"| {' | '.join(cells)} |"


def duration(seconds: float) -> str:
    if seconds < 0.9995e-3:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def describe_machine(device: torch.device) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu",
        "cpu": model[1] if model else platform.machine(),
        "instruction set": torch.ops.warpbox._instruction_set(),
        "threads": str(torch.get_num_threads()),
        "huge pages for peers": "yes" if os.environ["THP_MEM_ALLOC_ENABLE"] == "1" else "no",
        "python": platform.python_version(),
        **{name: version(name) for name in ("torch", "torchvision", "scipy")},
        "date": str(date.today()),
    }


def save(path: Path, machine: dict[str, str], results: list[Result]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = ",\n  ".join(json.dumps(asdict(result), ensure_ascii=False) for result in results)
    path.write_text(f'{{"machine": {json.dumps(machine)},\n "results": [\n  {rows}\n ]}}\n')


def load(path: Path) -> tuple[dict[str, str], list[Result]]:
    stored = json.loads(path.read_text())
    return stored["machine"], [Result(**result) for result in stored["results"]]
