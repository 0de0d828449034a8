"""Set UNJAX_RANDOM_PROGRAMS to try more large programs than the default."""

import os

import jax
import pytest

import unjax
from tests.cases.large_programs import large_program, small_program
from tests.harness.standalone import run_standalone
from tests.support import TARGETS, assert_matches, assert_same, saved_function
from unjax.loops import tuning
from unjax.loops.transform import cut, lanes, rows, threads, tile
from unjax.targets.c import outlining

SAMPLE = 20
COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", SAMPLE))
# Each optimisation, and a function that runs only when it is made.
OPTIMISATIONS = {
    "lanes": (lanes, "_in_lanes"),
    "rows in blocks": (rows, "_Batching"),
    "tiles": (tile, "_tiled"),
    "cuts": (cut, "substituted"),
    "threads": (threads, "_accumulate_privately"),
}


@pytest.mark.parametrize("seed", range(6))
def test_small_program(seed):
    fn, args = small_program(seed)
    assert_matches(fn, *args, target="c")


@pytest.mark.parametrize("seed", range(6, 12))
def test_with_threads_and_recomputation(seed, eager):
    fn, args = small_program(seed)
    assert_matches(fn, *args, target="c")


@pytest.mark.parametrize("seed", range(12, 16))
def test_as_a_program_too_long_for_one_function(seed, eager, monkeypatch):
    monkeypatch.setattr(outlining, "_MOST_INLINE_NESTS", 0)
    monkeypatch.setattr(tuning, "MOST_SCALAR_OPERATIONS", 0)
    fn, args = small_program(seed)
    assert_matches(fn, *args, target="c")


@pytest.mark.parametrize("seed", range(COUNT))
def test_large_program(seed):
    fn, args = large_program(seed)
    program, expected = unjax.trace(fn, *args), jax.jit(fn)(*args)
    # The sanitizers go first: they report what would crash this process.
    assert_same(run_standalone(program, args), expected)
    for target in TARGETS:
        assert_same(saved_function(program, target)(*args), expected)


def test_the_sample_of_large_programs_reaches_every_optimisation(monkeypatch):
    reached = set()

    def watched(name, function):
        def call(*args, **options):
            reached.add(name)
            return function(*args, **options)

        return call

    for name, (module, function) in OPTIMISATIONS.items():
        monkeypatch.setattr(module, function, watched(name, getattr(module, function)))
    for seed in range(SAMPLE):
        fn, args = large_program(seed)
        unjax.trace(fn, *args).source("c")
    assert reached == set(OPTIMISATIONS)
