"""What tests can ask of the simulated GPU. See docs/testing.md."""

import ctypes
import os
import re
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

MODE = os.environ.get("SIMULATOR_MODE")  # "plain", "trace" or "sanitize"; None on a real machine
KINDS = ("kernel", "aten", "product", "copy", "memset", "record", "wait", "sync")
# It has one multiprocessor and compute capability 7.5.
TINY_GPU = "cuda:1"


def built_file(*parts):
    return Path(os.environ["SIMULATOR_BUILD"], *parts)


def _take_lines(name):
    take = getattr(ctypes.CDLL(None), name)
    take.restype = ctypes.c_char_p
    return take().decode().splitlines()


def take_faults():
    """The faults since the last call, also those whose errors were swallowed."""
    return _take_lines("simulator_take_faults") if MODE else []


@dataclass(frozen=True)
class Traffic:
    """A kernel's use of global memory. A request is one instruction of one warp."""

    requests: int
    sectors: int  # of 32 bytes
    bytes: int  # that the lanes asked for

    @property
    def efficiency(self):
        """The share of the bytes moved that were asked for: 1 when perfectly coalesced."""
        return self.bytes / (32 * self.sectors)

    @property
    def bytes_per_lane(self):
        return self.bytes / (32 * self.requests)

    def __add__(self, other):
        return Traffic(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


@dataclass(frozen=True)
class Entry:
    """One thing that a stream was told to do.

    Its `kind` is "kernel" (warpbox's), "aten" (one of PyTorch's operators, which on a GPU may be
    several kernels), "product", "copy", "memset", "record" (of an event), "wait" (of a stream for
    an event) or "sync" (a wait of the host).
    """

    kind: str
    name: str
    device: int
    stream: int
    loads: Traffic
    stores: Traffic

    @staticmethod
    def parse(line):
        name, *fields = line.split("\t")
        kind, device, stream, *traffic = map(int, fields)
        return Entry(
            KINDS[kind], name, device, stream, Traffic(*traffic[:3]), Traffic(*traffic[3:])
        )


class Log(list):
    def names(self, *kinds):
        return [entry.name for entry in self if entry.kind in kinds]

    @property
    def operations(self):
        """The names of all that occupies the GPU."""
        return self.names("kernel", "aten", "product", "copy", "memset")

    @property
    def loads(self):
        return sum((entry.loads for entry in self), Traffic(0, 0, 0))

    @property
    def stores(self):
        return sum((entry.stores for entry in self), Traffic(0, 0, 0))


class Simulator:
    def log(self, function):
        """What `function` puts on streams."""
        ctypes.CDLL(None).simulator_record(True)
        try:
            function()
        finally:
            ctypes.CDLL(None).simulator_record(False)
            lines = _take_lines("simulator_take_operations")
        return Log(map(Entry.parse, lines))

    def trace(self, function):
        """`log`, with each kernel's traffic."""
        self.require_watched_kernels()
        exchange = ctypes.CDLL(None).simulator_exchange_trace
        exchange.restype = ctypes.c_bool
        before = exchange(True)
        try:
            return self.log(function)
        finally:
            exchange(before)

    def require_watched_kernels(self):
        if MODE == "sanitize":
            pytest.skip("only the plain build watches a kernel's accesses")

    @contextmanager
    def finds(self, pattern):
        """Expects a fault. It is usually raised too, which ends the block."""
        try:
            yield
        except RuntimeError:
            if not (faults := take_faults()):
                raise
        else:
            faults = take_faults()
        ctypes.CDLL(None).cudaGetLastError()  # which would fail PyTorch's next call
        assert any(re.search(pattern, fault) for fault in faults), faults
