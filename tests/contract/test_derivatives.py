"""A derivative is right or refused, never silently wrong."""

import pytest
import torch
import torch.utils.checkpoint
from torch.autograd import forward_ad

from tests.contract.table import differentiable_rows
from tests.support import assert_near, assert_same

pytestmark = differentiable_rows


def test_gradcheck(device, row):
    arguments = row.make(3, device, torch.float64)
    assert torch.autograd.gradcheck(row.of_leaves(arguments), row.leaves(arguments))


def test_second_derivative_is_right_or_refused(device, row):
    arguments = row.make(3, device, torch.float64)
    function, leaves = row.of_leaves(arguments), row.leaves(arguments)
    if row.twice_differentiable:
        assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)
    else:
        (gradient,) = torch.autograd.grad(function(*leaves).sum(), leaves[0], create_graph=True)
        with pytest.raises(RuntimeError, match="not implemented"):
            gradient.sum().backward()


def test_forward_mode_is_refused(row):
    arguments = row.make(3)
    function, leaves = row.of_leaves(arguments), tuple(row.leaves(arguments))
    with pytest.raises(NotImplementedError, match="forward-mode"):
        torch.func.jvp(function, leaves, leaves)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        function(*(forward_ad.make_dual(leaf.detach(), leaf.detach()) for leaf in leaves))


def test_each_gradient_alone_and_from_a_sum(device, row):
    """The gradient of a sum arrives with strides of 0."""
    arguments = row.make(19, device, torch.float64)
    leaves = row.leaves(arguments)
    exact = [leaf.detach().cpu().requires_grad_() for leaf in leaves]
    reference = row.of_leaves(row.prepared(arguments, torch.Tensor.cpu), row.reference)
    expected = torch.autograd.grad(reference(*exact).sum(), exact)
    for chosen, gradient in zip(leaves, expected, strict=True):
        inputs = [leaf if leaf is chosen else leaf.detach() for leaf in leaves]
        assert_near(
            torch.autograd.grad(row.of_leaves(arguments)(*inputs).sum(), chosen)[0], gradient
        )


def test_func_grad(device, row):
    arguments = row.make(7, device)
    function, leaves = row.of_leaves(arguments), row.leaves(arguments)
    total = lambda *inputs: function(*inputs).square().sum()  # noqa: E731
    actual = torch.func.grad(total, tuple(range(len(leaves))))(*leaves)
    assert_same(actual, torch.autograd.grad(total(*leaves), leaves))


def test_changing_an_input_before_backward_is_refused_or_harmless(row):
    arguments = row.make(5)
    function, leaves = row.of_leaves(arguments), row.leaves(arguments)
    expected = torch.autograd.grad(function(*leaves).sum(), leaves)
    copies = [leaf.clone() for leaf in leaves]
    total = function(*copies).sum()
    copies[0].neg_()
    try:
        assert_same(torch.autograd.grad(total, leaves), expected)
    except RuntimeError as error:
        assert "modified by an inplace operation" in str(error)  # noqa: PT017


def test_checkpointing(row):
    arguments = row.make(5)
    checkpoint = torch.utils.checkpoint.checkpoint
    recomputed = lambda **given: checkpoint(row.function, use_reentrant=False, **given)  # noqa: E731
    assert_same(row.evaluate(arguments, recomputed), row.evaluate(arguments))
