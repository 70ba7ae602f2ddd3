"""Mats from the part of PyTorch's caching allocator that serves one stream."""

from typing import Any

from warpbox.gpumat._native import POOL, Wrapper
from warpbox.gpumat._overloads import bind_format
from warpbox.gpumat.devices import HOST, Device, torch_device
from warpbox.gpumat.mat import GpuMat
from warpbox.gpumat.streams import Stream


def setBufferPoolUsage(on: bool) -> None:
    """Whether a new pool reserves memory ahead."""
    POOL.set_usage(bool(on))


def setBufferPoolConfig(deviceId: Device, stackSize: int, stackCount: int) -> None:
    """A new pool reserves `stackCount` blocks of `stackSize` bytes. -1 is the current device."""
    POOL.set_config(None if deviceId == HOST else torch_device(deviceId), stackSize, stackCount)


class BufferPool(Wrapper):
    """Its buffers may be freed in any order, and outlive it."""

    def __init__(self, stream: Stream) -> None:
        self._native = POOL.create(Stream._unwrap("BufferPool", "stream", stream))

    def getBuffer(self, *arguments: Any, **keywords: Any) -> GpuMat:
        """(rows, cols, type) or ((cols, rows), type)"""
        given = bind_format("getBuffer", (), arguments, **keywords)
        return GpuMat._wrap(self._native.get_buffer(given["rows"], given["cols"], given["type"]))
