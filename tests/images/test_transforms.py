"""The transforms equal torchvision's, draw for draw."""

import io
import pickle
import subprocess
import sys

import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader
from torchvision import tv_tensors
from torchvision.transforms import v2

from examples import voc
from tests.images import reference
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


@both_flips
@pytest.mark.parametrize(
    ("kind", "shape", "batch"),
    [
        (torch.clone, (6, 9), "N, C, H, W"),
        (torch.clone, (3, 6, 9), "N, C, H, W"),
        (tv_tensors.Image, (3, 6, 9), "N, C, H, W"),
        (tv_tensors.Video, (5, 3, 6, 9), "N, T, C, H, W"),
        (tv_tensors.Mask, (6, 9), "N, H, W"),
    ],
)
def test_per_sample_refuses_one_sample(device, name, kind, shape, batch):
    with pytest.raises(ValueError, match=rf"takes a batch \[{batch}\].* leave per_sample off"):
        getattr(transforms, name)(per_sample=True)(kind(pixels(*shape).to(device)))


def test_scripted_per_sample_refuses_one_image():
    flip = torchscript().script(transforms.RandomHorizontalFlip(per_sample=True))
    with pytest.raises(torch.jit.Error, match="takes a batch"):
        flip(pixels(3, 6, 9))


def test_per_sample_flips_whole_videos_with_their_masks(device):
    videos, masks = pixels(12, 4, 3, 6, 9), pixels(12, 6, 9)
    flip = transforms.RandomHorizontalFlip(per_sample=True)
    inputs = tv_tensors.Video(videos.to(device)), tv_tensors.Mask(masks.to(device))
    results = seeded(0, flip, *inputs)[0]
    chosen = seeded(0, torch.rand, 12)[0] < 0.5
    for result, original in zip(results, (videos, masks), strict=True):
        assert_same(result.as_subclass(torch.Tensor), reference.hflip(original, chosen))


def refused(device, targets, message):
    """Whatever the draw: with p=0 nothing would be flipped."""
    flip = transforms.RandomHorizontalFlip(p=0, per_sample=True)
    with pytest.raises(ValueError, match=message):
        flip(pixels(3, 1, 6, 9).to(device), targets)


def test_per_sample_needs_a_target_for_each_image(device):
    refused(device, [target()], "targets must be a list of 3, one for each image, but got 1")
    refused(device, tv_tensors.Image(pixels(3, 6, 9)), "takes a batch")


@pytest.mark.parametrize("key", ["boxes", "masks", "points"])
def test_per_sample_refuses_targets_on_another_canvas(device, key):
    targets = [target(), target(), target() | {key: target((6, 7))[key]}]
    refused(device, targets, rf"targets\[2\]\['{key}'\] must have .* \(6, 9\), but got \(6, 7\)")


@pytest.mark.parametrize(
    "targets",
    [
        pixels(3, 6, 9),
        torch.rand(3, 2, 4),
        [pixels(6, 9)] * 3,
        [torch.rand(2, 4)] * 3,
        [(np.zeros((2, 4)), 1)] * 3,
        [{"boxes": torch.rand(2, 5)}] * 3,
        [{"boxes": [[0, 0, 1, 1]]}] * 3,
        [{"instances": pixels(2, 6, 9)}] * 3,
        [{"keypoints": torch.rand(5, 2)}] * 3,
        [torch.rand(2, 5)] * 3,
        [{"gt_boxes": [[0, 0, 1, 1]]}] * 3,
        [{"box": torch.rand(4)}] * 3,
    ],
)
def test_per_sample_refuses_plain_boxes_and_masks(device, targets):
    refused(device, targets, "Wrap it in tv_tensors.BoundingBoxes, Mask or KeyPoints")


@pytest.mark.parametrize(
    "labels",
    [
        torch.arange(3),
        torch.eye(3, 10),
        torch.eye(3, 5),
        [{"attention_mask": torch.ones(7)}] * 3,
        ["cat", "dog", "cat"],
        [{"labels": torch.arange(4), "area": torch.rand(4), "image_id": 7, "masks": None}] * 3,
    ],
)
def test_per_sample_passes_labels_on(device, labels):
    flip = transforms.RandomHorizontalFlip(p=1, per_sample=True)
    assert_same_tree(flip(pixels(3, 1, 6, 9).to(device), labels)[1], labels)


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


@pytest.mark.machinery
def test_submodules_are_imported_on_first_use():
    check = (
        "import sys, warpbox; warpbox.gpumat.GpuMat; assert 'torchvision' not in sys.modules;"
        "warpbox.transforms.RandomHorizontalFlip; assert not hasattr(warpbox, 'transform')"
    )
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_per_sample_refuses_a_batch_of_masks_of_another_size(device):
    refused(device, tv_tensors.Mask(torch.zeros(3, 3, 3)), "must have the batch's height and width")
