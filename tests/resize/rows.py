import torch

from tests.contract.row import Bad, Row
from tests.resize import reference


def arguments(n):
    shapes = [(3, 7, n + 6), (3, n + 9, 11), (3, 5, 8)]
    return {
        "images": [torch.randn(shape, dtype=torch.float64) for shape in shapes],
        "hflip": torch.tensor([True, False, True])[torch.randperm(3)],
        "vflip": torch.tensor([True, False, False])[torch.randperm(3)],
        "size": [12, 35],
        "mean": [0.4, 0.5, 0.6],
        "std": [0.2, 0.3, 0.4],
        "fill": 0.25,
    }


def second_image(change, message):
    return Bad(
        lambda a: {"images": [a["images"][0], change(a["images"][1]), a["images"][2]]}, message
    )


BAD = (
    Bad(lambda _: {"images": []}, "images must not be empty"),
    Bad(lambda a: {"images": a["images"][0]}, "images must be a list of [C, H, W] tensors"),
    second_image(lambda image: image[0], "images[1] must have shape [C, H, W], but got [14, 11]"),
    second_image(
        lambda image: image[:1], "images[1] must have shape [C, H, W] with 3 in dimension 0"
    ),
    second_image(lambda image: image[:, :0], "images[1] must not be empty"),
    second_image(torch.Tensor.half, "images[1] must be float32 like images[0], but got float16"),
    second_image(lambda image: image.to("meta"), "images[1] must be on "),
    second_image(
        lambda image: image.clone().requires_grad_(), "images must not require a gradient"
    ),
    second_image(
        lambda image: image[:, :1, :1].expand(3, 1, 2**22 + 1),
        "images[1] must have sides of at most 4194304 pixels",
    ),
    Bad(
        lambda a: {"images": [image.movedim(0, -1) for image in a["images"]]},
        "images[0] must have shape [C, H, W], but got [7, 11, 3], which looks like [..., H, W, C]",
    ),
    Bad(lambda _: {"size": [4, 0]}, "size must be (H, W), both positive, but got [4, 0]"),
    Bad(lambda _: {"size": [4.5, 4]}, "size must hold integers, but got 4.5"),
    Bad(lambda _: {"size": [1, 2**40]}, "size must have sides of at most 4194304 pixels"),
    Bad(lambda _: {"mean": [0.5, 0.5]}, "mean must be one number, or one for each of 3 channels"),
    Bad(lambda a: {"hflip": a["hflip"][:2]}, "hflip must have shape [3], but got [2]"),
    Bad(lambda _: {"dtype": torch.int32}, "dtype must be uint8, float16,"),
    Bad(lambda _: {"dtype": torch.uint8}, "images must be uint8 if dtype is, but got float32"),
    Bad(
        lambda a: {"images": [image.byte() for image in a["images"]], "dtype": torch.uint8},
        "mean and std must be 0 and 1 if dtype is uint8",
    ),
)

ROWS = [
    Row(
        "resize_normalize",
        "placed",
        lambda n: (
            arguments(n)
            | {
                "crops": [1, 2, 5, 4, 0, 0, 11, 9, 2, 0, 6, 5],
                "places": [0, 0, 35, 12, 30, 3, 4, 5, 2, 1, 9, 3],
                "reverse_channels": True,
                "dtype": torch.float64,
            }
        ),
        reference.resize_normalize,
        result_dtype=lambda _: torch.float64,
        bad=(
            *BAD,
            Bad(
                lambda _: {"crops": [0, 0, 1, 1]},
                "crops must hold x, y, w and h for each of 3 images, but got 4 numbers",
            ),
            Bad(
                lambda _: {"crops": [0, 0, 1, 1, 1, 0, 11, 1, 0, 0, 1, 1]},
                "crops must hold for images[1] an (x, y, w, h) that is not empty and lies within a "
                "width of 11 and a height of 14, but got [1, 0, 11, 1]",
            ),
            Bad(
                lambda _: {"places": [0, 0, 1, 1] * 2 + [0, -1, 1, 1]},
                "places must hold for images[2] an (x, y, w, h)",
            ),
        ),
    ),
    Row(
        "letterbox",
        "centred",
        arguments,
        reference.letterbox,
        result_dtype=lambda _: torch.float32,
        bad=BAD[:3],
    ),
]
