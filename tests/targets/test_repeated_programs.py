"""Set UNJAX_RANDOM_PROGRAMS to try more programs than the default."""

import os

import jax
import numpy as np
import pytest

import unjax
from tests.cases.repeated_programs import repeated_program
from tests.support import TARGETS, assert_lint_free, assert_same, saved_function
from tests.targets.c.test_random_programs import assert_agrees

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "24"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_repeated_and_nearly_repeated_calls(seed):
    fn, args = repeated_program(seed)

    def flat(*args):
        return jax.tree.leaves(fn(*args))

    program = unjax.trace(fn, *args)
    copies = jax.tree.map(lambda x: x.copy(), args)
    for target in TARGETS:
        assert_agrees(jax.tree.leaves(saved_function(program, target)(*args)), flat, args)
    assert_same(args, copies)
    assert_lint_free(*map(program.source, ("jax", "numpy", "torch")))


@pytest.mark.parametrize("seed", range(COUNT, COUNT + COUNT // 2))
def test_their_printed_jaxprs(seed):
    fn, args = repeated_program(seed, holds_arrays=False)  # A text would lack their values.
    leaves, structure = jax.tree.flatten(args)

    def flat(*leaves):
        return jax.tree.leaves(fn(*structure.unflatten(leaves)))

    program = unjax.parse(str(jax.make_jaxpr(flat)(*leaves)))
    for target in TARGETS:
        got = program.compile(target)(*leaves)
        assert_agrees(jax.tree.leaves(got), flat, leaves)


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_their_gradients(seed):
    loss, args = repeated_program(seed, smooth=True)
    gradient = jax.value_and_grad(loss, (0, 1) if seed % 2 else 0)
    with jax.enable_x64(True):  # So that rounding hides no fault, however the layers amplify it.
        args = jax.tree.map(np.float64, args)
        program, expected = unjax.trace(gradient, *args), jax.jit(gradient)(*args)
        for target in TARGETS:
            assert_same(saved_function(program, target)(*args), expected, tolerance=1e-7)
        output = saved_function(unjax.trace(loss, *args))
        assert_same(jax.grad(output)(*args), jax.grad(loss)(*args), tolerance=1e-7)
