"""The comparison that most tests rest on."""

import pytest
import torch

from tests.support import assert_near

EXPECTED = torch.tensor([1e6, 1, -2, 3, 0, torch.inf, torch.nan], dtype=torch.float64)


def test_rounding_passes():
    assert_near(EXPECTED.float() * (1 + 1e-6) + 1e-6, EXPECTED)


@pytest.mark.parametrize(
    ("place", "value"), [(0, 1e6 + 8), (1, 1.001), (4, 1e-3), (1, torch.nan), (5, 1e38), (6, 0)]
)
def test_a_large_element_excuses_no_other(place, value):
    actual = EXPECTED.float()
    actual[place] = value
    with pytest.raises(AssertionError):
        assert_near(actual, EXPECTED)
