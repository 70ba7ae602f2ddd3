"""Flex-convolution, pooling and a brute-force search for neighbours."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from warpbox._plain.arithmetic import is_finite, real_type
from warpbox._plain.boxes import first_greatest


def at_neighbors(tensor: Tensor, neighbors: Tensor) -> Tensor:
    """From `[B, C, N]` to `[B, C, K, M]`, with 0 for padding."""
    places = (neighbors.long().flatten(1) + 1)[:, None].expand(-1, tensor.shape[1], -1)
    return pad(tensor, (1, 0)).gather(2, places).unflatten(2, neighbors.shape[1:])


def _edge_terms(positions: Tensor, neighbors: Tensor, query: Tensor | None) -> Tensor:
    """`[B, Dp + 1, K, M]`: each edge's offset and then a 1, or zeros for padding."""
    centres = positions if query is None else query
    real = real_type(positions, centres)
    offsets = at_neighbors(positions.to(real), neighbors) - centres.to(real)[:, :, None]
    return pad(offsets, (0, 0, 0, 0, 0, 1), value=1).where(neighbors[:, None] >= 0, 0)


def _convolved(moments: Tensor, theta: Tensor, bias: Tensor) -> Tensor:
    """From `[B, Dp + 1, Din, N]` to `[B, Dout, N]`."""
    weights = torch.cat([theta.to(moments.dtype), bias.to(moments.dtype)[None]])
    return weights.flatten(0, 1).T @ moments.flatten(1, 2)


def flex_conv(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    query: Tensor | None = None,
    inverse: Tensor | None = None,
) -> Tensor:
    gathered = at_neighbors(features.to(real_type(features)), neighbors)
    terms = _edge_terms(positions, neighbors, query).to(gathered.dtype)
    moments = torch.einsum("bakm,bikm->baim", terms, gathered)
    return _convolved(moments, theta, bias).to(features.dtype)


def flex_conv_transpose(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    query: Tensor | None = None,
    inverse: Tensor | None = None,
) -> Tensor:
    real = real_type(features)
    terms = _edge_terms(positions, neighbors, query).to(real)
    sent = (terms[:, :, None] * features.to(real)[:, None, :, None]).flatten(3)
    places = (neighbors.long().flatten(1) + 1)[:, None, None].expand_as(sent)
    moments = sent.new_zeros(*sent.shape[:3], positions.shape[2] + 1).scatter_add(3, places, sent)
    return _convolved(moments[..., 1:], theta, bias).to(features.dtype)


def flex_pool(
    features: Tensor, neighbors: Tensor, inverse: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    neighbors = pad(neighbors, (0, 0, 0, 1), value=-1)  # This lets K be 0.
    values, linked = at_neighbors(features, neighbors), neighbors[:, None] >= 0
    wide = values.to(real_type(features))
    greatest = first_greatest(wide.where(linked, -torch.inf), 2)[0]
    wins = linked & ((wide == greatest) | wide.isnan())
    place = wins.float().argmax(2, keepdim=True)
    argmax = neighbors[:, None].expand_as(values).gather(2, place)
    return values.gather(2, place)[:, :, 0], argmax[:, :, 0].int()


def knn(
    positions: Tensor,
    k: int,
    query: Tensor | None = None,
    batch: Tensor | None = None,
    query_batch: Tensor | None = None,
    radius: float | None = None,
) -> tuple[Tensor, Tensor]:
    centres, centre_ids = (positions, batch) if query is None else (query, query_batch)
    real = real_type(positions, centres)
    squared = positions.new_zeros((), dtype=real)
    # Axis by axis, which rounds as the kernels do.
    for point, centre in zip(positions.to(real).unbind(1), centres.to(real).unbind(1), strict=True):
        squared = squared + (point[:, :, None] - centre[:, None]).square()
    allowed = is_finite(positions).all(1)[:, :, None] & is_finite(centres).all(1)[:, None]
    if batch is not None:
        allowed = allowed & (batch[:, None] == centre_ids)
    if radius is not None:
        allowed = allowed & (squared.sqrt() < radius)
    if query is None:  # Each point comes first in its own list.
        points = torch.arange(positions.shape[2], device=positions.device)
        squared = squared.masked_fill(points[:, None] == points, -1)
    keys = pad(squared.where(allowed, torch.inf), (0, 0, 0, k), value=torch.inf)
    if torch.onnx.is_in_onnx_export():  # Unlike PyTorch's, its top-k is stable.
        nearest, neighbors = keys.topk(k, 1, largest=False)
    else:
        nearest, neighbors = (part[:, :k] for part in keys.sort(dim=1, stable=True))
    return neighbors.where(nearest < torch.inf, -1).int(), nearest.clamp(min=0).sqrt()
