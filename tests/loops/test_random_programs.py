import pytest

from tests.loops.generator import random_program
from tests.support import assert_matches
from unjax.loops import view
from unjax.targets.c import printer


@pytest.mark.parametrize("seed", range(6))
def test_small_program(seed):
    fn, args = random_program(seed, steps=10)
    assert_matches(fn, *args, target="c")


@pytest.mark.parametrize("seed", range(6, 12))
def test_with_threads_and_recomputation(seed, eager):
    fn, args = random_program(seed, steps=10)
    assert_matches(fn, *args, target="c")


@pytest.mark.parametrize("seed", range(12, 16))
def test_as_a_program_too_long_for_one_function(seed, eager, monkeypatch):
    monkeypatch.setattr(printer, "_MOST_INLINE_NESTS", 0)
    monkeypatch.setattr(view, "_MOST_SCALAR_OPERATIONS", 0)
    fn, args = random_program(seed, steps=10)
    assert_matches(fn, *args, target="c")
