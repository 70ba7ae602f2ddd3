"""The examples run, for a few steps, and their readers refuse what they cannot read."""

import importlib
import re
import sys

import numpy as np
import pytest

from examples import lidar, voc

pytestmark = pytest.mark.machinery


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    def run(name, *options):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *options])
        importlib.import_module(f"examples.{name}").main()
        return capsys.readouterr().out

    return run


def test_fit_boxes(run, tmp_path):
    assert float(re.search(r"ciou warpbox +(\S+)", run("fit_boxes", "--steps", "100"))[1]) > 0.95
    assert (tmp_path / "out/fit_boxes.png").exists()


def test_label_ground(run):
    assert float(re.search(r"all held out: (\S+)%", run("label_ground", "--steps", "40"))[1]) > 85


def test_retinanet_losses_equal_torchvisions(run):
    losses = re.findall(r"loss at step \d +(\S+) +(\S+)", run("train_retinanet", "--steps", "3"))
    assert len(losses) == 3
    for stock, ours in losses:
        assert float(ours) == pytest.approx(float(stock), rel=1e-4)


def annotation(folder, xmin):
    corners = f"<xmin>{xmin}</xmin><ymin>2</ymin><xmax>30</xmax><ymax>40</ymax>"
    part = "<part><name>head</name><bndbox><xmin>9</xmin></bndbox></part>"
    (folder / "Annotations").mkdir()
    (folder / "JPEGImages").mkdir()
    (folder / "JPEGImages/a.JPG").touch()
    item = f"<object>{part}<name> cell </name><bndbox>{corners}</bndbox></object>"
    (folder / "Annotations/a.xml").write_text(f"<annotation>{item}</annotation>")
    return folder


def test_voc_reader_skips_parts_and_takes_fractions(tmp_path):
    (sample,) = voc.load(annotation(tmp_path, " 1.5\n"))
    assert (sample.boxes.tolist(), sample.labels) == ([[1.5, 2, 30, 40]], ["cell"])


def test_voc_reader_names_a_bad_number(tmp_path):
    with pytest.raises(SystemExit, match=r"a\.xml: <xmin> must be a number .* but got '1,5'"):
        voc.load(annotation(tmp_path, "1,5"))


def test_lidar_reader_names_a_bad_scene(tmp_path):
    np.savez(tmp_path / "a.npz", xyz=np.zeros((3, 5)), label=np.zeros(5))
    with pytest.raises(SystemExit, match=r"a\.npz must hold .* got shapes \(3, 5\)"):
        lidar.load(tmp_path)
