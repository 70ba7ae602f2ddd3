import torch

from tests.contract.row import Bad, Row
from tests.points import reference


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def conv_arguments(
    points, centres=None, transposed=False, sizes=(2, 3, 4, 5, 6), index=torch.int32
):
    batches, dims, k, in_channels, out_channels = sizes
    count = points if centres is None else centres
    arguments = {
        "features": randn(batches, in_channels, count if transposed else points),
        "positions": randn(batches, dims, points),
        "neighbors": torch.randint(-1, points, (batches, k, count), dtype=index),
        "theta": randn(dims, in_channels, out_channels),
        "bias": randn(in_channels, out_channels),
    }
    return arguments if centres is None else arguments | {"query": randn(batches, dims, centres)}


def conv_row(name, variant, arguments, **fields):
    names = tuple(name for name in arguments(1) if name not in ("neighbors", "inverse"))
    fields |= {"twice_differentiable": True, "follows_autocast": True}
    return Row(name, variant, arguments, getattr(reference, name), names, **fields)


def with_inverse(arguments, points):
    return arguments | {"inverse": reference.invert_neighbors(arguments["neighbors"], points).int()}


def lattice(*shape):
    """Coordinates whose squared distances are exact in every dtype, with many ties."""
    return torch.randint(-8, 8, shape).double() / 4


def on_a_line(batches, dims, count):
    return lattice(batches, 1, count) * 2.0 ** torch.arange(dims)[:, None]


def cloud_ids(count):
    return torch.randint(0, 4, (count,)).sort()[0] * 3


ROWS = [
    conv_row(
        "flex_conv",
        "self",
        # A lone point's gradients as centre and as neighbour cancel, leaving only rounding.
        lambda n: conv_arguments(2 if n == 1 else n),
        bad=(
            Bad(
                lambda a: {"features": a["features"].long()},
                "features must be float16, bfloat16, float32 or float64, but got int64",
            ),
            Bad(
                lambda a: {"features": a["features"][0]},
                "features must have shape [B, C, points], but got [5, 5]",
            ),
            Bad(
                lambda a: {"features": a["features"][..., :4]},
                "features must have shape [B, C, N] with 5 in dimension 2, but got [2, 5, 4]",
            ),
            Bad(
                lambda a: {"positions": a["positions"][:1]},
                "positions must have shape [B, Dp, N] with 2 in dimension 0, but got [1, 3, 5]",
            ),
            Bad(
                lambda a: {"neighbors": a["neighbors"].float()},
                "neighbors must be int32 or int64, but got float32",
            ),
            Bad(
                lambda a: {"neighbors": a["neighbors"].mT},
                "neighbors must have shape [B, K, M] with 5 in dimension 2, but got [2, 5, 4]",
            ),
            Bad(
                lambda a: {"theta": a["theta"][:2]},
                "theta must have shape [Dp, Din, Dout] with 3 in dimension 0, but got [2, 5, 6]",
            ),
            Bad(lambda a: {"bias": a["bias"][0]}, "bias must have shape [5, 6], but got [6]"),
            Bad(
                lambda a: {"query": a["positions"][:, :2]},
                "query must have shape [B, Dp, M] with 3 in dimension 1, but got [2, 2, 5]",
            ),
        ),
    ),
    conv_row(
        "flex_conv",
        "query",
        lambda n: conv_arguments(n, n + 3, sizes=(1, 2, 3, 8, 4), index=torch.int64),
    ),
    conv_row(
        "flex_conv_transpose",
        "query",
        lambda n: conv_arguments(n + 2, n, transposed=True, sizes=(2, 3, 4, 8, 5)),
        bad=(
            Bad(
                lambda a: {"features": a["positions"]},
                "features must have shape [B, C, M] with 5 in dimension 2, but got [2, 3, 7]",
            ),
        ),
    ),
    conv_row(
        "flex_conv_transpose",
        "inverse",
        lambda n: with_inverse(
            conv_arguments(n + 2, n, transposed=True, sizes=(2, 2, 3, 4, 2)), n + 2
        ),
        bad=(
            Bad(
                lambda a: {"inverse": a["inverse"].float()},
                "inverse must be int32 or int64, but got float32",
            ),
        ),
    ),
    Row(
        "invert_neighbors",
        "padded",
        lambda n: {"neighbors": torch.randint(-1, 7, (2, 3, n)), "points": 7},
        reference.invert_neighbors,
        bad=(
            Bad(lambda _: {"points": -1}, "points must not be negative, but got -1"),
            Bad(
                lambda a: {"neighbors": a["neighbors"][0]},
                "neighbors must have shape [B, K, M], but got [3, 5]",
            ),
        ),
    ),
    Row(
        "flex_pool",
        "max",
        lambda n: {"features": randn(2, 8, n), "neighbors": torch.randint(-1, n, (2, 3, n + 1))},
        reference.flex_pool,
        ("features",),
        twice_differentiable=True,
        bad=(
            Bad(
                lambda a: {"neighbors": a["neighbors"][:1]},
                "neighbors must have shape [B, K, M] with 2 in dimension 0, but got [1, 3, 6]",
            ),
        ),
    ),
    Row(
        "knn",
        "self",
        lambda n: {"positions": lattice(2, 3, n), "k": 4},
        reference.knn,
        bad=(
            Bad(lambda _: {"k": -1}, "k must not be negative, but got -1"),
            Bad(
                lambda a: {"positions": a["positions"][:, :0]},
                "positions must have shape [B, Dp, N] with Dp > 0, but got [2, 0, 5]",
            ),
            Bad(
                lambda a: {"batch": a["positions"][0, 0].long()},
                "positions must have shape [1, Dp, N] (as batch is given) with 1 in dimension 0",
            ),
        ),
    ),
    Row(
        "knn",
        "packed",
        lambda n: {
            "positions": lattice(1, 2, n),
            "query": lattice(1, 2, n + 3),
            "batch": cloud_ids(n),
            "query_batch": cloud_ids(n + 3).int(),
            "k": 3,
        },
        reference.knn,
        bad=(
            Bad(
                lambda _: {"query_batch": None},
                "query_batch must be given if and only if both query and batch are, but got None",
            ),
            Bad(lambda a: {"batch": a["batch"][1:]}, "batch must have shape [5], but got [4]"),
        ),
    ),
    Row(
        "knn",
        "radius",
        lambda n: {"positions": lattice(2, 2, n), "k": 6, "radius": 0.75},
        reference.knn,
        bad=(
            Bad(lambda _: {"radius": -1.0}, "radius must be 0 or more, but got -1"),
            Bad(lambda _: {"radius": torch.nan}, "radius must be 0 or more, but got nan"),
        ),
    ),
    Row(
        "farthest_points",
        "count",
        lambda n: {"positions": lattice(2, 3, n + 4), "start": torch.randint(4, (2,)), "count": 4},
        reference.farthest_points,
        bad=(
            Bad(lambda _: {"count": 10}, "count must lie in [0, 9], but got 10"),
            Bad(lambda _: {"count": -1}, "count must not be negative, but got -1"),
            Bad(lambda _: {"count": None}, "one of count and ratio must be given, but got neither"),
            Bad(lambda _: {"ratio": 0.5}, "one of count and ratio must be given, but got both"),
            Bad(lambda a: {"start": a["start"][:1]}, "start must have shape [2], but got [1]"),
            Bad(
                lambda a: {"start": a["start"].float()},
                "start must be int32 or int64, but got float32",
            ),
        ),
    ),
    Row(
        "farthest_points",
        "ratio",
        lambda n: {"positions": lattice(2, 5, n), "ratio": 0.3},
        reference.farthest_points,
        bad=(
            Bad(lambda _: {"ratio": 25.0}, "ratio must lie in [0, 1], but got 25"),
            Bad(lambda _: {"ratio": torch.nan}, "ratio must lie in [0, 1], but got nan"),
        ),
    ),
    Row(
        "farthest_points",
        "packed",
        lambda n: {"positions": lattice(1, 2, n), "batch": cloud_ids(n), "ratio": 0.25},
        reference.farthest_points,
        sized_by_data=True,
        bad=(Bad(lambda a: {"batch": a["batch"][1:]}, "batch must have shape [5], but got [4]"),),
    ),
    Row(
        "spatial_order",
        "line",
        lambda n: {"positions": on_a_line(2, 3, n)},
        reference.spatial_order,
        bad=(
            Bad(
                lambda a: {"positions": a["positions"][0]},
                "positions must have shape [B, Dp, N], but got [3, 5]",
            ),
        ),
    ),
    Row(
        "spatial_order",
        "packed",
        lambda n: {"positions": on_a_line(1, 2, n), "batch": cloud_ids(n)},
        reference.spatial_order,
        bad=(Bad(lambda a: {"batch": a["batch"][1:]}, "batch must have shape [5], but got [4]"),),
    ),
]
