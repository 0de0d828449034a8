"""Set UNJAX_RANDOM_PROGRAMS to try more programs than the default."""

import os
from itertools import product

import jax
import numpy as np
import pytest

import unjax
from tests.cases.random_programs import random_program
from tests.support import as_numpy, assert_same, runnable, saved_function

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "24"))


def without_signed_zeros(results):
    """XLA's own simplifier turns `x + 0` into `x`, so it is no oracle for the sign of a zero."""
    arrays = map(as_numpy, results)
    return [x + np.zeros((), x.dtype) if x.dtype.kind == "f" else x for x in arrays]


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_program_agrees_with_jax(seed):
    fn, args = random_program(seed)
    program, expected = unjax.trace(fn, *args), without_signed_zeros(jax.jit(fn)(*args))
    for target, optimize in product(runnable("jax", "numpy", "torch"), (True, False)):
        got = saved_function(program, target, optimize=optimize)(*args)
        try:
            assert_same(without_signed_zeros(got), expected, tolerance=0)
        except AssertionError:
            # At the edges JAX can disagree with itself: under jit, an integer 0 / 0 may become 1.
            eager = fn(*map(jax.numpy.asarray, args))
            assert_same(without_signed_zeros(got), without_signed_zeros(eager), tolerance=0)
