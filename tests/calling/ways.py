"""The ways to call a program from Python: compiled for each target, or saved and imported."""

import functools

import jax
import pytest

import unjax
from tests.support import TARGETS, saved_function

WAYS = [*TARGETS, *(f"saved {target}" for target in TARGETS if target != "c")]
every_way = pytest.mark.parametrize("way", WAYS)
# Saved PyTorch is for tensors. It also takes plain arrays, but leaves odd values to PyTorch.
ways_for_any_value = pytest.mark.parametrize("way", [x for x in WAYS if x != "saved torch"])
when_saved = pytest.mark.parametrize("way", WAYS[len(TARGETS) :])


def runner(program, way):
    kind, _, target = way.rpartition(" ")
    function = saved_function(program, target) if kind else program.compile(target)
    return with_keys_as_data(function) if way == "saved torch" else function


def with_keys_as_data(function):
    def data(x):
        is_key = isinstance(x, jax.Array) and jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(x) if is_key else x

    def without_keys(tree):
        has_keys = any(data(x) is not x for x in jax.tree.leaves(tree))
        return jax.tree.map(data, tree) if has_keys else tree

    @functools.wraps(function)
    def call(*args, **kwargs):
        return function(*map(without_keys, args), **without_keys(kwargs))

    return call


def assert_refused(function, way, message, *args, error=TypeError, **kwargs):
    with pytest.raises(error, match=message) as caught:
        function(*args, **kwargs)
    assert isinstance(caught.value, unjax.UnjaxError) == (not way.startswith("saved"))


def import_nnx():
    """Flax NNX lags behind JAX, and may not import with its newest release."""
    return pytest.importorskip("flax.nnx", exc_type=ImportError)
