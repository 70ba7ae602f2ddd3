import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import warpbox
from tests.assignment import reference
from tests.assignment.support import total_cost
from tests.support import assert_near, assert_same


def assert_optimal(cost, device, counts=None):
    queries = warpbox.linear_assignment(
        cost.to(device), counts if counts is None else counts.to(device)
    )
    real = None if counts is None else torch.arange(cost.shape[-1]) < counts[..., None]
    expected = reference.linear_assignment(cost.double(), counts)
    assert_near(total_cost(cost, queries, real), total_cost(cost, expected, real))


# They cross a vector, a warp, a tile, a block, and what shared memory holds.
SHAPES = [
    (1, 1),
    (1, 9),
    (9, 1),
    (17, 17),
    (31, 33),
    (33, 32),
    (257, 20),
    (12, 257),
    (1800, 5),
    (3, 1300),
]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_total_is_scipys(device, shape, dtype):
    # A query that is cheap for one target is cheap for all, which makes paths long.
    cost = (torch.rand(2, *shape) + torch.randn(2, shape[0], 1) + torch.randn(2, 1, shape[1])).to(
        dtype
    )
    assert_optimal(cost, device)
    assert_optimal(cost.mT.contiguous().mT, device, torch.tensor([shape[1] // 2, min(shape)]))


@given(
    queries=st.integers(1, 20),
    targets=st.integers(1, 20),
    levels=st.integers(1, 5),
    seed=st.integers(0, 999),
)
def test_ties_and_counts(device, queries, targets, levels, seed):
    torch.manual_seed(seed)
    cost = torch.randint(levels, (3, queries, targets)).float() - 2
    assert_optimal(cost, device, torch.randint(targets + 1, (3,), dtype=torch.int32))


def test_equal_costs_give_the_first_queries(device):
    assert warpbox.linear_assignment(torch.ones(5, 3, device=device)).tolist() == [0, 1, 2]
    assert warpbox.linear_assignment(torch.ones(2, 3, device=device)).tolist() == [0, 1, -1]


@pytest.mark.parametrize("shape", [(40, 25), (25, 40)], ids=str)
def test_a_gpu_breaks_ties_as_the_cpu_does(gpu, shape):
    cost = torch.randint(12, (4, *shape)) / 10
    assert_same(warpbox.linear_assignment(cost.to(gpu)), warpbox.linear_assignment(cost))


def rank(costs):
    """First the number of worst costs less that of best ones, and then the sum of the others."""
    extremes = sum(-1 if cost == -math.inf else not math.isfinite(cost) for cost in costs)
    return extremes, sum(cost for cost in costs if math.isfinite(cost))


@given(
    costs=st.lists(
        st.sampled_from([math.nan, math.inf, -math.inf, 0, 1, -3, 7, 1000]),
        min_size=12,
        max_size=12,
    ),
    transposed=st.booleans(),
)
def test_costs_that_are_not_finite_against_all_permutations(device, costs, transposed):
    cost = torch.tensor(costs, dtype=torch.float32).view(4, 3)
    least = min(rank(cost[rows, range(3)].tolist()) for rows in itertools.permutations(range(4), 3))
    cost = cost.T if transposed else cost
    queries = warpbox.linear_assignment(cost.to(device)).tolist()
    assert len(set(queries) - {-1}) == 3
    assert rank([cost[q, t].item() for t, q in enumerate(queries) if q >= 0]) == least


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
def test_no_cost_is_finite(device, value):
    assert warpbox.linear_assignment(torch.full((4, 3), value, device=device)).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("dtype", "exponent"), [(torch.float32, 127), (torch.float64, 1023), (torch.float64, -1000)]
)
def test_extreme_magnitudes(device, dtype, exponent):
    cost = (torch.rand(12, 10, dtype=dtype) * 3.8 - 1.9).fill_diagonal_(math.inf)
    queries = warpbox.linear_assignment((cost * 2.0**exponent).to(device))
    assert_same(queries, reference.linear_assignment(cost))


def test_padding_is_not_looked_at(device):
    cost = torch.rand(9, 6, dtype=torch.float64)
    cost[0, 0], cost[:, 4], cost[:, 5] = math.nan, 1e300, -math.inf
    queries = warpbox.linear_assignment(cost.to(device), torch.tensor(4, device=device))
    assert queries.tolist() == [*reference.linear_assignment(cost[:, :4].nan_to_num(99)), -1, -1]


def test_counts_broadcast_over_layers(device):
    assert_optimal(torch.rand(2, 3, 6, 4), device, torch.tensor([4, 0, 2]))


@pytest.mark.parametrize("shape", [(2, 5, 0), (2, 0, 5), (0, 5, 5)], ids=str)
def test_nothing_to_assign(device, shape):
    queries = warpbox.linear_assignment(torch.rand(shape, device=device))
    assert_same(queries, torch.full(shape[::2], -1))


@pytest.mark.parametrize("count", [-1, 4])
def test_count_out_of_range(recovering_device, refuses_index, count):
    cost, counts = torch.rand(2, 5, 3), torch.tensor([3, count])
    with refuses_index(
        f"counts must be from 0 to the number of targets, which is 3, but got {count}"
    ):
        warpbox.linear_assignment(cost.to(recovering_device), counts.to(recovering_device))


def test_too_many_pairs_are_refused(device):
    with pytest.raises(RuntimeError, match=r"cost must give at most 2\^50 pairs"):
        warpbox.linear_assignment(torch.zeros((), device=device).expand(2**30, 2**21))


def test_two_operations_that_coalesce(simulator):
    cost = torch.rand(3, 64, 32, device="cuda")
    log = simulator.trace(lambda: warpbox.linear_assignment(cost))
    assert len(log.operations) == 2
    assert log.loads.efficiency > 0.95
    assert log.stores.efficiency > 0.95
