"""Mapped weights cannot join the batch, so those rules take the moments and multiply them here."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import Rule, folded, ops, rule

# Channels go through `_moments` this many at a time, or its cost would be their count squared.
_GROUP = 16


def _never_narrowing(tensor: Tensor) -> torch.autocast:
    """Moments would overflow float16. vmap turns autocast on again, but keeps this dtype."""
    return torch.autocast("cuda" if tensor.is_cuda else "cpu", torch.float32, enabled=False)


def _einsum(formula: str, first: Tensor, *others: Tensor) -> Tensor:
    with _never_narrowing(first):
        return torch.einsum(formula, first, *(other.to(first.dtype) for other in others))


def _moments(
    operator: Rule, features: Tensor, positions: Tensor, neighbors: Tensor, query: Tensor | None
) -> Tensor:
    """`[V, B, Dp + 1, C, targets]`, as a convolution whose weights are the identity."""
    count, batches, channels, _ = features.shape
    moments, width = positions.shape[2] + 1, min(max(channels, 1), _GROUP)
    wide = features.to(torch.promote_types(features.dtype, torch.float32))
    padded = torch.nn.functional.pad(wide, (0, 0, 0, -channels % width))
    grouped = padded.unflatten(2, (-1, width))
    groups = grouped.shape[2]

    graph = {
        name: tensor.flatten(0, 1).repeat_interleave(groups, 0)
        for name, tensor in (("positions", positions), ("neighbors", neighbors), ("query", query))
        if tensor is not None
    }
    identity = torch.eye(moments * width, device=features.device).unflatten(0, (moments, width))
    with _never_narrowing(features):
        result = operator(grouped.flatten(0, 2), theta=identity[:-1], bias=identity[-1], **graph)
    by_group = result.reshape(count, batches, groups, moments, width, result.shape[2])
    return by_group.movedim(3, 2).flatten(3, 4)[:, :, :, :channels]


def _with_edges_only(values: Tensor, neighbors: Tensor, at_points: bool) -> Tensor:
    """`[V, B, C, targets]`, with 0 for targets that have no edge: 0 · NaN would spoil a sum."""
    if at_points:
        slots = values.new_zeros(*values.shape[:2], values.shape[3] + 1, dtype=torch.bool)
        linked = slots.scatter(2, neighbors.flatten(2).long() + 1, True)[..., 1:]
    else:
        linked = (neighbors >= 0).any(2)
    return values.where(linked[:, :, None], 0)


def _convolve(operator: Rule, features: Tensor, theta: Tensor, bias: Tensor, **graph: Any) -> Any:
    if theta.dim() == 3 and bias.dim() == 2:
        return folded(partial(operator, theta=theta, bias=bias), features=features, **graph)
    count = len(features)
    weights = torch.cat([theta.expand(count, -1, -1, -1), bias.expand(count, -1, -1)[:, None]], 1)
    out = _einsum("vbacm,vacd->vbdm", _moments(operator, features, **graph), weights)
    at_points = operator is ops.flex_conv_transpose
    nothing = features.new_empty(0, 0)  # Its product has the features' dtype, or autocast's.
    return _with_edges_only(out, graph["neighbors"], at_points).to(nothing.mm(nothing).dtype)


for _name in ("flex_conv", "flex_conv_transpose"):
    rule(_name, as_given=("theta", "bias"))(partial(_convolve, getattr(ops, _name)))
for _name in ("flex_pool", "_flex_pool_backward"):
    rule(_name)(partial(folded, getattr(ops, _name)))


@rule("_flex_weight_gradient")
def _weight_gradient(
    features: Tensor, other: Tensor, positions: Tensor, neighbors: Tensor, query: Tensor | None
) -> Tensor:
    moments = _moments(ops.flex_conv, features, positions, neighbors, query)
    other = _with_edges_only(other, neighbors, at_points=False)
    return _einsum("vbacm,vbdm->vacd", moments, other)


@rule("_flex_position_gradient", as_given=("theta",))
def _position_gradient(features: Tensor, other: Tensor, neighbors: Tensor, theta: Tensor) -> Tensor:
    if theta.dim() == 3:
        operator = partial(ops._flex_position_gradient, theta=theta)
        return folded(operator, features=features, other=other, neighbors=neighbors)
    no_axes = (features[:, :, :0], neighbors, other[:, :, :0])
    at_points = _moments(ops.flex_conv_transpose, other, *no_axes)[:, :, 0]
    at_centres = _moments(ops.flex_conv, features, *no_axes)[:, :, 0]
    left = torch.cat([_with_edges_only(features, neighbors, at_points=True), -at_centres], -1)
    right = torch.cat([at_points, _with_edges_only(other, neighbors, at_points=False)], -1)
    return _einsum("vbcn,vacd,vbdn->vban", left, theta, right)


@rule("knn")
def _knn(
    positions: Tensor, query: Tensor | None, batch: Tensor | None, query_batch: Any, **options: Any
) -> Any:
    knn = partial(ops.knn, **options)
    if batch is None or batch.numel() == 0:
        query_batch = query_batch if batch is None else None
        return folded(knn, positions=positions, query=query, query_batch=query_batch)
    # Packed clouds: pack all the samples too, with ids that no two share.
    count, points = batch.shape
    every_id = batch if query_batch is None else torch.cat([batch, query_batch], 1)
    sample = torch.arange(count, device=batch.device)[:, None]
    shift = sample * (every_id.max().long() - every_id.min() + 1)

    def pack(cloud: Tensor | None, ids: Tensor | None) -> tuple[Any, Any]:
        return (
            cloud if cloud is None else cloud.movedim(0, 2).flatten(2),
            ids if ids is None else (ids + shift).flatten(),
        )

    (positions, batch), (query, query_batch) = pack(positions, batch), pack(query, query_batch)
    neighbors, distances = (
        part.unflatten(2, (count, -1)).movedim(2, 0)
        for part in knn(positions=positions, query=query, batch=batch, query_batch=query_batch)
    )
    return (neighbors - (sample * points).int()[..., None, None]).clamp(min=-1), distances
