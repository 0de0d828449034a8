"""Set UNJAX_RANDOM_PROGRAMS to try more programs with symbolic sizes than the default."""

import os

import jax
import pytest

import unjax
from tests.cases.large_programs import small_program
from tests.cases.symbolic_programs import exported, over_a_batch, symbolic_program
from tests.harness.standalone import run_standalone_calls
from tests.support import assert_same, runnable, saved_function

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "16"))


def assert_agrees(fn, specs, calls, reference):
    program, expected = unjax.trace(fn, *specs), [reference(*args) for args in calls]
    assert_same(run_standalone_calls(program, calls), expected)
    for target in runnable("numpy", "jax", "torch"):
        function = saved_function(program, target)
        assert_same([function(*args) for args in calls], expected)


@pytest.mark.parametrize("seed", range(COUNT))
def test_symbolic_axes(seed, request):
    if seed % 2:
        request.getfixturevalue("eager")
    fn, specs, calls = symbolic_program(seed)
    try:
        reference = exported(fn, specs)
    except jax.errors.InconclusiveDimensionOperation:
        pytest.skip("JAX cannot export a scan that may have no steps, so there is no reference")
    assert_agrees(fn, specs, calls, reference)


@pytest.mark.parametrize("seed", range(COUNT // 4))
def test_symbolic_batch(seed, request):
    if seed % 2:
        request.getfixturevalue("eager")
    fn, specs, calls = over_a_batch(*small_program(seed, steps=6))
    assert_agrees(fn, specs, calls, jax.jit(fn))
