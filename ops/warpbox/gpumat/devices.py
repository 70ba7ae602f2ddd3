"""Where new mats and streams live."""

import torch

from warpbox.gpumat._native import MAT

__all__ = ["getCudaEnabledDeviceCount", "getDevice", "setDevice"]

# A GPU's index, -1 for the host, or what `torch.device` takes.
Device = torch.device | str | int
HOST = -1


def torch_device(device: Device | None) -> torch.device | None:
    if isinstance(device, int):
        return torch.device("cpu") if device == HOST else torch.device("cuda", device)
    return None if device is None else torch.device(device)


def getCudaEnabledDeviceCount() -> int:
    """How many GPUs mats can use: 0 if there is none, or if warpbox was built without CUDA.

    Example:
        >>> gpumat.getCudaEnabledDeviceCount() <= torch.cuda.device_count()
        True
    """
    return MAT.device_count()


def getDevice() -> int:
    """The index of the GPU on which new mats and streams live, or -1 for host memory.

    Example:
        >>> gpumat.setDevice("cpu")
        >>> gpumat.getDevice()
        -1
    """
    device = MAT.default_device()
    return HOST if device.type == "cpu" else device.index


def setDevice(device: Device) -> None:
    """Chooses where new mats and streams live: a GPU's index, a `torch.device`, or "cpu" or -1.

    A GPU becomes this thread's current one, for PyTorch too. The host is chosen for all threads.

    Example:
        >>> gpumat.setDevice("cpu")
        >>> gpumat.GpuMat(1, 1, gpumat.CV_8UC1).device
        device(type='cpu')
    """
    MAT.set_device(torch_device(device))
