"""Long sums and products stay accurate, and products round as their algorithm asks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_matches, assert_same, lowers, saved_function

without_xla = pytest.mark.parametrize("target", ["numpy", "c"])
N = 200_003
# Equal terms are the hard case: their rounding errors all have one sign.
TENTHS = np.full((N, 2), 0.1, np.float32)
NEAR_ONE = np.full((N, 2), 1.000001, np.float32)


def two_sums(x):
    zero = np.zeros((), x.dtype)
    return lax.reduce((x, x * x), (zero, zero), lambda a, b: (a[0] + b[0], a[1] + b[1]), [0])


def window_sums(x):
    few = lax.reduce_window(x, 0.0, lax.add, (N - 1, 1), (1, 1), "VALID")
    return few, lax.reduce_window(x, 0.0, lambda a, b: a + b, (N - 1, 2), (1, 1), "VALID")


LONG = {
    "sums": (lambda x: (x.sum(0), x.mean(0), x.cumsum(0), x[:9000].cumsum(0)), TENTHS),
    "complex": (lambda z: (z.sum(), z.sum(0), z.cumsum(0), z[:, 0] @ z), TENTHS * (1 + 1j)),
    "products": (lambda x: (x.prod(), x.prod(0), lax.cumprod(x, reverse=True)), NEAR_ONE),
    "cumlogsumexp": (lambda x: lax.cumlogsumexp(x + 100) - 99, TENTHS),
    "reduce": (two_sums, TENTHS),
    "windows": (window_sums, TENTHS),
    "dots": (lambda x: (x[:, 0] @ x, x.T @ x[:, 1], jnp.einsum("ib,ib->b", x, x)), TENTHS),
    "convolution": (lambda x: jnp.convolve(x[:, 0], x[4:, 1], "valid"), TENTHS),
}


@without_xla
@pytest.mark.parametrize("name", LONG)
def test_long_accumulations_are_near_those_in_double_precision(name, target):
    fn, x = LONG[name]
    got = saved_function(unjax.trace(fn, x), target)(x)
    with jax.enable_x64(True):
        exact = jax.jit(fn)(x.astype(np.result_type(x, np.float64)))
    assert_same(got, [np.asarray(y, x.dtype) for y in jax.tree.leaves(exact)], 1e-5)


@without_xla
@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_a_narrow_reducer_does_not_stall(dtype, target):
    x = np.ones((4096, 2), dtype)
    got = saved_function(unjax.trace(two_sums, x), target)(x)
    assert_same(got, [jnp.sum(x, 0)] * 2, 0)


@without_xla
@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((1025,), [0]),
        ((2048, 3), [0]),
        ((19, 1057), [1]),
        ((37, 5, 41), [0, 2]),
        ((3, 37, 2, 41, 18), [1, 3]),
        ((33825,), [0]),
    ],
)
def test_a_tree_keeps_the_order_and_uses_the_initial_value_once(shape, axes, target):
    def then(first, second):
        """Composes maps x -> a x + b, which is associative but does not commute."""
        return first[0] * second[0], first[1] * second[0] + second[1]

    rng = np.random.default_rng(0)
    a, b = rng.choice(np.float32([-1, 1]), shape), rng.integers(-9, 9, shape).astype(np.float32)

    def in_order(a, b):
        rows = [jnp.moveaxis(x, axes, range(len(axes))) for x in (a, b)]
        rows = [x.reshape(-1, *x.shape[len(axes) :]) for x in rows]
        start = jnp.full(rows[0].shape[1:], -1.0), jnp.full(rows[0].shape[1:], 5.0)
        return lax.scan(lambda total, row: (then(total, row), None), start, rows)[0]

    program = unjax.trace(lambda a, b: lax.reduce((a, b), (-1.0, 5.0), then, axes), a, b)
    assert_same(saved_function(program, target)(a, b), jax.jit(in_order)(a, b))


@without_xla
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_algorithm_presets_round_as_xla_does_on_a_cpu(dtype, target, x64):
    a = np.random.default_rng(0).normal(size=(4, 6)).astype(dtype)

    def products(a, presets):
        return [jnp.dot(a, a.T + 1, precision=preset) for preset in presets]

    supported = [
        preset
        for preset in lax.DotAlgorithmPreset
        if lowers(jax.jit(lambda a, preset=preset: products(a, [preset])), a)
    ]
    assert lax.DotAlgorithmPreset.F16_F16_F16 in supported
    if dtype is np.float32:  # There XLA goes by the size and the release.
        supported.remove(lax.DotAlgorithmPreset.BF16_BF16_F32)
    assert_matches(lambda a: products(a, supported), a, target=target, tolerance=2e-6)


@without_xla
@pytest.mark.parametrize("size", [3, 64])
def test_a_bfloat16_preset_leaves_float32_operands_as_they_are(size, target):
    a = np.random.default_rng(0).normal(size=(size, size)).astype(np.float32)
    program = unjax.trace(lambda a: jnp.dot(a, a, precision="BF16_BF16_F32"), a)
    assert_same(saved_function(program, target)(a), a @ a)
