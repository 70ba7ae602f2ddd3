"""Puts the emulated CUDA kernels behind the real operators. See docs/testing.md."""

import ctypes
from contextlib import contextmanager
from pathlib import Path

import pytest

from warpbox import _library

BUILDS = ("plain", "sanitize", "trace")
ORDERS = ("forward", "reverse", "shuffled")
H100_MULTIPROCESSORS = 132


def built_file(build, name):
    path = Path(__file__).parents[2] / "build" / "emulator" / build / name
    if not path.exists():
        pytest.fail(f"{path} is missing: run `make emulator-{build}`", pytrace=False)
    return path


class Traffic(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in ("requests", "sectors", "bytes")]

    @property
    def efficiency(self):
        """The share of the bytes moved that were asked for: 1 when perfectly coalesced."""
        return self.bytes / (32 * self.sectors)

    @property
    def bytes_per_lane(self):
        return self.bytes / (32 * self.requests)


class Totals(ctypes.Structure):
    _fields_ = [
        ("loads", Traffic),
        ("stores", Traffic),
        ("kernels", ctypes.c_int64),
        ("blocks", ctypes.c_int64),
    ]


class Emulator:
    def __init__(self, build, order):
        self.build = build
        self._order = ORDERS.index(order)
        self._library = ctypes.CDLL(str(built_file(build, "libemulator.so")))
        self._interceptor = ctypes.c_void_p.in_dll(
            ctypes.CDLL(str(_library.PATH)), "warpbox_job_interceptor"
        )

    @contextmanager
    def running(self, multiprocessors=H100_MULTIPROCESSORS):
        """Within this, operators on CPU tensors run the CUDA kernels; with 0, the CPU's."""
        self._library.emulator_configure(self._order, multiprocessors)
        self._interceptor.value = ctypes.cast(self._library.emulator_run, ctypes.c_void_p).value
        try:
            yield
        finally:
            self._interceptor.value = None

    def measure(self, function):
        """What `function` launches, and in the trace build its global memory traffic."""
        totals = Totals()
        self._library.emulator_take_totals(ctypes.byref(totals))
        with self.running():
            function()
        self._library.emulator_take_totals(ctypes.byref(totals))
        return totals
