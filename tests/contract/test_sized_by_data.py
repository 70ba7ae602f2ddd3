"""The contract suite can check an operator whose result's size depends on its input's values.

warpbox has none, so this puts a small one through the tests that must then take another way.
"""

import pytest
import torch

from tests.contract import test_machinery as machinery
from tests.contract.row import Row
from tests.gpu import test_streams_and_devices as streams

pytestmark = pytest.mark.machinery


@torch.library.custom_op("warpbox_tests::positive", mutates_args=())
def _positive(scores: torch.Tensor) -> torch.Tensor:
    return (scores > 0).nonzero()[:, 0].clone(memory_format=torch.contiguous_format)


@_positive.register_fake
def _(scores):
    return scores.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.int64)


def positive(scores):
    return torch.ops.warpbox_tests.positive(scores)


class ToyRow(Row):
    function = staticmethod(positive)
    operator = torch.ops.warpbox_tests.positive


ROW = ToyRow("positive", "", lambda n: {"scores": torch.randn(n)}, positive, sized_by_data=True)


@pytest.mark.parametrize(
    "check",
    [
        machinery.test_opcheck,
        machinery.test_one_compiled_graph_for_all_sizes,
        machinery.test_export_with_dynamic_sizes,
    ],
    ids=lambda check: check.__name__,
)
def test_compiles_and_exports(device, check):
    torch.compiler.reset()
    check(device, ROW)


def test_may_wait_for_its_own_stream(gpu):
    streams.test_runs_on_the_current_stream(gpu, ROW)
