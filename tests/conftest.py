import os
import re
from pathlib import Path

import hypothesis
import pytest
import torch

from tests.simulator import MODE, Simulator, take_faults
from warpbox import gpumat

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    # The back end is the only fixture that properties use, and it holds no state.
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a GPU, or tests/simulate")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _gpus_finish_without_fault():
    yield
    for index in range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0):
        torch.cuda.synchronize(index)
    assert not take_faults()


@pytest.fixture(params=["cpu", CUDA])
def device(request):
    """Runs a test on each back end, and gives the device for its tensors."""
    return torch.device(request.param)


@pytest.fixture(params=[CUDA])
def gpu(request):
    """The device for a test that makes sense only on a GPU, real or simulated."""
    return torch.device(request.param)


@pytest.fixture
def backend(device):
    """`device`, as the default for new mats and streams."""
    before = gpumat.getDevice()
    gpumat.setDevice(device)
    yield device
    gpumat.setDevice(before)


@pytest.fixture
def second_gpu(gpu):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    return torch.device("cuda:1")


@pytest.fixture
def simulator(gpu):
    if not MODE:
        pytest.skip("needs tests/simulate")
    return Simulator()


@pytest.fixture
def allocator_cache():
    """Without it, freeing a tensor waits for the GPU, and nothing can be captured."""
    if os.environ.get("PYTORCH_NO_CUDA_MEMORY_CACHING"):
        pytest.skip("needs the allocator's cache, which is off for the sanitizers")


@pytest.fixture
def graph(gpu, allocator_cache):
    return torch.cuda.CUDAGraph()


@pytest.fixture
def recovering_device(device):
    """`device`, for a test that may meet a device-side assert."""
    if device.type == "cuda" and not MODE:
        pytest.skip("a real GPU is of no more use after a device-side assert")
    return device


@pytest.fixture
def refuses_index(recovering_device):
    if recovering_device.type == "cpu":
        return lambda message: pytest.raises(IndexError, match=re.escape(message))
    return lambda _: pytest.raises(RuntimeError, match="device-side assert: warpbox")


@pytest.fixture(scope="session")
def test_data():
    """A folder with data/bccd, data/isprs and cases/flex_conv.json, which are not in this tree."""
    if "WARPBOX_TEST_DATA" not in os.environ:
        pytest.skip("WARPBOX_TEST_DATA is not set")
    return Path(os.environ["WARPBOX_TEST_DATA"])
