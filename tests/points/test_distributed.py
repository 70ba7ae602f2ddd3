"""Two processes under DistributedDataParallel get the gradients of one."""

import pytest
import torch
from torch import distributed

from examples.flex_unet import FlexUNet, Graph, Level, pyramid
from tests.support import assert_near


def gradients(share, wrap=lambda model: model):
    torch.manual_seed(0)
    model = FlexUNet(radius=0.2).double()
    levels = pyramid(torch.rand(2, 3, 300, dtype=torch.float64))

    def part(graph):
        return Graph(graph.neighbors[share], graph.inverse[share])

    own = [
        Level(level.positions[share], part(level.graph), part(level.pooling)) for level in levels
    ]
    wrapped = wrap(model)
    wrapped(own).square().mean().backward()
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def worker(rank, folder):
    distributed.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    result = gradients(slice(rank, rank + 1), torch.nn.parallel.DistributedDataParallel)
    torch.save(result, folder / f"{rank}.pt")
    distributed.destroy_process_group()


@pytest.mark.machinery
def test_two_processes_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(worker, (tmp_path,), nprocs=2)
    for rank in range(2):
        assert_near(torch.load(tmp_path / f"{rank}.pt"), gradients(slice(None)))
