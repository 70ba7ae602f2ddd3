"""What release 0.1 saved must load in every later one. Never write these files again."""

from pathlib import Path

import pytest
import torch

from tests.stored.model import EveryOperator
from tests.support import torchscript

FOLDER = Path(__file__).parent


def scripted():
    return torchscript().load(FOLDER / "script-0.1.pt")


def from_state_dict():
    model = EveryOperator()
    model.load_state_dict(torch.load(FOLDER / "state-0.1.pt"))
    return model


@pytest.mark.parametrize("load", [scripted, from_state_dict])
def test_gives_the_loss_and_gradients_that_it_gave(device, load):
    expected = torch.load(FOLDER / "results-0.1.pt", map_location=device)
    model = load().to(device)
    loss = model(expected.pop("image"))
    loss.backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    torch.testing.assert_close({"loss": loss, **gradients}, expected)
