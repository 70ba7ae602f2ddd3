"""What only a real GPU shows, for every operator."""

import pytest
import torch

from tests.contract.row import split
from tests.contract.table import every_row
from tests.support import assert_near, assert_same

pytestmark = every_row


def test_runs_on_the_current_stream(gpu, row):
    arguments = row.make(row.large, gpu)
    expected = row.evaluate(arguments)
    late = row.prepared(arguments, torch.zeros_like)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)  # A kernel on any other stream would see the zeros.
        for name, tensor in split(late)[0].items():
            tensor.detach().copy_(arguments[name].detach())
        actual = row.evaluate(late)
    torch.cuda.synchronize()
    assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_never_waits_for_the_device(gpu, row):
    arguments = row.make(row.large, gpu)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = row.evaluate(arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_near(results[0], row.expected(arguments)[0])


def test_graph_capture_and_replay(gpu, row):
    row.evaluate(row.make(row.large, gpu))  # Libraries make their handles outside the capture.
    captured, fresh = row.make(row.large, gpu), row.make(row.large, gpu)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = row.evaluate(captured)
    for name, tensor in split(captured)[0].items():
        tensor.detach().copy_(fresh[name].detach())
    graph.replay()
    assert_same(results, row.evaluate(fresh))


def test_host_tensor_among_device_ones_is_refused(gpu, row):
    arguments = row.make(5, gpu)
    for name in list(split(arguments)[0])[1:]:
        with pytest.raises(RuntimeError, match=f"{name} must be on cuda:0.* but got cpu"):
            row.function(**arguments | {name: arguments[name].cpu()})


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_device_that_is_not_current(gpu, row):
    arguments = row.make(row.large, gpu)
    results = row.evaluate(row.prepared(arguments, lambda tensor: tensor.to("cuda:1")))
    assert all(result.device.index == 1 for result in results)
    assert_same(results, row.evaluate(arguments))
