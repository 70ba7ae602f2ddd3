"""Times warpbox beside its peers. Run `python -m benchmarks --help`."""

import os

# warpbox asks for huge pages for its large results, so in a fair race PyTorch gets them too.
os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
