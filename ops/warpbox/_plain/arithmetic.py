"""What the definitions share."""

import torch
from torch import Tensor


def quotient(dividend: Tensor, divisor: Tensor) -> Tensor:
    """0 where the divisor is 0, with a finite gradient."""
    return torch.where(divisor == 0, 0, dividend / torch.where(divisor == 0, 1, divisor))


def positive_part(value: Tensor) -> Tensor:
    """Passes the gradient at exactly 0, which `clamp` does in some torch releases only."""
    return torch.where(value < 0, 0, value)


def is_finite(values: Tensor) -> Tensor:
    """ONNX's own test takes few dtypes."""
    return values - values == 0


def real_type(*tensors: Tensor) -> torch.dtype:
    return torch.float64 if any(t.dtype == torch.float64 for t in tensors) else torch.float32
