"""Large results on the CPU come from an allocator of our own, and must be ordinary tensors."""

import copy
import io

import pytest
import torch

import warpbox

COUNT = 2**23 + 5


@pytest.fixture
def result():
    return warpbox.scale(torch.arange(COUNT, dtype=torch.int32), -1)


def saved_and_loaded(tensor):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(
    "keep",
    [
        saved_and_loaded,
        copy.deepcopy,
        lambda tensor: tensor.share_memory_(),
        lambda tensor: tensor.resize_(2 * COUNT)[:COUNT],
        lambda tensor: tensor._lazy_clone().add_(0),
    ],
    ids=["save", "deepcopy", "share_memory", "resize", "copy_on_write"],
)
def test_values_survive(result, keep):
    assert torch.equal(keep(result), -torch.arange(COUNT, dtype=torch.int32))


def test_the_profiler_sees_them_come_and_go():
    source = torch.zeros(COUNT)
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        warpbox.scale(source)
    events = profile.kineto_results.events()
    sizes = [event.nbytes() for event in events if event.name() == "[memory]"]
    assert sizes == [source.nbytes, -source.nbytes]
