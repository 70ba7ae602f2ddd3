import torch

from tests.contract.row import Bad, Row
from tests.images import reference


def images(width, shape=(4, 3, 5)):
    return torch.randn(*shape, width, dtype=torch.float64)


def mask():
    return torch.tensor([True, False, True, False])[torch.randperm(4)]


def image_row(name, variant, arguments, **fields):
    first = next(iter(arguments(1)))
    return Row(name, variant, arguments, getattr(reference, name), (first,), True, **fields)


ROWS = [
    image_row(
        "hflip",
        "chosen",
        lambda n: {"images": images(n), "where": mask()},
        bad=(
            Bad(lambda a: {"where": a["where"][:3]}, "where must have shape [4], but got [3]"),
            Bad(lambda a: {"where": a["where"].long()}, "where must be bool, but got int64"),
            Bad(
                lambda a: {"images": a["images"][:, 0, 0]},
                "images must have shape [N, ..., H, W] (as where is given), but got [4, 5]",
            ),
        ),
    ),
    image_row(
        "vflip",
        "all",
        lambda n: {"images": images(n)},
        bad=(
            Bad(
                lambda a: {"images": a["images"][0, 0, 0]},
                "images must have shape [..., H, W], but got [5]",
            ),
        ),
    ),
    image_row(
        "scale",
        "linear",
        lambda n: {"x": images(n), "scale": 1.5, "bias": 0.3},
        bad=(
            Bad(
                lambda _: {"activation": "gelu"},
                "activation must be one of 'none', 'relu', 'relu6', 'leaky_relu', but got 'gelu'",
            ),
            Bad(lambda _: {"dtype": torch.bool}, "dtype must be of an integer type, float16,"),
            Bad(lambda _: {"scale": 1j}, "scale must be a real number"),
        ),
    ),
    image_row(
        "scale",
        "relu6",
        lambda n: {
            "x": images(n),
            "scale": -4.0,
            "bias": 0.3,
            "bias_after_scale": False,
            "activation": "relu6",
        },
    ),
    image_row(
        "flip_normalize",
        "both",
        lambda n: {
            "images": images(n),
            "hflip": mask(),
            "vflip": mask(),
            "mean": [0.4, 0.5, 0.6],
            "std": [0.2, 0.3, 0.4],
            "dtype": torch.float64,
        },
        result_dtype=lambda _: torch.float64,
        bad=(
            Bad(
                lambda _: {"mean": [0.5, 0.5]},
                "mean must be one number, or one for each of 3 channels, but got [0.5, 0.5]",
            ),
            Bad(
                lambda a: {"images": a["images"].movedim(1, -1)},
                "images must have shape [N, C, H, W] or [C, H, W], but got [4, 5, 5, 3], which "
                "looks like [..., H, W, C]. Pass images.movedim(-1, -3)",
            ),
            Bad(lambda _: {"std": [1.0, 0.0, 1.0]}, "std must not hold a 0, but got [1, 0, 1]"),
            Bad(lambda a: {"vflip": a["vflip"][:1]}, "vflip must have shape [4], but got [1]"),
            Bad(
                lambda _: {"dtype": torch.uint8},
                "dtype must be float16, bfloat16, float32 or float64",
            ),
            Bad(lambda a: {"images": a["images"].int()}, "images must be uint8, float16,"),
        ),
    ),
]
