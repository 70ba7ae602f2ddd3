"""The simulator catches each kind of fault in host code, and passes its correct twin."""

import ctypes
import gc
from contextlib import nullcontext

import pytest
import torch

import warpbox
from tests.processes import in_forked_child, run_python

pytestmark = pytest.mark.usefixtures("simulator")

# One of warpbox's kernels, one of PyTorch's operators, a product and a copy.
READERS = {
    "kernel": warpbox.hflip,
    "aten": torch.neg,
    "product": lambda x: x @ x,
    "copy": torch.Tensor.cpu,
}


@pytest.fixture(params=["faulty", "correct"])
def faulty(request, simulator):
    simulator.require_watched_kernels()
    return request.param == "faulty"


@pytest.fixture
def expect(simulator, faulty):
    return lambda pattern: simulator.finds(pattern) if faulty else nullcontext()


@pytest.mark.parametrize("reader", READERS)
def test_missing_wait_for_a_writer(faulty, expect, reader):
    x, side = warpbox.scale(torch.ones(8, 8, device="cuda")), torch.cuda.Stream()
    if not faulty:
        side.wait_stream(torch.cuda.current_stream())
    with expect("a missing wait.* reads what .*Scale.* writes"), torch.cuda.stream(side):
        READERS[reader](x)


@pytest.mark.parametrize("reader", ["kernel", "aten", "product"])
def test_memory_reused_too_early(faulty, expect, reader):
    gc.collect()  # so that no other block is freed meanwhile, and taken instead
    x, side = torch.ones(8, 8, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        READERS[reader](x)
    if not faulty:
        x.record_stream(side)
    del x
    with expect("memory reused too early.* writes what .* reads"):
        torch.zeros(8, 8, device="cuda")


def test_a_wait_passes_along_a_chain_of_streams():
    x, (first, second) = torch.ones(4, device="cuda"), (torch.cuda.Stream(), torch.cuda.Stream())
    first.wait_stream(torch.cuda.current_stream())
    second.wait_stream(first)
    with torch.cuda.stream(second):
        assert x.sum().item() == 4


@pytest.mark.usefixtures("allocator_cache")
def test_a_download_arrives_only_when_the_host_has_waited():
    pinned = torch.zeros(4).pin_memory()
    pinned.copy_(torch.ones(4, device="cuda"), non_blocking=True)
    assert not torch.cuda.current_stream().query()
    assert pinned.sum() == 0
    while not torch.cuda.current_stream().query():
        pass
    assert pinned.sum() == 4


def test_changing_an_upload_before_it_is_done(faulty, expect):
    pinned = torch.ones(4).pin_memory()
    pinned.to("cuda", non_blocking=True)
    if not faulty:
        torch.cuda.synchronize()
    pinned.zero_()
    with expect("the host changed pinned memory"):
        torch.cuda.synchronize()


def claimed_for_first_gpu(tensor):
    storage = torch._C._construct_storage_from_data_pointer(
        tensor.data_ptr(), torch.device("cuda:0"), tensor.nbytes
    )
    return torch.empty(0, device="cuda:0").set_(storage, 0, tensor.shape)


@pytest.mark.parametrize("reader", ["kernel", "aten", "product"])
@pytest.mark.parametrize(
    ("place", "pattern"), [("cpu", "a host pointer"), ("cuda:1", "the wrong device")]
)
def test_memory_that_is_not_this_gpus(faulty, expect, reader, place, pattern):
    x = torch.ones(8, 8, device=place if faulty else "cuda:0")
    with expect(pattern):
        READERS[reader](claimed_for_first_gpu(x))


def test_a_stream_of_a_device_that_is_not_current(faulty, expect):
    x, stream = torch.empty(4, device="cuda:1"), torch.cuda.Stream("cuda:1")
    torch.cuda.synchronize(1)
    arguments = ctypes.c_void_p(x.data_ptr()), 0, ctypes.c_size_t(4)
    with expect("the wrong device"), torch.cuda.device(0 if faulty else 1):
        ctypes.CDLL(None).cudaMemsetAsync(*arguments, ctypes.c_void_p(stream.cuda_stream))
    stream.synchronize()


def test_a_host_tensor_in_pytorchs_operator_is_refused():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device="cuda") + torch.ones(2)


def allocate_outside_the_pool(_):
    ctypes.CDLL(None).cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(8))


@pytest.mark.parametrize(
    "call",
    [
        torch.Tensor.item,
        torch.nonzero,
        lambda _: torch.cuda.synchronize(),
        lambda _: torch.cuda.default_stream().query(),
        allocate_outside_the_pool,
    ],
    ids=["item", "nonzero", "synchronize", "query", "cudaMalloc"],
)
def test_calls_that_capture_forbids(simulator, graph, call):
    x = torch.ones(1, device="cuda")
    with torch.cuda.graph(graph):
        x.neg_()
        with simulator.finds("not permitted during capture"):
            call(x)


def test_a_replay_lacks_what_was_not_captured(graph, faulty):
    x = torch.ones(4, device="cuda")
    with torch.cuda.graph(graph):
        negated = x.neg()
        with torch.cuda.stream(torch.cuda.default_stream() if faulty else None):
            doubled = warpbox.scale(x, 2.0)
    x.fill_(3)
    graph.replay()
    assert negated.tolist() == [-3] * 4
    assert doubled.tolist() == [2 if faulty else 6] * 4


def test_capture_runs_nothing(graph):
    x = torch.ones(4, device="cuda")
    with torch.cuda.graph(graph):
        x.add_(1)
    assert x.tolist() == [1] * 4
    graph.replay(), graph.replay()
    assert x.tolist() == [3] * 4


def test_cuda_in_a_forked_child():
    stream = torch.cuda.current_stream()
    with pytest.raises(AssertionError, match="CUDA in a forked child"):
        in_forked_child(stream.query)


def test_new_memory_is_poisoned():
    torch.zeros(64, device="cuda")
    assert torch.empty(64, device="cuda").isnan().all()


def test_the_log_has_launches_copies_products_and_waits(simulator):
    side = torch.cuda.Stream()

    def work():
        x = warpbox.hflip(torch.ones(2, 2).cuda())
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            (x @ x).neg_().cpu()

    log = simulator.log(work)
    kinds = " ".join(entry.kind for entry in log)
    assert kinds.startswith("copy sync kernel record wait product aten copy sync")
    assert log.names("copy") == ["pageable to device", "device to pageable"]
    assert [entry.stream for entry in log[2:6]] == [0, 0, side.cuda_stream, side.cuda_stream]


@pytest.mark.machinery
def test_a_command_fails_even_if_it_swallows_the_error():
    with pytest.raises(AssertionError, match="The simulated GPU found faults:\na missing wait"):
        run_python("""
            import contextlib, torch
            x = torch.ones(4, device="cuda")
            with contextlib.suppress(RuntimeError), torch.cuda.stream(torch.cuda.Stream()):
                x.neg_()
        """)
