"""Set UNJAX_ALL_SIZES=1 to run the gradients too, at each of the sizes 1, 2, 7, 64 and 257."""

import os
from functools import cache

import jax
import numpy as np
import pytest

import unjax
from benchmarks.applications import APPLICATIONS
from benchmarks.symbolic_sizes import SHAPES
from tests.support import as_numpy, every_target, saved_function

IS_FULL = bool(os.environ.get("UNJAX_ALL_SIZES"))
SIZES = [(1, 1), (2, 7), (7, 2)] + [(1, 64), (64, 1), (2, 257), (257, 2), (7, 64)] * IS_FULL
MODELS = [(name, False) for name in SHAPES if name in APPLICATIONS]
MODELS += [(name, True) for name, _ in MODELS if IS_FULL or name == "lstm_sequence"]


def sample(like, shape, sizes):
    named = dict(zip(dict.fromkeys(filter(str.isidentifier, shape)), sizes))
    shape, rng = [named.get(axis) or int(axis) for axis in shape], np.random.default_rng(0)
    values = rng.integers(0, 1000, shape) if like.dtype == np.int32 else rng.normal(size=shape)
    return values.astype(like.dtype)


@cache
def model(name, gradient):
    apply, (params, x) = APPLICATIONS[name]()
    fn = jax.grad(lambda params, x: (apply(params, x) ** 2).mean()) if gradient else apply
    params = jax.tree.map(np.asarray, params)
    program = unjax.trace(fn, *jax.export.symbolic_args_specs((params, x), SHAPES[name]))
    calls = [(params, sample(x, SHAPES[name][1].split(", "), sizes)) for sizes in SIZES]
    return program, [(args, jax.jit(fn)(*args)) for args in calls]


@every_target
@pytest.mark.parametrize("name, gradient", MODELS)
def test_one_source_matches_jax_at_every_size(name, gradient, target):
    program, calls = model(name, gradient)
    function = saved_function(program, target)
    for args, expected in calls:
        got = list(map(as_numpy, jax.tree.leaves(function(*args))))
        expected = jax.tree.leaves(expected)
        assert [(x.shape, x.dtype) for x in got] == [(x.shape, x.dtype) for x in expected]
        scale = max(np.abs(x).max() for x in expected)
        error = max(np.abs(x - y).max() for x, y in zip(got, expected))
        assert error <= 1e-4 * scale, args[1].shape
