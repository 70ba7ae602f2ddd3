"""Refuses what torch 2.11's AOTInductor gets wrong: it hands a custom operator the wrong dtype."""

from typing import Any

import torch
from torch._subclasses import FakeTensorMode

from warpbox import _library  # noqa: F401 (defines the operators)

MISNUMBERS_DTYPES = torch.__version__.startswith("2.11.")


def _trace(mode: FakeTensorMode, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    from torch._inductor.virtualized import V

    has_dtype = op is not torch.ops.warpbox.scale.default or any(
        isinstance(value, torch.dtype) for value in (*args, *kwargs.values())
    )
    if has_dtype and V.aot_compilation is True:
        raise RuntimeError(
            f"torch 2.11's AOTInductor would give {op} the wrong dtype. Use torch 2.12 or later."
        )
    return mode.__torch_dispatch__(op, types, args, kwargs)


if MISNUMBERS_DTYPES:
    for name in ("scale", "flip_normalize", "resize_normalize", "letterbox"):
        torch.library.register_torch_dispatch(f"warpbox::{name}", FakeTensorMode, _trace)
