"""From 12 axes on the CPU filters by matrix products, whose rounding must never show."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.points.test_knn import assert_exact
from tests.support import dtype_id, second_dim_last

both_dtypes = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=dtype_id)


def features(kind, dims, count, dtype):
    points = torch.randn(1, dims, count, dtype=dtype)
    least = torch.finfo(dtype).tiny ** 0.5
    if kind == "binary":
        return (points > 0).to(dtype)
    if kind == "duplicates":
        return points[..., torch.randint(count // 20 + 1, (count,))]
    if kind == "flat":
        return torch.randn(dims, 2, dtype=dtype) @ points[:, :2]
    if kind == "not finite":
        return points.where(torch.rand(points.shape) > 0.2 / dims, points / 0)
    if kind == "clusters":  # Products lose most of the digits that tell neighbours apart.
        return points + torch.randint(2, (count,)) * 0.05 / torch.finfo(dtype).eps ** 0.5
    if kind == "outlier":  # whose squared distances are finite, but not twice their products
        points[0, 0, 0] = torch.finfo(dtype).max ** 0.5 * 0.9
    return {"offset": points + 1e4, "underflow": points * least * 1e-3}.get(kind, points)


KINDS = (
    *("normal", "binary", "duplicates", "flat", "not finite"),
    *("clusters", "outlier", "offset", "underflow"),
)


@both_dtypes
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("dims", "count"), [(12, 400), (67, 1100)])
def test_awkward_features(kind, dims, count, dtype):
    positions = features(kind, dims, count, dtype)
    assert_exact("cpu", positions, 9, query=positions[..., :60].flip(2))
    assert_exact("cpu", positions[..., :300], 9)


@given(
    seed=st.integers(0, 999),
    kind=st.sampled_from(KINDS),
    sizes=st.tuples(st.integers(1, 3), st.integers(8, 40), st.integers(1, 200)),
    k=st.integers(1, 30),
    queries=st.none() | st.integers(1, 60),
    clouds=st.none() | st.integers(1, 9),
    radius=st.none() | st.floats(2, 9),
    by_point=st.booleans(),
)
def test_equals_brute_force(seed, kind, sizes, k, queries, clouds, radius, by_point):
    torch.manual_seed(seed)
    batches, dims, count = (1, *sizes[1:]) if clouds else sizes

    def cloud(count):
        points = torch.cat([features(kind, dims, count, torch.float32) for _ in range(batches)])
        return second_dim_last(points) if by_point else points

    others = {"query": cloud(queries)} if queries else {}
    for name, size in (("batch", count), ("query_batch", queries)):
        if clouds and size:
            others[name] = torch.randint(clouds, (size,)).sort()[0]
    assert_exact("cpu", cloud(count), k, radius, **others)


def test_no_finite_point_or_query():
    points = torch.randn(1, 16, 30)
    assert_exact("cpu", points * torch.nan, 3, query=points)
    assert_exact("cpu", points, 3, query=points * torch.nan)
