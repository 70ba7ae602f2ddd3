"""Keeps AOTInductor from mishandling a custom operator's dtype argument."""

from typing import Any

import torch
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

from warpbox import _library  # noqa: F401 (defines the operators)

# There it hands over the wrong dtype, so such a package is refused.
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


def _spell_out_dtype(mode: Any, op: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """A package stores a default dtype as an integer, and then does not load."""
    defaults = (None, None, torch.float32)  # of hflip, vflip and dtype
    return mode.__torch_dispatch__(op, types, (*args, *defaults[len(args) - 3 :]), kwargs)


torch.library.register_torch_dispatch(
    "warpbox::flip_normalize", ProxyTorchDispatchMode, _spell_out_dtype
)
if MISNUMBERS_DTYPES:
    for name in ("scale", "flip_normalize", "resize_normalize", "letterbox"):
        torch.library.register_torch_dispatch(f"warpbox::{name}", FakeTensorMode, _trace)
