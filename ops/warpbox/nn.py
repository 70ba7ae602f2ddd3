"""Layers for point clouds. Their results are always stored point by point, the fast layout."""

import math

import torch
from torch import Tensor, nn

from warpbox._numpy import refuse_array
from warpbox.points import flex_conv, flex_conv_transpose, flex_pool

__all__ = ["FlexConv", "FlexConvTranspose", "FlexPool"]


def _by_point(features: Tensor) -> Tensor:
    if not isinstance(features, Tensor):
        refuse_array("nn", "features", features)
    return features.transpose(-1, -2).contiguous().transpose(-1, -2)


class _FlexLayer(nn.Module):
    bias: Tensor | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        k: int,
        dims: int = 3,
        radius: float = 1.0,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        """
        Args:
            in_channels: Din.
            out_channels: Dout.
            k: The usual number of neighbours, which scales the initial weights.
            dims: Dp.
            radius: The typical (RMS) distance to a neighbour. Offsets are divided by it.
            bias: Whether to add a learnable number to each channel of the result.
        """
        super().__init__()
        for name, value in {"in_channels": in_channels, "k": k, "radius": radius}.items():
            if not 0 < value < math.inf:
                layer = type(self).__name__
                raise ValueError(f"warpbox.nn.{layer}: {name} must be positive, but got {value}")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.k, self.dims, self.radius = k, dims, float(radius)

        def parameter(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(shape, device=device, dtype=dtype))

        self.theta = parameter(dims, in_channels, out_channels)
        self.weight = parameter(in_channels, out_channels)  # what `flex_conv` calls its bias
        self.register_parameter("bias", parameter(out_channels) if bias else None)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        # Neighbours' features are alike, so their sum grows as k and not as its root.
        for weights in (self.theta, self.weight):
            nn.init.normal_(weights, std=math.sqrt(2 / self.in_channels) / self.k)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, k={self.k}, dims={self.dims}, "
            f"radius={self.radius}, bias={self.bias is not None}"
        )

    def _add_bias(self, out: Tensor) -> Tensor:
        bias = self.bias
        return out if bias is None else (out.transpose(1, 2) + bias.to(out.dtype)).transpose(1, 2)


class FlexConv(_FlexLayer):
    """`warpbox.flex_conv` with learnable weights: `[B, Din, N]` to `[B, Dout, M]`."""

    def forward(
        self, features: Tensor, positions: Tensor, neighbors: Tensor, query: Tensor | None = None
    ) -> Tensor:
        theta = self.theta / self.radius
        return self._add_bias(
            flex_conv(_by_point(features), positions, neighbors, theta, self.weight, query)
        )


class FlexConvTranspose(_FlexLayer):
    """`warpbox.flex_conv_transpose` with learnable weights: `[B, Din, M]` to `[B, Dout, N]`."""

    def forward(
        self, features: Tensor, positions: Tensor, neighbors: Tensor, query: Tensor | None = None
    ) -> Tensor:
        theta = self.theta / self.radius
        return self._add_bias(
            flex_conv_transpose(
                _by_point(features), positions, neighbors, theta, self.weight, query
            )
        )


class FlexPool(nn.Module):
    """The values of `warpbox.flex_pool`: `[B, C, N]` to `[B, C, M]`."""

    def forward(self, features: Tensor, neighbors: Tensor) -> Tensor:
        return flex_pool(_by_point(features), neighbors)[0]
