"""Generated against hand-written C, by the instructions that an emulated Cortex-M4 runs."""

import pytest

from benchmarks import microcontroller
from tests.harness.boards import CORTEX_M4


@pytest.fixture(autouse=True)
def board():
    CORTEX_M4.require()


@pytest.mark.parametrize("embedded", [True, False])
def test_a_small_network_takes_no_more_than_by_hand(embedded):
    counts = microcontroller.network("relu", embedded)
    assert counts.generated <= counts.by_hand


@pytest.mark.parametrize("name", ["abs(x)**1.5", "GELU", "softplus"])
def test_functions_take_about_what_newlib_does(name):
    counts = microcontroller.elementwise(name)
    assert counts.generated <= 1.15 * counts.by_hand
