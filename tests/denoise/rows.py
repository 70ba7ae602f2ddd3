import numpy as np
import torch

from tests.contract.row import Bad, Row
from tests.denoise import reference

BORDERS = ("zeros", "replicate", "symmetric", "circular", "reflect")  # by OpenCV's numbers


def each_image(function, images):
    """Applies a function of an [H, W, C] array to a [N, C, H, W] tensor."""
    if images.numel() == 0:
        return images
    results = [function(image) for image in images.movedim(1, -1).numpy()]
    return torch.from_numpy(np.stack(results)).movedim(-1, 1)


def means(images, h, search_window, block_size, border, weigh_distance):
    options = h, search_window, block_size, BORDERS.index(border), weigh_distance
    return each_image(lambda image: reference.non_local_means(image, *options), images)


def color_means(images, h_lightness, h_color, search_window, block_size):
    def denoise(rgb):
        lab = reference.lab_from_bgr(rgb[..., ::-1]).round()
        parts = (lab[..., :1], h_lightness), (lab[..., 1:], h_color)
        clean = [reference.non_local_means(*part, search_window, block_size) for part in parts]
        return reference.bgr_from_lab(np.dstack(clean).round())[..., ::-1]

    return each_image(denoise, images)


def colours_clear_of_ties(width):
    rgb = torch.randint(256, (2, 4, width, 3), dtype=torch.uint8)
    rgb[torch.from_numpy(reference.near_a_tie(reference.lab_from_bgr(rgb.flip(-1).numpy())))] = 0
    return rgb.movedim(-1, 1).contiguous()


ROWS = [
    Row(
        "non_local_means",
        "batch",
        lambda n: {
            "images": torch.randint(90, 130, (2, 2, 4, n), dtype=torch.uint8),
            "h": 20.0,
            "search_window": 3,
            "block_size": 3,
            "border": "symmetric",
            "weigh_distance": True,
        },
        means,
        bad=(
            Bad(lambda a: {"images": a["images"].float()}, "images must be uint8, but got float32"),
            Bad(
                lambda a: {"images": a["images"].movedim(1, -1)},
                "images must have shape [..., C, H, W] with 1 to 3 channels, but got [2, 4, 5, 2]. "
                "For [..., H, W, C], pass images.movedim(-1, -3)",
            ),
            Bad(
                lambda a: {"images": a["images"][0, 0]},
                "images must have shape [..., C, H, W] with 1 to 3 channels, but got [4, 5]. "
                "To denoise each plane by itself, pass images.unsqueeze(-3)",
            ),
            Bad(lambda a: {"h": -1.0}, "h must be finite and not negative, but got -1"),
            Bad(lambda a: {"block_size": 64}, "block_size must be 1 to 63, but got 64"),
            Bad(lambda a: {"border": "edge"}, "border must be one of 'reflect', 'symmetric'"),
        ),
    ),
    # Lab is rounded twice, and a tie broken the other way is worth several levels. These strengths
    # give the plain mean of nine pixels, which is never near one.
    Row(
        "non_local_means_color",
        "rgb",
        lambda n: {
            "images": colours_clear_of_ties(n),
            "h_lightness": 1e6,
            "h_color": 1e7,
            "search_window": 3,
            "block_size": 1,
        },
        color_means,
        bad=(
            Bad(
                lambda a: {"images": a["images"][:, :1]},
                "images must have shape [..., C, H, W] with 3 channels, but got [2, 1, 4, 5]",
            ),
            Bad(lambda a: {"h_color": torch.nan}, "h_color must be finite and not negative"),
        ),
    ),
]
