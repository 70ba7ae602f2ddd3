"""Time and peak memory of calls."""

import ctypes
import gc
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from benchmarks.case import Call

SAMPLE_SECONDS = 0.02
CACHE_BYTES = 256 << 20
PR_SET_THP_DISABLE = 41


def wall_seconds(call: Call, repeats: int, device: torch.device) -> float:
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    synchronize()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    synchronize()
    return (time.perf_counter() - start) / repeats


@contextmanager
def small_pages() -> Iterator[None]:
    """Linux gives this process no new huge pages meanwhile."""
    prctl, zero = ctypes.CDLL(None).prctl, ctypes.c_ulong(0)
    prctl(PR_SET_THP_DISABLE, ctypes.c_ulong(1), zero, zero, zero)
    try:
        yield
    finally:
        prctl(PR_SET_THP_DISABLE, zero, zero, zero, zero)


def cold_gpu_seconds(call: Call, device: torch.device) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    # Empties the cache, and keeps the GPU busy while the host queues the call.
    torch.zeros(CACHE_BYTES, dtype=torch.uint8, device=device).add_(1)
    start.record()
    call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000


def sample_seconds(
    calls: dict[str, Call], device: torch.device, small: bool, rounds: int
) -> dict[str, list[float]]:
    """Times the calls in turn, so that a change in the machine's state affects all alike."""
    repeats = {}
    for name, call in calls.items():
        call()
        repeats[name] = max(1, round(SAMPLE_SECONDS / wall_seconds(call, 1, device)))
    samples: dict[str, list[float]] = {name: [] for name in calls}
    gc.disable()
    try:
        for _ in range(rounds):
            for name, call in calls.items():
                if device.type == "cuda" and not small:
                    samples[name].append(cold_gpu_seconds(call, device))
                    continue
                if repeats[name] > 1:
                    call()  # The previous contestant has changed the cache and the heap.
                samples[name].append(wall_seconds(call, repeats[name], device))
    finally:
        gc.enable()
    return samples


def peak_bytes(call: Call, device: torch.device) -> int:
    """The most that the call holds at once from PyTorch's allocator, its result included."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        call()
        return torch.cuda.max_memory_allocated() - before
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        call()
    assert profile.kineto_results is not None
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    held = peak = 0
    for event in sorted(events, key=lambda event: event.start_ns()):
        held += event.nbytes()
        peak = max(peak, held)
    return peak
