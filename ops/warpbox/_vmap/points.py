"""Mapped weights cannot join the batch, so those rules take the moments and multiply them here."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import Rule, folded, ops, rule


def _shared_weights(
    operator: Rule, features: Tensor, positions: Tensor, neighbors: Tensor, *rest: Any
) -> Tensor:
    theta, bias, query = rest
    return folded(
        lambda f, p, n, q: operator(f, p, n, theta, bias, q), features, positions, neighbors, query
    )


def _moments(
    operator: Rule, features: Tensor, positions: Tensor, neighbors: Tensor, query: Tensor | None
) -> Tensor:
    """`[V, B, Dp + 1, C, targets]`, as a convolution whose weights are the identity."""
    shape = (positions.shape[2] + 1, features.shape[2])
    identity = torch.eye(shape[0] * shape[1], device=features.device).unflatten(0, shape)
    weights = identity[:-1], identity[-1]
    moments = _shared_weights(operator, features, positions, neighbors, *weights, query)
    return moments.unflatten(2, shape)


def _convolve(operator: Rule, *arguments: Any) -> Tensor:
    features, positions, neighbors, theta, bias, query = arguments
    if theta.dim() == 3 and bias.dim() == 2:
        return _shared_weights(operator, *arguments)
    moments = _moments(operator, features, positions, neighbors, query)
    count = len(features)
    weights = torch.cat([theta.expand(count, -1, -1, -1), bias.expand(count, -1, -1)[:, None]], 1)
    return torch.einsum("vbacm,vacd->vbdm", moments, weights.to(moments.dtype))


for _name in ("flex_conv", "flex_conv_transpose"):
    rule(_name, as_given=("theta", "bias"))(partial(_convolve, getattr(ops, _name)))
for _name in ("flex_pool", "_flex_pool_backward"):
    rule(_name)(partial(folded, getattr(ops, _name)))


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


@rule("_flex_weight_gradient")
def _weight_gradient(features: Tensor, other: Tensor, *geometry: Any) -> Tensor:
    moments = _moments(ops.flex_conv, _widened(features), *geometry)
    return torch.einsum("vbacm,vbdm->vacd", moments, _widened(other))


@rule("_flex_position_gradient", as_given=("theta",))
def _position_gradient(features: Tensor, other: Tensor, neighbors: Tensor, theta: Tensor) -> Tensor:
    if theta.dim() == 3:
        return folded(lambda *a: ops._flex_position_gradient(*a, theta), features, other, neighbors)
    features, other = _widened(features), _widened(other)
    no_axes = (features[:, :, :0], neighbors, other[:, :, :0])
    at_points = _moments(ops.flex_conv_transpose, other, *no_axes)[:, :, 0]
    at_centres = _moments(ops.flex_conv, features, *no_axes)[:, :, 0]
    sides = torch.cat([features, -at_centres], -1), torch.cat([at_points, other], -1)
    return torch.einsum("vbcn,vacd,vbdn->vban", sides[0], theta.to(features.dtype), sides[1])


@rule("knn")
def _knn(
    positions: Tensor, k: int, query: Tensor | None, batch: Tensor | None, query_batch: Any
) -> Any:
    if batch is None or batch.numel() == 0:
        return folded(ops.knn, positions, k, query, None, query_batch if batch is None else None)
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
        for part in ops.knn(positions, k, query, batch, query_batch)
    )
    return (neighbors - (sample * points).int()[..., None, None]).clamp(min=-1), distances
