"""The transforms equal torchvision's, draw for draw."""

import io
import pickle
import subprocess
import sys

import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

from examples import voc
from tests.support import assert_same, torchscript
from warpbox import transforms

both_flips = pytest.mark.parametrize("name", ["RandomHorizontalFlip", "RandomVerticalFlip"])


def pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


def target(size=(6, 9)):
    return {
        "boxes": tv_tensors.BoundingBoxes(torch.rand(2, 4) * 3, format="XYWH", canvas_size=size),
        "masks": tv_tensors.Mask(pixels(2, *size)),
        "points": tv_tensors.KeyPoints(torch.rand(3, 2) * 5, canvas_size=size),
        "labels": torch.arange(6).view(2, 3),
    }


def seeded(seed, transform, *inputs):
    torch.manual_seed(seed)
    return transform(*inputs), torch.rand(1)


def assert_same_tree(actual, expected):
    (leaves, structure), (others, other_structure) = map(
        torch.utils._pytree.tree_flatten, (actual, expected)
    )
    assert structure == other_structure
    for leaf, other in zip(leaves, others, strict=True):
        assert type(leaf) is type(other)
        assert torch.equal(leaf, other) if isinstance(leaf, torch.Tensor) else leaf == other


@both_flips
def test_jpeg_and_batches(device, name):
    encoded = io.BytesIO()
    voc.generate(0).open_image().save(encoded, "JPEG")
    photo = v2.functional.pil_to_tensor(PIL.Image.open(encoded))
    batch = pixels(4, 3, 480, 360)
    for images in (photo, photo[None], batch, batch.float()):
        assert torch.equal(
            getattr(transforms, name)(p=1)(images.to(device)).cpu(), getattr(v2, name)(p=1)(images)
        )


@both_flips
def test_every_kind_of_input_in_a_pickled_pipeline(name):
    ours, theirs = (
        v2.Compose([getattr(module, name)(), v2.Identity()]) for module in (transforms, v2)
    )
    ours = pickle.loads(pickle.dumps(ours))
    picture = v2.functional.to_pil_image(pixels(3, 6, 9))
    for image in (
        pixels(3, 6, 9),
        tv_tensors.Image(pixels(3, 6, 9)),
        tv_tensors.Video(pixels(2, 3, 6, 9)),
        picture,
    ):
        inputs = image, target()
        for seed in range(4):
            assert_same_tree(seeded(seed, ours, *inputs), seeded(seed, theirs, *inputs))


@both_flips
def test_per_sample_equals_a_loop(name):
    ours, theirs = getattr(transforms, name)(per_sample=True), getattr(v2, name)()
    images, masks = tv_tensors.Image(pixels(20, 3, 6, 9)), tv_tensors.Mask(pixels(20, 6, 9))
    targets, labels = [target() for _ in images], torch.arange(20)

    def loop():
        flipped = [
            theirs(*sample)
            for sample in zip(images, targets, map(tv_tensors.Mask, masks), strict=True)
        ]
        each_image, each_target, each_mask = zip(*flipped, strict=True)
        return (
            tv_tensors.Image(torch.stack(each_image)),
            list(each_target),
            tv_tensors.Mask(torch.stack(each_mask)),
            labels,
        )

    expected = seeded(1, loop)
    assert_same_tree(seeded(1, v2.Compose([ours]), images, targets, masks, labels), expected)
    assert_same_tree(seeded(1, ours, (images, targets, masks, labels)), expected)
    assert_same_tree(seeded(1, ours, images)[0], expected[0][0])


@both_flips
@pytest.mark.parametrize("per_sample", [False, True])
def test_scripted(name, per_sample):
    transform = getattr(transforms, name)(0.5, per_sample)
    images = pixels(5, 3, 6, 9)
    for seed in range(4):
        assert_same(
            seeded(seed, torchscript().script(transform), images), seeded(seed, transform, images)
        )


def test_per_sample_refuses_what_is_no_batch():
    flip = transforms.RandomHorizontalFlip(per_sample=True)
    with pytest.raises(ValueError, match=r"takes a batch \[N, ..., H, W\], but got \[6, 9\]"):
        flip(pixels(6, 9))
    with pytest.raises(
        ValueError, match="targets must be a list of 3, one for each image, but got 1"
    ):
        flip(pixels(3, 1, 6, 9), [target()])


class Photographs:
    def __init__(self, samples, module):
        self.samples = samples
        self.transform = v2.Compose(
            [v2.ToImage(), module.RandomHorizontalFlip(), module.RandomVerticalFlip()]
        )

    def __len__(self):
        return len(self.samples)

    def __getitem__(self, index):
        sample = self.samples[index]
        boxes = tv_tensors.BoundingBoxes(sample.boxes, format="XYXY", canvas_size=(480, 640))
        return self.transform(sample.open_image(), boxes)


@pytest.mark.filterwarnings("ignore:.*(multi-threaded|worker processes)")
@pytest.mark.parametrize("source", ["generated", "bccd"])
def test_data_loader_workers(request, source):
    samples = (
        voc.load(request.getfixturevalue("test_data") / "data/bccd")
        if source == "bccd"
        else voc.load(None)[:8]
    )
    loaders = (
        DataLoader(
            Photographs(samples, module),
            None,
            num_workers=1,
            generator=torch.Generator().manual_seed(0),
        )
        for module in (transforms, v2)
    )
    for ours, theirs in zip(*loaders, strict=True):
        assert_same_tree(ours, theirs)


def test_importing_warpbox_leaves_torchvision_alone():
    check = "import sys, warpbox; sys.exit('torchvision' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
