import pytest

from warpbox import gpumat


@pytest.fixture
def backend(device):
    """Makes each back end the default for new mats and streams."""
    before = gpumat.getDevice()
    gpumat.setDevice(device)
    yield device
    gpumat.setDevice(before)
