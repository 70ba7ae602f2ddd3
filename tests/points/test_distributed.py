"""Two processes under DistributedDataParallel get the gradients of one."""

import pytest
import torch
from torch import distributed

from examples.flex_unet import FlexUNet, pyramid
from tests.support import assert_near


def gradients(share, wrap=lambda model: model):
    torch.manual_seed(0)
    model = FlexUNet(radius=0.2).double()
    pyramids = [pyramid(list(torch.rand(2, 3, 150).double()), "farthest") for _ in range(2)]
    wrapped = wrap(model)
    torch.cat([wrapped(levels) for levels in pyramids[share]]).square().mean().backward()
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
