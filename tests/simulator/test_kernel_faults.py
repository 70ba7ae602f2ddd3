"""The simulator catches each fault in kernels/planted.cu, and passes its correct twin."""

import os
import subprocess

import pytest

from tests.simulator import MODE, Entry, built_file

pytestmark = pytest.mark.usefixtures("simulator")
ORDERS = ("forward", "reverse", "shuffled")
EVERY_MODE = ("plain", "sanitize", "trace")

# What each mode says of a fault that it can see.
FAULTS = {
    "missing_barrier": {"plain": "wrong result", "trace": "race"},
    "missing_warp_sync": {"plain": "wrong result", "trace": "race in shared memory"},
    "shared_address": {"trace": "race in global memory"},
    "uninitialised_shared": {"trace": "uninitialised shared memory"},
    "global_overrun": {"sanitize": "heap-buffer-overflow", "plain": "host pointer"},
    "shared_overrun": {"sanitize": "global-buffer-overflow", "trace": "uninitialised"},
    "misaligned_pack": dict.fromkeys(EVERY_MODE, "misaligned"),
    "too_many_blocks": dict.fromkeys(EVERY_MODE, "takes 0 to 2147483647 blocks"),
    "divergent_barrier": dict.fromkeys(EVERY_MODE, "divergent barrier"),
    "wrong_shuffle_mask": dict.fromkeys(EVERY_MODE, "wrong warp mask"),
}
MODES = ["sanitize"] if MODE == "sanitize" else ["plain", "trace"]


def run(name, variant, mode, order):
    program = built_file("sanitize" if mode == "sanitize" else "plain", "planted")
    return subprocess.run(
        [program, name, variant],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"SIMULATOR_MODE": mode, "SIMULATOR_ORDER": order},
    )


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", FAULTS)
def test_correct_twin_passes(name, mode):
    for order in ORDERS:
        result = run(name, "correct", mode, order)
        assert result.returncode == 0, result.stdout


@pytest.mark.parametrize(
    ("name", "mode"), [(name, mode) for name in FAULTS for mode in FAULTS[name] if mode in MODES]
)
def test_fault_is_caught(name, mode):
    results = [run(name, "faulty", mode, order) for order in ORDERS]
    caught = [r.returncode != 0 and FAULTS[name][mode] in r.stdout for r in results]
    needs_an_unlucky_order = FAULTS[name][mode] == "wrong result"
    assert any(caught) if needs_an_unlucky_order else all(caught), [r.stdout for r in results]


@pytest.mark.parametrize(("variant", "sectors"), [("correct", 8), ("faulty", 16)])
def test_sectors_are_counted(simulator, variant, sectors):
    simulator.require_watched_kernels()
    stores = Entry.parse(run("scattered_access", variant, "trace", "forward").stdout).stores
    assert (stores.requests, stores.sectors) == (2, sectors)
