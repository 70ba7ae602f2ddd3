"""PyTorch's streams and events. On the host, work is finished when its call returns."""

import torch

from warpbox.gpumat._native import EVENT, STREAM, Wrapper, refuse
from warpbox.gpumat.devices import Device, torch_device


class Stream(Wrapper):
    """One from PyTorch's pool, whose streams are all non-blocking (flag 1)."""

    def __init__(self, cudaFlags: int = 0, *, device: Device | None = None) -> None:
        if cudaFlags not in (0, 1):
            refuse("Stream", f"cudaFlags must be 0 or 1, but got {cudaFlags!r}")
        self._native = STREAM.create(torch_device(device))

    @staticmethod
    def Null() -> "Stream":
        """CUDA's default stream."""
        return wrapStream(0)

    def cudaPtr(self) -> int:
        return self._native.handle()

    def waitForCompletion(self) -> None:
        self._native.wait_for_completion()

    def queryIfComplete(self) -> bool:
        return self._native.is_complete()

    def waitEvent(self, event: "Event") -> None:
        """Holds back later work on this stream, and not the caller."""
        self._native.wait(Event._unwrap("waitEvent", "event", event))


def wrapStream(address: int | torch.cuda.Stream, *, device: Device | None = None) -> Stream:
    """PyTorch's stream, or a `cudaStream_t`, which must outlive every mat that is used on it."""
    if isinstance(address, torch.cuda.Stream):
        return wrapStream(address.cuda_stream, device=address.device)
    return Stream._wrap(STREAM.wrap(address, torch_device(device)))


class Event(Wrapper):
    """A point in a stream's work."""

    DEFAULT, BLOCKING_SYNC, DISABLE_TIMING = range(3)

    def __init__(self, flags: int = DEFAULT) -> None:
        if flags not in range(4):
            refuse("Event", f"flags must be BLOCKING_SYNC, DISABLE_TIMING or 0, but got {flags!r}")
        self._native = EVENT.create(not flags & self.DISABLE_TIMING)

    def record(self, stream: Stream | None = None) -> None:
        self._native.record(Stream._unwrap_optional("record", "stream", stream))

    def waitForCompletion(self) -> None:
        self._native.wait_for_completion()

    def queryIfComplete(self) -> bool:
        return self._native.is_complete()

    @staticmethod
    def elapsedTime(start: "Event", end: "Event") -> float:
        """In milliseconds. Waits for both events."""
        first = Event._unwrap("elapsedTime", "start", start)
        return first.milliseconds_until(Event._unwrap("elapsedTime", "end", end))
