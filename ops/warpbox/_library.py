"""Loads the compiled library, which registers `torch.ops.warpbox`."""

from pathlib import Path

import torch

PATH = Path(__file__).with_name("libwarpbox.so")
_REBUILD = "pip install --no-build-isolation --no-cache-dir --force-reinstall --no-deps <warpbox>"

if not PATH.exists():
    raise ImportError(f"warpbox has not been compiled. Run:\n    {_REBUILD}")

from warpbox._build_info import TORCH_VERSION  # noqa: E402

# PyTorch's C++ interface changes with each minor release.
if TORCH_VERSION.split(".")[:2] != torch.__version__.split(".")[:2]:
    raise ImportError(
        f"warpbox was compiled for torch {TORCH_VERSION}, but this is torch {torch.__version__}. "
        f"Compile it again:\n    {_REBUILD}"
    )

torch.ops.load_library(PATH)
