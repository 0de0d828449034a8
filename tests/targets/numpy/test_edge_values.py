"""Elementwise operations at the values where NumPy and XLA part ways."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_same
from tests.targets.numpy.checks import assert_like_jax

FLOATS = [-np.inf, -300.7, -2.5, -1, -0.5, -0.0, 0.0, 0.49999997, 0.5, 1, 2.5, 3e9, np.inf, np.nan]


pytestmark = pytest.mark.usefixtures("x64")


def integers(dtype):
    info = jnp.iinfo(dtype)
    wanted = {info.min, info.min + 1, -7, -1, 0, 1, 2, 7, info.bits - 1, info.bits, info.max}
    values = sorted(value for value in wanted if info.min <= value <= info.max)
    return np.array(values, np.int64 if info.min else np.uint64).astype(dtype)


def floats(dtype):
    with np.errstate(over="ignore"):
        return np.array(FLOATS).astype(dtype)


def pairs(values):
    return [x.ravel() for x in np.meshgrid(values, values)]


@pytest.mark.parametrize("dtype", [jnp.int4, np.int8, np.uint8, np.int32, np.uint64, np.int64])
def test_integer_arithmetic(dtype):
    def fn(x, y):
        shifts = lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic
        results = [op(x, y) for op in (lax.div, lax.rem, lax.mul, *shifts)]
        by_constant = [op(x, dtype(3)) for op in (lax.div, lax.rem, *shifts)]
        return results, by_constant, -x, x**3, lax.integer_pow(x, 200), lax.clamp(y, x, dtype(2))

    assert_like_jax(fn, *pairs(integers(dtype)))


def test_floor_division_and_modulo():
    assert_like_jax(lambda x: (x // 3, x % 5, x // -3, x % -5, x // 0, x % 0), integers(np.int32))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64, np.int64])
def test_bits_of_integers(dtype):
    def fn(x, y):
        return lax.population_count(x), lax.clz(x), lax.mulhi(x, y)

    assert_like_jax(fn, *pairs(integers(dtype)))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16, np.float32, np.float64])
def test_signed_zeros_and_rounding(dtype):
    def fn(x, y):
        extremes = [op(x, other) for op in (jnp.maximum, jnp.minimum) for other in (y, 0.0, -0.0)]
        rounded = lax.round(x), jnp.round(x), lax.reduce_precision(x, 5, 2)
        return extremes, rounded, lax.sign(x), lax.rem(x, y), lax.le_to_p.bind(x, y)

    assert_like_jax(fn, *pairs(floats(dtype)), tolerance=0)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32, np.float64])
def test_casts_saturate(dtype):
    targets = [bool, jnp.int4, np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]
    assert_like_jax(lambda x: [lax.convert_element_type(x, t) for t in targets], floats(dtype))


def test_bitcasts_between_widths():
    def fn(x):
        parts = [lax.bitcast_convert_type(x[::-1], t) for t in (np.uint8, jnp.int4, np.float16)]
        return parts[:2], [lax.bitcast_convert_type(part, np.int32) for part in parts]

    assert_like_jax(fn, integers(np.uint32)[:5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_error_functions_need_numpy_alone(dtype):
    x = np.concatenate([floats(dtype), np.linspace(-6, 6, 101, dtype=dtype)])
    source = assert_like_jax(lambda x: (lax.erf(x), lax.erfc(x), lax.erf_inv(x / 6)), x)
    assert "scipy" not in source.lower()


def test_far_tail_of_erfc_keeps_its_relative_accuracy():
    assert_like_jax(lambda x: jnp.log(lax.erfc(x)), np.linspace(2, 9, 30, dtype=np.float32))


def test_special_functions():
    def fn(x, y):
        gammas = lax.lgamma(-x), lax.digamma(x), lax.igamma(x, y), lax.igammac(x, y)
        others = lax.polygamma(jnp.floor(y), x), lax.zeta(x + 1, y), lax.betainc(x, y, x / 5)
        return gammas, others, lax.bessel_i0e(x), lax.bessel_i1e(-x)

    source = assert_like_jax(fn, *pairs(np.float32([0.25, 1, 1.5, 3])))
    assert "SciPy" in source.split("import")[0]


def test_zeta_at_its_poles():
    assert_like_jax(
        lax.zeta, *np.meshgrid(np.float32([np.nan, -2, 0, 1, 2, 3]), np.float32([-1, 0]))
    )


def test_complex_branch_cuts():
    z = lax.complex(*pairs(np.float32([-2.5, -0.0, 0.0, 1e-5, 0.5, 3])))
    assert_like_jax(lambda z: (lax.sqrt(z), lax.acos(z), lax.log(z), lax.log1p(z) * 1e5), z)


def test_bfloat16_is_not_rounded_on_its_way_to_float32():
    def fn(x):
        product = x * x
        return product.astype(np.float32), product + x, jnp.outer(x, x).astype(np.float32)

    x = np.linspace(1, 3, 50).astype(jnp.bfloat16)
    assert_same(unjax.trace(fn, x).compile("numpy")(x), jax.jit(fn)(x), tolerance=0)


def test_scalars_overflow_silently():
    def fn(n, x):
        return n * n + n, lax.div(n, n - n), x / 0, jnp.exp(x * 1e3), jnp.sqrt(-x)

    assert_like_jax(fn, np.int32(2**31 - 1), np.float32(2))


def test_reductions_keep_their_type():
    def fn(small, ones, long):
        narrow = lax.reduce_sum(small, (0,)), lax.cumsum(small), lax.cumprod(small, reverse=True)
        return narrow, lax.reduce_sum(ones, (0,)), long.sum(0), jnp.cumsum(long, 0)[-1]

    long = np.full((300_000, 2), 0.1, np.float32)
    assert_like_jax(fn, np.int8([100, 100, 3]), np.ones((1000, 2), jnp.bfloat16), long)


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float32])
def test_sort_and_top_k_order(dtype):
    x = np.array([0.0, np.nan, -0.0, 1, -np.inf, 0.0, -np.nan, 1, np.inf], dtype)

    def fn(x):
        return lax.sort(x), jnp.argsort(x), jnp.argsort(-x), lax.top_k(x, 9), jnp.argmax(x)

    assert_like_jax(fn, x, tolerance=0)
