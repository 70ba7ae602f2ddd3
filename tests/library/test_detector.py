"""The detector example learns, its two recipes agree, and its model exports whole."""

import re
import sys

import pytest
import torch

from examples import detector_stages, train_detector, voc
from examples.detector import Detector, Network
from examples.detector_stages import Plain, WithWarpbox
from tests.support import assert_same

pytestmark = pytest.mark.machinery


def some_data(count):
    return train_detector.Images(
        [voc.generate(seed) for seed in range(count)], list(voc.COLOURS), "cpu"
    )


def test_it_learns_in_both_ways(monkeypatch, tmp_path, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(voc, "load", lambda _: [voc.generate(seed) for seed in range(36)])
    monkeypatch.setattr(sys, "argv", ["train_detector", "--steps", "60", "--device", "cpu"])
    train_detector.main()
    report = capsys.readouterr().out
    plain, ours = map(float, re.search(r"loss at step 1 +(\S+) +(\S+)", report).groups())
    assert ours == pytest.approx(plain, rel=0.01)  # torchvision rounds pixels to whole levels.
    assert min(map(float, re.search(r"IoU 0.5 +(\S+) +(\S+)", report).groups())) > 0.4
    assert (tmp_path / "out/train_detector.jpg").exists()


def test_each_stage_equals_plain_pytorch(device):
    images, labels, targets = some_data(3).batch([0, 1, 2])
    images[1] = images[1][:, :333, :251]
    flips = torch.tensor([[True, False, True], [False, True, True]])
    points = Network(3).points
    logits, reach = torch.randn(3, len(points), 3) - 5, 5 + 20 * torch.rand(3, len(points), 4)
    boxes = torch.cat([points - reach[..., :2], points + reach[..., 2:]], -1)

    def results(stages, device):
        to = lambda *tensors: [tensor.to(device, copy=True) for tensor in tensors]  # noqa: E731
        batch, maps = stages.letterbox(to(*images), *to(flips))
        truth = *to(labels), stages.map_boxes(*to(targets), maps)
        outputs = to(logits, boxes)
        found = stages.detections(*outputs, stages.letterbox(to(*images), *to(flips & False))[1])
        assigned = stages.assign(outputs[0].sigmoid(), outputs[1], *to(points), *truth)
        total = detector_stages.loss(
            stages, *(each.requires_grad_() for each in outputs), *truth, *assigned
        )
        return batch, (maps, truth, assigned, found, total, torch.autograd.grad(total, outputs))

    (batch, actual), (plain_batch, expected) = (
        results(WithWarpbox(), device),
        results(Plain(), "cpu"),
    )
    one_level = 1 / 255 / detector_stages.STD
    torch.testing.assert_close(batch, plain_batch, rtol=0, atol=one_level, check_device=False)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4, check_device=False)


def test_the_labels_themselves_have_a_map_of_1_and_nothing_has_0():
    data = some_data(2)
    perfect = [(b, c, torch.ones(len(c))) for b, c in zip(data.boxes, data.labels, strict=True)]
    nothing = [tuple(part[:0] for part in image) for image in perfect]
    assert train_detector.mean_average_precision(perfect, data, 3) == pytest.approx((1, 1))
    assert train_detector.mean_average_precision(nothing, data, 3) == (0, 0)


@torch.no_grad()
def test_the_detector_exports_with_its_post_processing():
    detector = Detector(Network(3)).eval()
    inputs = WithWarpbox().letterbox(some_data(2).batch([0, 1])[0], torch.zeros(2, 2, dtype=bool))
    expected = detector(*inputs)
    assert (expected[1] >= 0).any()
    assert_same(torch.export.export(detector, inputs).module()(*inputs), expected)
