import pytest
import torch

import warpbox
from tests.points import reference
from tests.points.rows import conv_arguments
from tests.support import assert_near, assert_same, torchscript
from warpbox.nn import FlexConv, FlexConvTranspose, FlexPool


@pytest.mark.parametrize(
    ("kind", "function"),
    [(FlexConv, reference.flex_conv), (FlexConvTranspose, reference.flex_conv_transpose)],
)
@pytest.mark.parametrize("channels", [1, 5])
def test_layer_divides_offsets_adds_bias_and_stores_by_point(device, kind, function, channels):
    given = conv_arguments(9, 12, kind is FlexConvTranspose, (2, 3, 4, channels, 6))
    layer = kind(channels, 6, k=4, radius=2.5, dtype=torch.float64)
    torch.nn.init.normal_(layer.bias)
    weights = {"theta": layer.theta, "bias": layer.weight}
    scaled = {name: given[name] / 2.5 for name in ("positions", "query")}
    expected = function(**given | weights | scaled) + layer.bias[:, None]

    inputs = [given[name].to(device) for name in ("features", "positions", "neighbors", "query")]
    out = layer.to(device)(*inputs)
    assert_near(out, expected)
    assert out.mT.is_contiguous()
    assert_same(torchscript().script(layer)(*inputs), out)


def test_pool_layer(device):
    given = conv_arguments(9)
    inputs = given["features"].to(device), given["neighbors"].to(device)
    out = FlexPool()(*inputs)
    assert_same(out, reference.flex_pool(given["features"], given["neighbors"])[0])
    assert out.mT.is_contiguous()
    assert_same(torchscript().script(FlexPool())(*inputs), out)


def test_bias_is_optional_and_follows_autocast():
    given = conv_arguments(9)
    inputs = given["features"].float(), given["positions"], given["neighbors"]
    without = FlexConv(5, 6, k=4, bias=False)
    assert list(without.state_dict()) == ["theta", "weight"]
    with torch.autocast("cpu", torch.bfloat16):
        assert FlexConv(5, 6, k=4)(*inputs).dtype == torch.bfloat16
    assert torchscript().script(without)(*inputs).shape == (2, 6, 9)


def test_initial_weights_keep_activations_steady():
    positions = torch.rand(1, 3, 2000) * torch.tensor([[100], [100], [5]])
    neighbors, distances = warpbox.knn(positions, 12)
    features = torch.ones(1, 32, 2000)
    for _ in range(8):
        layer = FlexConv(32, 32, k=12, radius=distances.square().mean().sqrt().item())
        features = layer(features, positions, neighbors).relu()
        assert 0.2 < features.square().mean().sqrt() < 3


def test_bad_radius():
    with pytest.raises(ValueError, match="FlexConv: radius must be positive, but got 0"):
        FlexConv(1, 1, k=1, radius=0)
