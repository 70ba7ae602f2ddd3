"""The precision of the matrix products that flex-convolution leaves to cuBLAS."""

import pytest
import torch

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments
from tests.points.test_flex import assert_matches_reference
from tests.simulator import TINY_GPU
from tests.support import assert_near


@pytest.fixture
def tf32():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    yield
    torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize("index", [0, 1])
def test_bfloat16_weight_gradient_is_summed_in_float32(gpu, index):
    """No bfloat16 lies between 2048 and 2064, nor between 256 and 258."""
    if index >= torch.cuda.device_count():
        pytest.skip("needs two GPUs")
    points, place = 2051, torch.device("cuda", index)
    features = torch.ones(1, 64, points, dtype=torch.bfloat16, device=place)
    neighbors = torch.arange(points, device=place).view(1, 1, -1)
    theta = torch.zeros(3, 64, 2, device=place)
    bias = torch.zeros(64, 2, device=place, requires_grad=True)
    positions = torch.zeros(1, 3, points, device=place)
    warpbox.flex_conv(features, positions, neighbors, theta, bias).sum().backward()
    assert bias.grad.unique().tolist() == [points]


@pytest.mark.usefixtures("tf32")
def test_position_gradients_ignore_tf32(gpu):
    exact = conv_arguments(64, sizes=(1, 3, 8, 32, 32))
    given = {name: (t.float() if t.is_floating_point() else t).to(gpu) for name, t in exact.items()}
    gradients = [
        torch.autograd.grad(function(**arguments).sum(), leaf)[0]
        for function, arguments in ((warpbox.flex_conv, given), (reference.flex_conv, exact))
        for leaf in [arguments["positions"].requires_grad_()]
    ]
    assert_near(*gradients)


@pytest.mark.usefixtures("tf32")
def test_other_products_follow_the_setting(simulator):
    given = {name: tensor.cuda() for name, tensor in conv_arguments(9).items()}
    given["features"] = given["features"].float().requires_grad_()
    given["theta"].requires_grad_()
    log = simulator.log(lambda: warpbox.flex_conv(**given).sum().backward())
    assert log.names("product") == ["tf32 to float32"] * 3


def test_float16_is_multiplied_on_the_tensor_cores(simulator):
    """It leaves the setting for float32 alone, and position gradients keep their precision."""
    given = {name: tensor.cuda() for name, tensor in conv_arguments(9).items()}
    given["features"] = given["features"].half().requires_grad_()
    given["theta"].requires_grad_()
    log = simulator.log(lambda: warpbox.flex_conv(**given).sum().backward())
    assert log.names("product") == ["tf32 to float32"] * 3

    given["positions"].requires_grad_()
    out = warpbox.flex_conv(**given).sum()
    log = simulator.log(lambda: torch.autograd.grad(out, given["positions"]))
    assert log.names("product") == ["float32 to float32"] * 2


@pytest.mark.parametrize(
    "sizes",  # B, Dp, K, Din, Dout, and N
    [(1, 0, 2, 1, 5, 7), (1, 3, 2, 5, 1, 7), (1, 3, 2, 4, 3, 1), (1, 3, 2, 200, 24, 70)],
    ids=["one moment", "one column", "one row", "chunks"],
)
def test_float16_products_of_any_shape(simulator, sizes):
    arguments = conv_arguments(5, sizes[5], sizes=sizes[:5])
    assert_matches_reference("flex_conv", arguments, TINY_GPU, torch.float16)
