"""The emulator catches each planted fault, and passes its correct twin."""

import os
import subprocess

import pytest

from tests.emulator import ORDERS, built_file

EVERY_BUILD = ("plain", "sanitize", "trace")

# What each build says of a fault that it can see.
FAULTS = {
    "missing_barrier": {"plain": "wrong result", "trace": "race"},
    "missing_warp_sync": {"plain": "wrong result", "trace": "race in shared memory"},
    "shared_address": {"trace": "race in global memory"},
    "uninitialised_shared": {"trace": "uninitialised shared memory"},
    "global_overrun": {"sanitize": "heap-buffer-overflow"},
    "shared_overrun": {"sanitize": "global-buffer-overflow", "trace": "uninitialised"},
    "misaligned_pack": {"sanitize": "misaligned", "trace": "misaligned"},
    "divergent_barrier": dict.fromkeys(EVERY_BUILD, "divergent barrier"),
    "wrong_shuffle_mask": dict.fromkeys(EVERY_BUILD, "wrong warp mask"),
}


def run(build, name, variant, order):
    command = [built_file(build, "planted"), name, variant, str(ORDERS.index(order))]
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"}
    return subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
    )


@pytest.mark.parametrize("name", FAULTS)
def test_emulated_correct_twin_passes(emulator, name):
    for order in ORDERS:
        result = run(emulator.build, name, "correct", order)
        assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("name", FAULTS)
def test_emulated_fault_is_caught(emulator, name):
    if emulator.build not in FAULTS[name]:
        pytest.skip(f"only these builds see it: {', '.join(FAULTS[name])}")
    results = [run(emulator.build, name, "faulty", order) for order in ORDERS]
    caught = [r.returncode != 0 and FAULTS[name][emulator.build] in r.stdout for r in results]
    # A wrong result needs an unlucky order. The other findings do not.
    assert any(caught) if emulator.build == "plain" else all(caught), [r.stdout for r in results]


@pytest.mark.usefixtures("trace")
def test_emulated_sectors_are_counted():
    assert "2 stores in 8 sectors" in run("trace", "scattered_access", "correct", "forward").stdout
    assert "2 stores in 16 sectors" in run("trace", "scattered_access", "faulty", "forward").stdout
