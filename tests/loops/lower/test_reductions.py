"""Reductions through each of their forms: unrolled, in lanes, across rows and in chunks."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_matches, assert_same

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(300, 3), (300, 13), (21, 75), (2, 900)], ids=str)
def test_the_first_of_equal_extremes_and_the_first_nan_win(shape, eager):
    x = RNG.choice(np.float32([-np.inf, -1, 0, 2, np.inf]), shape)
    y = np.where(RNG.random(shape) < 0.02, np.float32(np.nan), x)

    def fn(*arrays):
        pairs = zip(arrays, (jnp.argmax, jnp.argmin, jnp.argmax, jnp.max))
        return [how(array, axis) for array, how in pairs for axis in (0, 1, None)]

    args = x, y, np.full(shape, -np.inf, np.float32), y
    # XLA's own maximum loses NaN at some sizes, so NumPy is the reference.
    pairs = zip(args, (np.argmax, np.argmin, np.argmax, np.max))
    expected = [how(array, axis) for array, how in pairs for axis in (0, 1, None)]
    expected = [x if x.dtype == np.float32 else x.astype(np.int32) for x in expected]
    assert_same(unjax.trace(fn, *args).compile("c")(*args), expected)


def test_long_float32_sums_keep_their_precision():
    x = np.full(3_000_000, 0.1, np.float32)
    fn = lambda x: (x.sum(), x.reshape(-1, 10).sum(0)[0], x.cumsum()[-1], x @ x)  # noqa: E731
    got = unjax.trace(fn, x).compile("c")(x)
    np.testing.assert_allclose(got, [300_000, 30_000, 300_000, 30_000], rtol=1e-6)


def test_a_custom_reducer_sees_its_elements_in_order():
    def fn(x, y):
        last_positive = lambda a, b: [jnp.where(b[0] > 0, *pair) for pair in zip(b, a)]  # noqa: E731
        return [lax.reduce([x, y], [0, 0], last_positive, [axis]) for axis in (0, 1)]

    x, y = RNG.integers(-5, 3, (2, 40, 50), np.int32)
    got = unjax.trace(fn, x, y).compile("c")(x, y)
    for axis, pair in enumerate(got):
        last = x.shape[axis] - 1 - np.flip(x > 0, axis).argmax(axis, keepdims=True)
        assert_same(pair, [np.take_along_axis(z, last, axis).squeeze(axis) for z in (x, y)])


def test_a_reducer_with_a_loop_in_it_is_refused():
    def fn(x):
        return lax.reduce(x, 0.0, lambda a, b: lax.fori_loop(0, 2, lambda _, c: c + b, a), [0])

    with pytest.raises(unjax.UnsupportedPrimitiveError, match=r"reduce, at .*combining function"):
        unjax.trace(fn, np.ones(20, np.float32)).source("c")


def test_repeated_indices_keep_their_order(eager):
    def fn(x, i, rows):
        return x.at[i].set(rows), x.at[i].add(rows), x[:, 0].at[i].set(rows[:, 0])

    x, rows = RNG.integers(0, 99, (9, 20), np.int32), RNG.integers(0, 99, (200, 20), np.int32)
    assert_matches(fn, x, RNG.integers(-12, 12, 200, np.int32), rows, target="c")


def test_empty_arrays():
    def fn(x, empty):
        scanned = lax.scan(lambda c, row: (c + row, row), x[0], empty)
        stacked = lax.scan(lambda c, row: (c, row), empty, empty.T)
        joined = jnp.concatenate([empty, x]), jnp.pad(empty, 1)
        return empty.sum(0), empty.prod(), empty.T @ empty, joined, scanned, stacked

    assert_matches(fn, np.ones((2, 30), np.float32), np.ones((0, 30), np.float32), target="c")


def test_boolean_arrays_in_vector_loops():
    def fn(a, b, x):
        return jnp.where(a, b, x > 0), (a & ~b).any(1), a.all(0), a.sum(1), x * a, a @ b.T

    a, b = RNG.random((2, 20, 70)) < 0.9
    assert_matches(fn, a, b, RNG.normal(size=a.shape).astype(np.float32), target="c")
