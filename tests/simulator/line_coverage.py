"""Reports the lines of CUDA source that the sanitizer build has run, and fails if any has not."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path


def main():
    notes = Path("build/emulator/sanitize/csrc").rglob("*.gcno")
    command = ["gcov", "--json-format", "--stdout", *notes]
    runs = Counter()
    for report in subprocess.check_output(command, text=True).splitlines():
        for source in json.loads(report)["files"]:
            if source["file"].endswith(".cu"):
                for line in source["lines"]:
                    runs[source["file"], line["line_number"]] += line["count"]
    missed = sorted(place for place, count in runs.items() if count == 0)
    print(f"{len(runs) - len(missed)} of {len(runs)} lines of .cu source were executed")
    for name, number in missed:
        print(f"  never executed: {name}:{number}")
    sys.exit(bool(missed) or not runs)


if __name__ == "__main__":
    main()
