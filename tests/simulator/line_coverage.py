"""Reports the lines of CUDA code that the sanitizer build has run, and fails if any has not.

That is every line that a .cu file compiles, in itself or in one of the project's headers.
"""

import json
import linecache
import subprocess
import sys
from collections import Counter
from pathlib import Path


def is_reachable(name, number):
    return "__builtin_unreachable" not in linecache.getline(name, number)


def main():
    notes = Path(sys.argv[1]).rglob("*.cu.gcno")
    command = ["gcov", "--json-format", "--stdout", *notes]
    runs = Counter()
    for report in subprocess.check_output(command, text=True).splitlines():
        for source in json.loads(report)["files"]:
            if source["file"].startswith("csrc/"):
                for line in source["lines"]:
                    runs[source["file"], line["line_number"]] += line["count"]
    runs = {place: count for place, count in runs.items() if is_reachable(*place)}
    missed = sorted(place for place, count in runs.items() if count == 0)
    in_headers = sum(name.endswith(".h") for name, _ in runs)
    print(f"{len(runs) - len(missed)} of {len(runs)} lines of CUDA code were executed")
    print(f"({in_headers} of them are in headers)")
    for name, number in missed:
        print(f"  never executed: {name}:{number}")
    sys.exit(bool(missed) or not in_headers)


if __name__ == "__main__":
    main()
