"""Every operator keeps to its stream and its device, never waits, and can be captured."""

import pytest
import torch

from tests.contract.row import copy_tensors
from tests.contract.table import every_row, fixed_size_rows, rows_where
from tests.gpu.support import keep_busy
from tests.support import assert_near, assert_same, torchscript
from warpbox.transforms import RandomHorizontalFlip


@every_row
@pytest.mark.usefixtures("allocator_cache")
def test_runs_on_the_current_stream(gpu, row):
    arguments = row.make(row.large, gpu)
    expected = row.evaluate(arguments)  # This also loads the kernels, which would wait.
    late = row.prepared(arguments, torch.zeros_like)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        keep_busy()  # A kernel on any other stream would see the zeros.
        awake = stream.record_event()
        copy_tensors(late, arguments)
        actual = row.evaluate(late)
    assert awake.query() == row.sized_by_data
    torch.cuda.synchronize()
    assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
@fixed_size_rows
def test_never_waits_for_the_device(gpu, row):
    arguments = row.make(row.large, gpu)
    torch.cuda.set_sync_debug_mode("error")
    try:
        results = row.evaluate(arguments)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert_near(results[0], row.expected(arguments)[0])


@fixed_size_rows
def test_graph_capture_and_replay(gpu, graph, row):
    row.evaluate(row.make(5, gpu))  # Libraries make their handles outside the capture.
    captured, fresh = row.make(row.large, gpu), row.make(row.large, gpu)
    with torch.cuda.graph(graph):
        results = row.evaluate(captured)
    copy_tensors(captured, fresh)
    graph.replay()
    assert_same(results, row.evaluate(fresh))


@rows_where(lambda row: len(row.tensor_names) > 1)
def test_host_tensor_among_device_ones_is_refused(gpu, row):
    arguments = row.make(5, gpu)
    for name in row.tensor_names[1:]:
        with pytest.raises(RuntimeError, match=f"{name} must be on cuda:0.* but got cpu"):
            row.function(**arguments | {name: arguments[name].cpu()})


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@every_row
def test_device_that_is_not_current(second_gpu, row, dtype):
    arguments = row.make(37, second_gpu, dtype)
    results = row.evaluate(arguments)
    assert torch.cuda.current_device() == 0
    for actual, expected in zip(results, row.expected(arguments), strict=True):
        assert actual.device == second_gpu
        assert_near(actual, expected)


@pytest.mark.parametrize("scripted", [False, True])
@pytest.mark.usefixtures("allocator_cache")
def test_a_per_sample_flip_does_not_wait(gpu, scripted):
    transform, images = RandomHorizontalFlip(1, per_sample=True), torch.rand(4, 3, 5, 6).to(gpu)
    transform = torchscript().script(transform) if scripted else transform
    transform(images)
    keep_busy()
    awake = torch.cuda.current_stream().record_event()
    flipped = transform(images)
    assert not awake.query()
    assert_same(flipped, images.flip(-1))
