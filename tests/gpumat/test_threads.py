"""Threads may share a mat. Each call sees it whole, from before or after another's."""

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


def test_copies_in_opposite_directions_do_not_block_each_other():
    first, second = (GpuMat(4, 4, gpumat.CV_8U, value) for value in (1, 2))
    together(
        lambda: [first.copyTo(second) for _ in range(TURNS)],
        lambda: [second.copyTo(first) for _ in range(TURNS)],
    )
    assert len(np.unique([first.download(), second.download()])) == 1
