import os
import re
from contextlib import nullcontext
from pathlib import Path

import hypothesis
import pytest
import torch

from tests.emulator import BUILDS, ORDERS, Emulator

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

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def pytest_addoption(parser):
    parser.addoption("--emulator", choices=BUILDS, default="plain", help="which build to load")
    parser.addoption("--thread-order", choices=ORDERS, default="shuffled")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def emulator(request):
    return Emulator(request.config.option.emulator, request.config.option.thread_order)


@pytest.fixture
def trace(emulator):
    """The emulator, for a test that counts memory traffic."""
    if emulator.build != "trace":
        pytest.skip("needs --emulator=trace")
    return emulator


def running_on(request):
    """The sanitizer build has the CPU's kernels too, at the portable width."""
    on_cpu = request.param == "cpu"
    if request.param == "emulated" or (on_cpu and request.config.option.emulator == "sanitize"):
        return request.getfixturevalue("emulator").running(
            **{"multiprocessors": 0} if on_cpu else {}
        )
    return nullcontext()


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=NEEDS_GPU)])
def device(request):
    """Runs a test on each back end, and gives the device for its tensors."""
    with running_on(request):
        yield torch.device("cuda" if request.param == "cuda" else "cpu")


@pytest.fixture(params=["cpu", "emulated"])
def host_backend(request):
    """For tests that may meet a device-side assert, after which a real GPU is of no more use."""
    with running_on(request):
        yield request.param


@pytest.fixture
def refuses_index(host_backend):
    if host_backend == "cpu":
        return lambda message: pytest.raises(IndexError, match=re.escape(message))
    return lambda _: pytest.raises(RuntimeError, match="device-side assert: warpbox")


@pytest.fixture(params=[pytest.param("cuda", marks=NEEDS_GPU)])
def gpu(request):
    """The device for a test of what only real hardware shows."""
    return torch.device(request.param)


@pytest.fixture(scope="session")
def test_data():
    """A folder with data/bccd, data/isprs and cases/flex_conv.json, which are not in this tree."""
    if "WARPBOX_TEST_DATA" not in os.environ:
        pytest.skip("WARPBOX_TEST_DATA is not set")
    return Path(os.environ["WARPBOX_TEST_DATA"])
