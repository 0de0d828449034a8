"""Holds the NumPy output and the evaluator to JAX."""

import warnings

import jax
import numpy as np

import unjax
from tests.support import as_numpy, assert_same, saved_function
from unjax.evaluate import evaluate_block
from unjax.read.live import trace_function


def frozen(leaf):
    """A copy that raises if anything writes to it."""
    array = np.array(as_numpy(leaf))
    array.flags.writeable = False
    return array


def assert_own_memory(results, args):
    arrays = [x for x in jax.tree.leaves(results) if x.ndim]
    assert all(x.flags.writeable for x in arrays)
    for position, x in enumerate(arrays):
        assert not any(np.shares_memory(x, y) for y in (*arrays[:position], *jax.tree.leaves(args)))


def assert_like_jax(fn, *args, tolerance=None):
    """Both match, with no warning and no write to an argument. Returns the module's source."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", np.exceptions.ComplexWarning)
        expected = jax.jit(fn)(*args)
        program, body = unjax.trace(fn, *args), trace_function(fn, args).body
    inputs = jax.tree.map(frozen, args)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert_same(evaluate_block(body, jax.tree.leaves(inputs)), expected, tolerance)
        got = saved_function(program, "numpy")(*inputs)
    assert_same(got, expected, tolerance)
    assert_own_memory(got, inputs)
    return program.source("numpy")


def normal(*shape, dtype=np.float32, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.normal(size=shape)
    return np.asarray(values).astype(dtype)
