"""Everything works with an allocator that replaces PyTorch's, as RMM's does."""

import numpy as np
import pytest
import torch

from tests.contract.table import ROWS
from tests.gpu.support import busy_stream
from tests.gpumat.support import assert_holds, noise
from tests.processes import run_python
from tests.simulator import built_file
from tests.support import assert_near
from warpbox import gpumat


def use_everything():
    for row in ROWS:
        arguments = row.make(row.large, "cuda")
        for actual, expected in zip(row.evaluate(arguments), row.expected(arguments), strict=True):
            assert_near(actual, expected)

    grey = np.full((9, 9), 7, "u1")
    assert_holds(gpumat.fastNlMeansDenoising(gpumat.GpuMat(grey), 10, None, 3, 3), grey)
    gpumat.setBufferPoolUsage(True)
    assert gpumat.BufferPool(gpumat.Stream()).getBuffer(2, 3, gpumat.CV_8U).size() == (3, 2)

    # This allocator ignores record_stream, and would hand the source's memory out again at once.
    image = noise(8, 16)
    copy = gpumat.GpuMat(image).copyTo(busy_stream())
    torch.zeros(image.shape, dtype=torch.uint8, device="cuda")
    assert_holds(copy, image)


@pytest.mark.machinery
def test_a_pluggable_allocator(simulator):
    run_python(f"""
        from torch.cuda import memory
        memory.change_current_allocator(
            memory.CUDAPluggableAllocator(
                "{built_file("libcuda.so.1")}", "simulator_pool_allocate", "simulator_pool_free"
            )
        )
        from tests.gpu.test_allocators import use_everything
        use_everything()
    """)
