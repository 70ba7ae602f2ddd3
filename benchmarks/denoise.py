"""The denoisers against OpenCV's on the CPU."""

from functools import partial

import cv2
import torch

from benchmarks.case import Call, Case, Contest
from benchmarks.gpumat import photograph, pixels_of
from warpbox import gpumat
from warpbox.gpumat import GpuMat


def denoiser(name: str, channels: int, block: int = 7) -> Case:
    strengths = [10.0, 10.0] if name.endswith("Colored") else [10.0]

    def prepare(device: torch.device) -> Contest:
        image = photograph("720p", channels)
        mat = GpuMat(image, device=device)
        peers: dict[str, Call] = {}
        if hasattr(cv2, name) and device.type == "cpu":
            cv2.setNumThreads(torch.get_num_threads())
            peers["OpenCV"] = partial(getattr(cv2, name), image, None, *strengths, block, 21)
        ours = partial(getattr(gpumat, name), mat, *strengths, block_size=block)
        # OpenCV's weights are integers, which makes a difference of a few levels.
        return Contest(ours, peers, tolerance=0.05, comparable=pixels_of)

    target = 3 if hasattr(cv2, name) else None
    return Case(f"{name} 720p × {channels}, block {block}", prepare, target)


CASES = [
    *(denoiser("fastNlMeansDenoising", 1, block) for block in (3, 7, 21)),
    denoiser("fastNlMeansDenoising", 3),
    denoiser("fastNlMeansDenoisingColored", 3),
    denoiser("nonLocalMeans", 1),
]
