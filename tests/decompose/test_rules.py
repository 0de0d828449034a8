"""Each decomposition, evaluated in NumPy, against the operation in JAX."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.lax import linalg

from tests.support import as_numpy, assert_same
from tests.targets.numpy.checks import normal
from tests.targets.numpy.test_edge_values import floats, integers, pairs
from unjax.decompose import lower, why_not
from unjax.decompose.keys import keys_to_data
from unjax.evaluate import evaluate_block
from unjax.ops.checker import check_block
from unjax.read.live import trace_function

pytestmark = pytest.mark.usefixtures("x64")
GENERATORS = ["threefry2x32", "threefry4x32", "philox2x32", "philox4x32", "rbg", "unsafe_rbg"]


def decomposed(fn, args):
    block = lower(trace_function(fn, args).body, lambda _: False)
    block = keys_to_data(block)
    check_block(block)
    return block


def assert_decomposes(fn, *args, tolerance=None, jit=True):
    leaves = [as_numpy(x) for x in jax.tree.leaves(args)]
    expected = (jax.jit(fn) if jit else fn)(*args)
    assert_same(evaluate_block(decomposed(fn, args), leaves), expected, tolerance)


def available(*names):
    return [getattr(lax, name) for name in names if hasattr(lax, name)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_half_turns_and_powers_of_two(dtype):
    functions = available(
        "sinpi", "cospi", "tanpi", "asinpi", "acospi", "atanpi", "exp2m1", "log2p1"
    )
    if not functions:
        pytest.skip("this JAX has none of them")
    x = np.concatenate([floats(dtype), np.array([1e-20, -2, 3, 1.5, -7.25, 0.9999], dtype)])
    tolerance = 8 * np.finfo(dtype).eps
    assert_decomposes(lambda x: [function(x) for function in functions], x, tolerance=tolerance)
    whole = np.arange(-4, 5, dtype=dtype)
    assert_decomposes(
        lambda x: (lax.sinpi(x), lax.cospi(x + 0.5), lax.tanpi(x)), whole, tolerance=0
    )


def test_fused_multiply_add_rounds_once():
    if not hasattr(lax, "fma"):
        pytest.skip("this JAX has no fma")
    a, b = normal(2, 50, dtype=np.float64)
    assert_decomposes(lax.fma, a, b, -(a * b), tolerance=0)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_operations_on_the_bits_of_floats(dtype):
    def fn(x, y):
        ordered = [op.bind(x, y) for op in (lax.eq_to_p, lax.lt_to_p, lax.le_to_p)]
        shorter = [lax.reduce_precision(x, *bits) for bits in [(5, 2), (2, 0), (11, 52), (8, 7)]]
        return ordered, shorter, lax.nextafter(x, y), lax.bitcast_convert_type(x, np.uint8)

    assert_decomposes(fn, *pairs(floats(dtype)), tolerance=0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64, np.uint64])
def test_integer_operations(dtype):
    def fn(x, y, which):
        pieces = lax.bitcast_convert_type(jnp.stack([x, y], -1).astype(np.uint16), np.float32)
        powers = [lax.integer_pow(x, power) for power in (0, 1, 5, 200)]
        return lax.mulhi(x, y), powers, lax.select_n(which, x, y, ~x), pieces.view(np.int32)

    x, y = pairs(integers(dtype))
    assert_decomposes(fn, x, y, np.arange(len(x), dtype=np.int32) % 5 - 1)


def test_gamma_function_and_its_relatives():
    def fn(x, order):
        bessel = lax.bessel_i0e(x), lax.bessel_i1e(x)
        return lax.lgamma(x), lax.digamma(x), bessel, lax.polygamma(order, abs(x) + 0.1)

    x = np.concatenate([floats(np.float64), np.linspace(-20.1, 40, 50), [2, 1e-200, 1e200]])
    x = x[(x != 0) & np.isfinite(x)]  # There the releases of JAX disagree.
    assert_decomposes(fn, x, np.arange(len(x)) % 4.0)
    assert_decomposes(lax.zeta, *pairs(np.array([-2, -0.5, 0.3, 1, 1.01, 2, 3, 45.5, 1e4])))


def test_incomplete_gamma_and_beta():
    def gammas(a, x):
        return lax.igamma(a, x), lax.igammac(a, x), lax.igamma_grad_a(a, x)

    values = np.array([-1, 0, 1e-4, 0.3, 1, 2, 7.5, 80, 100, np.nan])
    a, x = pairs(np.append(values, 1e-20))
    assert_decomposes(gammas, a[a != 0], x[a != 0])
    assert_decomposes(lax.random_gamma_grad, *pairs(np.array([0.1, 1, 2, 3.5])))
    assert_decomposes(lax.igammac, *pairs(np.array([0, 0.3, 7.5])))
    grid = np.meshgrid(values, values, [-0.1, 0, 1e-3, 0.4, 0.9, 1])
    assert_decomposes(lax.betainc, *(x.ravel() for x in grid))


@pytest.mark.parametrize(
    ("impl", "partitionable"),
    [*((x, True) for x in GENERATORS), ("threefry2x32", False), ("rbg", False)],
)
def test_random_bits_are_exact(impl, partitionable):
    widths = [np.uint8] + [np.uint64] * ("4x32" not in impl)

    def fn(seed):
        keys = random.split(random.fold_in(random.key(seed, impl=impl), 7), (2, 3))
        single = [random.bits(keys[0, 1], (3, 5), width) for width in widths]
        batched = jax.vmap(lambda key: (random.bits(key, (3,), np.uint32), random.split(key)))
        return keys, single, batched(keys[1]), jax.vmap(random.fold_in)(keys[0], jnp.arange(3))

    # XLA 0.10 takes for ever to compile a chain of threefry4x32 calls, so JAX runs them singly.
    with jax.threefry_partitionable(partitionable):
        assert_decomposes(fn, np.int64(-(2**40) - 5), jit=impl != "threefry4x32")


@pytest.mark.parametrize("partitionable", [True, False])
def test_draws_from_several_streams(partitionable):
    if "mode" not in inspect.signature(random.normal).parameters:
        pytest.skip("this JAX draws from one stream only")

    def fn(key):
        return [random.normal(key, (5,), x, mode="highest") for x in (np.float32, np.float64)]

    with jax.threefry_partitionable(partitionable):
        assert_decomposes(fn, random.key(4))


def test_draws_that_depend_on_the_release_are_refused():
    def fn(key):
        return random.bits(key, (2,), np.uint64)

    (left,) = decomposed(fn, [random.key(0, impl="philox4x32")]).eqns
    assert "differ between releases" in why_not(left).cause


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_xla_bit_generators(algorithm):
    def fn(state):
        kinds = [((), np.uint32), ((3, 4), np.uint8), ((3, 5), np.uint32), ((2, 3), np.uint64)]
        return [lax.rng_bit_generator(state, *kind, algorithm) for kind in kinds]

    assert_decomposes(fn, np.uint32([1, 2, 2**32 - 2, 2**32 - 1]))


def test_rejection_samplers():
    def fn(key, alpha):
        gammas = random.gamma(key, alpha, dtype=np.float32), random.loggamma(key, alpha)
        return gammas, random.poisson(key, jnp.floor(alpha))

    assert_decomposes(fn, random.key(1), np.geomspace(0.05, 60, 8))


def test_keys_move_as_their_data():
    def fn(keys, i):
        moved = keys.T, keys[::-1, 1:], keys.reshape(-1), jnp.concatenate([keys, keys], 1)
        indexed = keys[i], keys[i[0]], keys.at[i].set(keys[0]), keys.at[i[0], 1].set(keys[0, 0])
        chosen = jnp.where(i[:, None] > 0, keys, keys[0, 0]), keys == keys[0], jnp.tile(keys, 2)
        return moved, indexed, chosen, jnp.take(keys, i + 1, 0), lax.map(random.key_data, keys)

    assert_decomposes(fn, random.split(random.key(0), (2, 3)), np.int32([1, 0]))


def test_selections_within_windows():
    def pool(x):
        return lax.reduce_window(x, -np.inf, lax.max, (2, 3), (1, 2), "SAME")

    def fn(x):
        return jax.grad(lambda x: (pool(x) ** 2).sum())(x), jax.jvp(pool, (x,), (x * x + 1,))

    assert_decomposes(fn, normal(5, 6).round())


def test_cumulative_logsumexp():
    x = np.float32([[-np.inf, -np.inf, 1, 200, np.inf, np.inf], [0, 1, np.nan, 2, 3, -4]])
    assert_decomposes(lambda x: (lax.cumlogsumexp(x, 1), lax.cumlogsumexp(x, 0, True)), x)


def test_ragged_products_and_their_gradients():
    def loss(lhs, rhs, sizes):
        return jnp.sin(lax.ragged_dot(lhs, rhs, sizes)).sum()

    args = normal(7, 3), normal(3, 3, 2), np.int32([2, 0, 4])
    assert_decomposes(jax.value_and_grad(loss, (0, 1)), *args)


def test_solvers_that_become_loops():
    def fn(a, b, pivots):
        solved = linalg.tridiagonal_solve(b[..., 0], b[..., 1], b[..., 2], a)
        updated = linalg.cholesky_update(jnp.triu(a[0]) + 3 * jnp.eye(5), b[0, :, 0])
        product = linalg.symmetric_product(b[0], a[0] + a[0].T, alpha=2.0, beta=0.5)
        return solved, updated, product, linalg.lu_pivots_to_permutation(pivots, 6)

    a, b = normal(2, 5, 5, dtype=np.float64), normal(2, 5, 3, dtype=np.float64, seed=1)
    assert_decomposes(fn, a, b, np.int32([[3, 1, 5], [0, 4, 4]]))
