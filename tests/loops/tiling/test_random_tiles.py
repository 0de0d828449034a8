"""Random programs in exact arithmetic, tiled wherever they can be.

Set UNJAX_RANDOM_PROGRAMS to try more.
"""

import os

import jax
import numpy as np
import pytest

import unjax
from tests.cases.large_programs import small_program
from tests.harness.standalone import SANITIZED, run_standalone
from tests.support import assert_same
from unjax.targets.c import outlining

SAMPLE = 16
COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", SAMPLE))

pytestmark = pytest.mark.usefixtures("small_tiles")


def tiled_program(seed):
    """Most are under `vmap`, which gives them loops and branches over a batch."""
    fn, args = small_program(seed, steps=7)
    if seed % 4 == 0:
        return fn, args
    rng = np.random.default_rng(seed)
    size, axes = rng.choice([6, 7, 11]), (0, *(rng.choice([None, 0, -1]) for _ in args[1:]))

    def batch(x, axis):
        return x if axis is None else np.stack([rng.permuted(x) for _ in range(size)], axis)

    return jax.vmap(fn, axes), tuple(map(batch, args, axes))


@pytest.mark.parametrize("seed", range(COUNT))
def test_random_program(seed, monkeypatch):
    if seed % 3 == 0:
        monkeypatch.setattr(outlining, "_MOST_INLINE_NESTS", 0)
    fn, args = tiled_program(seed)
    got = run_standalone(unjax.trace(fn, *args), args, flags=(*SANITIZED, "-fopenmp"))
    assert_same(got, jax.jit(fn)(*args))


def test_much_of_the_sample_is_tiled():
    programs = (unjax.trace(fn, *args) for fn, args in map(tiled_program, range(SAMPLE)))
    assert sum("uj_team" in program.source("c") for program in programs) >= SAMPLE // 3
