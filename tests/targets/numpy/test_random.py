"""Random bits and the samplers on top of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

from tests.targets.numpy.checks import assert_like_jax

both_modes = pytest.mark.parametrize("partitionable", [True, False])


@both_modes
def test_bits_of_every_width(partitionable):
    def fn(seed):
        keys = random.split(random.fold_in(random.key(seed), 7), (2, 3))
        widths = np.uint8, np.uint16, np.uint32, np.uint64
        shapes = (), (0,), (3, 5)
        draws = [jax.vmap(lambda k, w=w: [random.bits(k, s, w) for s in shapes]) for w in widths]
        return keys, [draw(keys[1]) for draw in draws], random.key(seed.astype(np.int32))

    with jax.threefry_partitionable(partitionable), jax.enable_x64():
        assert_like_jax(fn, np.int64(-(2**40) - 5))


@both_modes
def test_gamma(partitionable):
    def fn(key, alpha):
        return random.gamma(key, alpha), random.loggamma(key, alpha), random.gamma(key, 2.0)

    with jax.threefry_partitionable(partitionable):
        assert_like_jax(fn, random.key(1), np.geomspace(0.05, 30, 200, dtype=np.float32))


def test_other_rejection_samplers():
    def fn(key, rate):
        return random.poisson(key, rate), random.binomial(key, 40, rate / 60)

    assert_like_jax(fn, random.key(2), np.float32([0, 0.5, 4, 12, 50]))


def test_normal_needs_numpy_alone():
    source = assert_like_jax(lambda key: random.normal(key, (1000,)), random.key(3))
    assert "scipy" not in source.lower()


def test_arrays_of_keys_move_like_any_other():
    def fn(keys, i):
        moved = keys.T, keys[::-1, 1:], keys.reshape(-1), jnp.concatenate([keys, keys], 1)
        indexed = keys[i], keys[i[0]], keys.at[i].set(keys[0]), keys.at[i[0], 1].set(keys[0, 0])
        chosen = jnp.where(i[:, None] > 0, keys, keys[0, 0]), keys == keys[0], jnp.tile(keys, 2)
        return moved, indexed, chosen

    assert_like_jax(fn, random.split(random.key(0), (2, 3)), np.int32([1, 0]))
