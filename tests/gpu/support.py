"""Keeping a GPU busy, so that a test of order cannot pass by luck."""

import torch

from warpbox import gpumat


def keep_busy():
    """Holds up the current stream for about a quarter of a second."""
    torch.cuda._sleep(500_000_000)


def busy_stream(device=None):
    with torch.cuda.stream(stream := torch.cuda.Stream(device)):
        keep_busy()
    return gpumat.wrapStream(stream)
