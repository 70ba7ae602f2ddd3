"""Samples with their own weights cannot join one batch, so each gets a call of its own.

One product of all the samples' moments is no faster, and needs them all in memory at once.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from warpbox._vmap.rule import Rule, folded, ops, rule

_WEIGHT_DIMS = {"theta": 3, "bias": 2}


def _one_by_one(operator: Rule, **arguments: Any) -> Tensor:
    tensors = {name: value for name, value in arguments.items() if isinstance(value, Tensor)}
    count = len(tensors["features"])
    # With no samples, one of zeros shows the result's shape.
    parts = [value.unbind() if count else [value.sum(0)] for value in tensors.values()]
    samples = (dict(zip(tensors, sample, strict=True)) for sample in zip(*parts, strict=True))
    return torch.stack([operator(**arguments | sample) for sample in samples])[:count]


def _with_weights(operator: Rule, **arguments: Any) -> Tensor:
    weights = {name: arguments.pop(name) for name in _WEIGHT_DIMS if name in arguments}
    shared = {name: value for name, value in weights.items() if value.dim() <= _WEIGHT_DIMS[name]}
    mapped = {name: value for name, value in weights.items() if name not in shared}
    return (_one_by_one if mapped else folded)(partial(operator, **shared), **arguments, **mapped)


for _name in ("flex_conv", "flex_conv_transpose", "_flex_position_gradient"):
    rule(_name, as_given=tuple(_WEIGHT_DIMS))(partial(_with_weights, getattr(ops, _name)))
for _name in ("flex_pool", "_flex_pool_backward", "invert_neighbors"):
    rule(_name)(partial(folded, getattr(ops, _name)))
rule("_flex_weight_gradient")(partial(_one_by_one, ops._flex_weight_gradient))


def _id_shifts(ids: Tensor) -> Tensor:
    """What to add to each sample's cloud ids, so that no two samples share one."""
    return torch.arange(len(ids), device=ids.device)[:, None] * (ids.max().long() - ids.min() + 1)


def _packed(cloud: Tensor | None, ids: Tensor | None, shifts: Tensor) -> tuple[Any, Any]:
    """Packs the samples, each of them packed clouds, one after another."""
    return (
        cloud if cloud is None else cloud.movedim(0, 2).flatten(2),
        ids if ids is None else (ids + shifts).flatten(),
    )


@rule("spatial_order")
def _spatial_order(positions: Tensor, batch: Tensor | None) -> Any:
    if batch is None or batch.numel() == 0:
        return folded(ops.spatial_order, positions=positions)
    order = ops.spatial_order(*_packed(positions, batch, _id_shifts(batch)))
    return order.unflatten(1, batch.shape).movedim(1, 0) % batch.shape[1]


@rule("knn")
def _knn(
    positions: Tensor, query: Tensor | None, batch: Tensor | None, query_batch: Any, **options: Any
) -> Any:
    knn = partial(ops.knn, **options)
    if batch is None or batch.numel() == 0:
        query_batch = query_batch if batch is None else None
        return folded(knn, positions=positions, query=query, query_batch=query_batch)
    count, points = batch.shape
    sample = torch.arange(count, device=batch.device)[:, None]
    shifts = _id_shifts(batch if query_batch is None else torch.cat([batch, query_batch], 1))
    positions, batch = _packed(positions, batch, shifts)
    query, query_batch = _packed(query, query_batch, shifts)
    neighbors, distances = (
        part.unflatten(2, (count, -1)).movedim(2, 0)
        for part in knn(positions=positions, query=query, batch=batch, query_batch=query_batch)
    )
    return (neighbors - (sample * points).int()[..., None, None]).clamp(min=-1), distances


@rule("farthest_points")
def _farthest_points(
    positions: Tensor, batch: Tensor | None, start: Tensor | None, **options: Any
) -> Any:
    if batch is not None:
        raise RuntimeError(
            "warpbox.farthest_points: under vmap, batch must be None, "
            "because the result's size depends on it"
        )
    if start is not None and start.dim() == 1:
        start = start[:, None].expand(positions.shape[:2])
    return folded(ops.farthest_points, positions=positions, start=start, **options)
