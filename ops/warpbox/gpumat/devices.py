"""Where new mats and streams live."""

import torch

from warpbox.gpumat._native import MAT

# A GPU's index, -1 for the host, or what `torch.device` takes.
Device = torch.device | str | int
HOST = -1


def torch_device(device: Device | None) -> torch.device | None:
    if isinstance(device, int):
        return torch.device("cpu") if device == HOST else torch.device("cuda", device)
    return None if device is None else torch.device(device)


def getCudaEnabledDeviceCount() -> int:
    return MAT.device_count()


def getDevice() -> int:
    """The current GPU's index, or -1 for the host."""
    device = MAT.default_device()
    return HOST if device.type == "cpu" else device.index


def setDevice(device: Device) -> None:
    """A GPU becomes this thread's current one, for PyTorch too. "cpu" holds for all threads."""
    MAT.set_device(torch_device(device))
