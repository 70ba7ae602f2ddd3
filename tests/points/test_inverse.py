"""invert_neighbors, and the operators and layers that take its result."""

import pytest
import torch

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments, conv_row
from tests.support import assert_same

every_operator = pytest.mark.parametrize("name", ["flex_conv", "flex_conv_transpose", "flex_pool"])


def call(name, device):
    """A row and its arguments, with 9 points and 12 centres."""
    arguments = conv_arguments(9, 12, transposed=name == "flex_conv_transpose")
    if name == "flex_pool":
        arguments = {key: arguments[key] for key in ("features", "neighbors")}
    row = conv_row(name, "", lambda _: arguments)
    return row, row.make(0, device)


@pytest.mark.parametrize(
    ("shape", "points"),
    [((3, 4, 64), 5), ((1, 1, 257), 600), ((2, 0, 4), 3), ((2, 3, 4), 0), ((0, 3, 4), 2)],
    ids=str,
)
def test_lists_name_each_points_centres(device, shape, points):
    neighbors = torch.randint(-1, points, shape)
    inverse = warpbox.invert_neighbors(neighbors.to(device), points)
    assert_same(inverse, reference.invert_neighbors(neighbors, points).int())


def test_threads_share_one_cloud():
    neighbors = torch.randint(-1, 50, (1, 8, 20_000))
    assert_same(
        warpbox.invert_neighbors(neighbors, 50), reference.invert_neighbors(neighbors, 50).int()
    )


@pytest.mark.parametrize("points", [0, 3])
def test_bad_index(device, refuses_index, points):
    with refuses_index(f"warpbox.invert_neighbors: neighbors must lie in [0, {points}) or be -1"):
        warpbox.invert_neighbors(torch.tensor([[[-1, 3]]], device=device), points)


@every_operator
def test_same_bits_with_and_without(device, name):
    row, arguments = call(name, device)
    inverse = warpbox.invert_neighbors(arguments["neighbors"], 9)
    assert_same(row.evaluate(arguments | {"inverse": inverse}), row.evaluate(arguments))


@every_operator
def test_neighbors_are_still_checked(device, refuses_index, name):
    row, arguments = call(name, device)
    inverse = warpbox.invert_neighbors(arguments["neighbors"], 9)
    arguments["neighbors"][-1, -1, -1] = 9
    with refuses_index(f"warpbox.{name}: neighbors must lie in [0, 9) or be -1, but got 9"):
        row.function(**arguments, inverse=inverse)


@every_operator
def test_wrong_size_is_refused(device, name):
    row, arguments = call(name, device)
    inverse = warpbox.invert_neighbors(arguments["neighbors"], 10)
    with pytest.raises(RuntimeError, match=r"inverse must have shape \[2, 58\], but got \[2, 59\]"):
        row.function(**arguments, inverse=inverse)


@every_operator
@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_wrong_contents_stay_in_bounds(device, name, dtype):
    row, arguments = call(name, device)
    limits = torch.iinfo(dtype)
    numbers = torch.tensor([limits.min, -2, -1, 0, 3, 11, 12, 48, 49, limits.max], dtype=dtype)
    inverse = numbers[torch.randint(len(numbers), (2, 58))].to(device)
    assert all(part.isfinite().all() for part in row.evaluate(arguments | {"inverse": inverse}))


@pytest.mark.parametrize("kind", ["FlexConv", "FlexConvTranspose", "FlexPool"])
def test_layers_do_not_sort_again(simulator, kind):
    positions, features = torch.rand(2, 3, 20).cuda(), torch.rand(2, 4, 20).cuda().requires_grad_()
    neighbors, _ = warpbox.knn(positions, 3)
    inverse = warpbox.invert_neighbors(neighbors, 20)
    pool = kind == "FlexPool"
    layer = getattr(warpbox.nn, kind)(*() if pool else (4, 4, 3)).cuda()
    inputs = (features, neighbors) if pool else (features, positions.requires_grad_(), neighbors)

    def sorts(**given):
        log = simulator.log(lambda: layer(*inputs, **given).sum().backward())
        return sum("sort" in name for name in log.names("aten"))

    assert sorts() > 0
    assert sorts(inverse=inverse) == 0


@pytest.mark.machinery
def test_operations_of_a_training_step(simulator):
    features, grad = (torch.randn(8, 4096, 64, device="cuda").mT for _ in range(2))
    positions = torch.rand(8, 3, 4096, device="cuda")
    neighbors = torch.randint(4096, (8, 2, 4096), device="cuda")
    theta, bias = torch.randn(3, 64, 64, device="cuda"), torch.randn(64, 64, device="cuda")
    leaves = [leaf.requires_grad_() for leaf in (features, theta, bias)]
    inverse = warpbox.invert_neighbors(neighbors, 4096)
    out = []
    forward = simulator.log(
        lambda: out.append(
            warpbox.flex_conv(features, positions, neighbors, theta, bias, inverse=inverse)
        )
    )
    backward = simulator.log(lambda: torch.autograd.grad(out, leaves, grad))
    assert (len(forward.operations), len(backward.operations)) == (4, 10)
