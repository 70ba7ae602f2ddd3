"""Threads may share a mat. Each call sees it whole, from before or after another's."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from warpbox import gpumat
from warpbox.gpumat import GpuMat

pytestmark = pytest.mark.usefixtures("backend")
TURNS = 150


def together(*tasks):
    with ThreadPoolExecutor(len(tasks)) as pool:
        for future in [pool.submit(task) for task in tasks]:
            future.result()


@pytest.mark.parametrize("shapes", [((90, 70), (33, 120)), ((300, 200), (300, 200))], ids=str)
@pytest.mark.parametrize("through_another_header", [False, True])
def test_a_download_gets_one_upload_or_the_other(shapes, through_another_header):
    pictures = [np.full(shape, value, "f4") for value, shape in enumerate(shapes)]
    mat = GpuMat(pictures[0])

    def upload():
        for turn in range(TURNS):
            mat.upload(pictures[turn % 2])

    def download():
        for _ in range(TURNS):
            seen = (GpuMat(mat) if through_another_header else mat).download()
            assert any(np.array_equal(seen, picture) for picture in pictures)

    together(upload, download, download)


def test_a_dlpack_copy_gets_one_fill_or_the_other():
    mat = GpuMat(300, 300, gpumat.CV_32F, 0, device="cpu")

    def copy():
        for _ in range(TURNS):
            assert np.ptp(np.from_dlpack(mat, copy=True)) == 0

    together(lambda: [mat.setTo(turn) for turn in range(TURNS)], copy)


def test_readers_that_overlap_do_not_starve_a_writer():
    mat, reads = GpuMat(40, 40, gpumat.CV_8U, 0, device="cpu"), []

    def read():
        while gpumat.fastNlMeansDenoising(mat, 5).download()[0, 0] == 0:
            reads.append(1)
            assert len(reads) < 2000

    def write():
        while len(reads) < 8:
            time.sleep(0)
        mat.setTo(1)

    together(read, read, read, read, write)


def test_copies_in_opposite_directions_do_not_block_each_other():
    first, second = (GpuMat(4, 4, gpumat.CV_8U, value) for value in (1, 2))
    together(
        lambda: [first.copyTo(second) for _ in range(TURNS)],
        lambda: [second.copyTo(first) for _ in range(TURNS)],
    )
    assert len(np.unique([first.download(), second.download()])) == 1
