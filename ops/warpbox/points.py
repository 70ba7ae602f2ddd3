"""Flex-convolution and what goes with it. See docs/points.md for the formulas and the layouts."""

import math

import torch
from torch import Tensor

from warpbox._numpy import explains_arrays

__all__ = ["flex_conv", "flex_conv_transpose", "flex_pool", "knn", "sample_points"]

_ops = torch.ops.warpbox


@explains_arrays
def flex_conv(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    query: Tensor | None = None,
) -> Tensor:
    """Sums each centre's neighbours, with weights that are linear in their offsets from it.

    Args:
        features: `[B, Din, N]`. Fastest when stored point by point, as a transposed `[B, N, Din]`.
        positions: `[B, Dp, N]`, of any floating-point dtype.
        neighbors: `[B, K, M]`, int32 or int64 indices of points, with -1 for padding.
        theta: `[Dp, Din, Dout]`.
        bias: `[Din, Dout]`, the weights at offset 0.
        query: `[B, Dp, M]`, the centres. By default the points themselves.

    Returns:
        `[B, Dout, M]`, with the dtype and the layout of `features`.
    """
    return _ops.flex_conv(features, positions, neighbors, theta, bias, query)


@explains_arrays
def flex_conv_transpose(
    features: Tensor,
    positions: Tensor,
    neighbors: Tensor,
    theta: Tensor,
    bias: Tensor,
    query: Tensor | None = None,
) -> Tensor:
    """Sends each centre's features `[B, Din, M]` to its neighbours, giving `[B, Dout, N]`.

    With `theta.mT` and `bias.mT` it is the adjoint of `flex_conv`, whose arguments it takes.
    """
    return _ops.flex_conv_transpose(features, positions, neighbors, theta, bias, query)


@explains_arrays
def flex_pool(features: Tensor, neighbors: Tensor) -> tuple[Tensor, Tensor]:
    """The maximum of `features` `[B, C, N]` over each list in `neighbors` `[B, K, M]`.

    Returns:
        The values `[B, C, M]`, and the int32 index of the point that has each. The first neighbour
        wins a tie, and NaN wins over all. A list of padding alone gives 0 and -1.
    """
    return _ops.flex_pool(features, neighbors)


@explains_arrays
def knn(
    positions: Tensor,
    k: int,
    query: Tensor | None = None,
    batch: Tensor | None = None,
    query_batch: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """Finds the exact k nearest points, with a k-d tree.

    Args:
        positions: `[B, Dp, N]`.
        k: How many neighbours to find.
        query: `[B, Dp, M]`. By default the points themselves, each first in its own list.
        batch: `[N]` sorted cloud ids, for clouds of different sizes that are packed with B = 1.
        query_batch: `[M]`, the same for `query`.

    Returns:
        int32 indices and Euclidean distances, both `[B, k, M]` and stored point by point, nearest
        first and then by index. Missing neighbours are -1 and inf. The distances have no gradient:
        for one, gather the neighbours' positions and subtract.
    """
    return _ops.knn(positions, k, query, batch, query_batch)


@explains_arrays
def sample_points(
    distances: Tensor,
    count: int | None = None,
    batch: Tensor | None = None,
    generator: torch.Generator | None = None,
    ratio: float | None = None,
) -> Tensor:
    """Draws points without replacement, the more likely the sparser their surroundings.

    Args:
        distances: `[B, k, N]`, from `knn`. A point's weight is the sum of its finite distances.
            Points of weight 0 are drawn last.
        count: How many to draw from each cloud.
        batch: `[N]` sorted cloud ids of packed clouds. A cloud with fewer points gives them all.
        generator: The source of randomness.
        ratio: In place of `count`, the share of each cloud to draw, rounded up.

    Returns:
        int64 indices in ascending order: `[B, count]`, or with `batch` `[1, total]`.
    """
    _check_sampling(distances, count, batch, ratio)
    # A little less, because 100 * 0.07 is just over 7 in float64.
    share = 0.0 if ratio is None else float(ratio) * (1 - 1e-14)
    weights = distances.detach().nan_to_num(0.0, 0.0, 0.0).sum(1, dtype=torch.float64)
    # The largest log(weight) + Gumbel noise are such a draw. No float64 has a log as low as -2000.
    noise = torch.empty_like(weights).exponential_(generator=generator).log()
    keys = weights.clamp(min=0).log().clamp(min=-2000) - noise
    if batch is None:
        drawn = math.ceil(keys.shape[1] * share) if count is None else count
        return keys.topk(drawn, sorted=False)[1].sort()[0]
    by_key = keys[0].argsort(descending=True)
    by_cloud = by_key[batch[by_key].argsort(stable=True)]
    ids = batch.contiguous()
    starts = torch.searchsorted(ids, ids)
    rank = torch.arange(ids.numel(), device=ids.device) - starts
    if count is None:
        kept = rank < (torch.searchsorted(ids, ids, right=True) - starts).double() * share
    else:
        kept = rank < count
    return by_cloud[kept].sort()[0][None]


def _check_sampling(
    distances: Tensor, count: int | None, batch: Tensor | None, ratio: float | None
) -> None:
    shape = list(distances.shape)
    problem = ""
    if len(shape) != 3:
        problem = f"distances must have shape [B, k, N], but got {shape}"
    elif (count is None) == (ratio is None):
        problem = f"one of count and ratio must be given, but got {count} and {ratio}"
    elif count is not None and _is_floating(count):
        problem = f"count must be an integer, but got {count}. For a share, pass ratio={count}"
    elif ratio is not None and not (ratio >= 0 and ratio <= 1):
        problem = f"ratio must lie in [0, 1], but got {ratio}"
    elif count is not None and (count < 0 or (batch is None and count > shape[2])):
        problem = f"count must lie in [0, {shape[2]}], but got {count}"
    elif batch is not None:
        if shape[0] != 1:
            problem = f"distances must have shape [1, k, N] if batch is given, but got {shape}"
        elif list(batch.shape) != shape[2:]:
            problem = f"batch must have shape {shape[2:]}, but got {list(batch.shape)}"
        elif bool((batch[1:] < batch[:-1]).any()):
            problem = "batch must be sorted, but got a cloud id after a greater one"
    if problem != "":
        raise ValueError("warpbox.sample_points: " + problem)


def _is_floating(count: int) -> bool:
    """Also for NumPy numbers and tensors."""
    return not isinstance(count, int) and torch.as_tensor(count).is_floating_point()
