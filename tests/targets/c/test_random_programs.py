"""Random programs as C: free of warnings, clean under the sanitizers, and equal to JAX.

Set UNJAX_RANDOM_PROGRAMS to try more programs than the default.
"""

import os

import jax
import pytest

import unjax
from tests.cases.random_programs import random_program
from tests.harness.standalone import SANITIZED, run_standalone
from tests.support import assert_same
from tests.targets.test_random_programs import without_signed_zeros

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "12"))
TOGETHER = 6  # Starting a compiler costs more than one small program does.
# Optimisers find warnings of their own, so the two take turns.
OPTIMISED = [(compiler, ("-O2", "-march=native", "-fopenmp-simd")) for compiler in ("gcc", "clang")]


def assert_agrees(got, fn, args):
    got = without_signed_zeros(got)
    try:
        assert_same(got, without_signed_zeros(jax.jit(fn)(*args)), tolerance=0)
    except AssertionError:
        # At the edges JAX can disagree with itself: under jit, an integer 0 / 0 may become 1.
        assert_same(got, without_signed_zeros(fn(*map(jax.numpy.asarray, args))), tolerance=0)


@pytest.mark.parametrize("first", range(0, COUNT, TOGETHER))
def test_random_programs(first):
    seeds = range(first, first + TOGETHER)
    functions, arguments = zip(*map(random_program, seeds))

    def together(*arguments):
        return [fn(*args) for fn, args in zip(functions, arguments)]

    program = unjax.trace(together, *arguments)
    structure = jax.tree.structure(jax.eval_shape(together, *arguments))
    for compiler, flags in [("gcc", SANITIZED), OPTIMISED[first // TOGETHER % 2]]:
        results = structure.unflatten(run_standalone(program, arguments, compiler, flags))
        for seed, got, fn, args in zip(seeds, results, functions, arguments):
            print(f"seed {seed}, {compiler} {' '.join(flags)}")
            assert_agrees(got, fn, args)
