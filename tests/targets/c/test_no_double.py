"""A program in single precision needs no double on a chip without it, and stays accurate."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

import unjax
from tests.cases import normal
from tests.harness.standalone import run_standalone
from tests.support import assert_same
from tests.targets.c.embedded import Embedded
from tests.targets.c.varied import VARIED

FORCED = ("-O2", "-march=native", "-ffp-contract=fast", "-DUNJAX_NO_DOUBLE", "-pedantic-errors")
UNARY = """
abs acos acosh asin asinh atan atanh bessel_i0e bessel_i1e cbrt ceil cos cosh digamma erf erf_inv
erfc exp exp2 expm1 floor is_finite lgamma log log1p logistic round rsqrt sign sin sinh sqrt tan
tanh
"""
BINARY = "atan2 igamma igammac igamma_grad_a max nextafter polygamma pow rem zeta"


def elementwise(x, y):
    results = [getattr(lax, name)(x) for name in UNARY.split()]
    results += [getattr(lax, name)(x, y) for name in BINARY.split()]
    return results, lax.betainc(x, y, x / 2), jax.nn.gelu(x, False), jnp.log2(x), jnp.hypot(x, y)


def accumulations(x, rows):
    long = jnp.tile(x, 600) * jnp.arange(600 * x.size)
    some = long[:2000]
    totals = long.sum(), long.var(), long @ long, some.prod(), jnp.sin(long[:, None] * rows).sum(0)
    return totals, some.cumsum(), some.cumprod(), lax.cumlogsumexp(some)


def samplers(key, x):
    plain = [f(key, (9,)) for f in (jax.random.normal, jax.random.gumbel, jax.random.cauchy)]
    slope = jax.grad(lambda x: jax.random.gamma(key, x).sum())(x)
    return plain, slope, jax.random.poisson(key, x), jax.random.binomial(key, 50, x / 4)


def conversions(x):
    types = (jnp.int8, jnp.uint32, jnp.int64, jnp.uint64, jnp.float16, jnp.float8_e5m2, bool)
    return [x.astype(to).astype(x.dtype) for to in types], lax.lgamma(x.astype(jnp.float16))


def complex_numbers(x):
    z = jnp.fft.fft(x[:37])
    return jnp.fft.rfft(x), jnp.exp(z) / z, abs(z), jnp.sign(z), jnp.linalg.svd(z[:9].reshape(3, 3))


X = abs(normal(40)) + 0.1
SWEPT = {
    "elementwise": (elementwise, (X, X)),
    "one at a time": (elementwise, (X[0], X[1])),
    "accumulations": (accumulations, (X, X[:20])),
    "samplers": (samplers, (jax.random.key(0), X)),
    "complex numbers": (complex_numbers, (X,)),
    **{name: VARIED[name] for name in ("products", "factorisations", "solves", "ordering")},
}


@pytest.mark.parametrize("name", SWEPT)
def test_the_cortex_m4_computes_no_double(tmp_path, name):
    fn, args = SWEPT[name]
    assert Embedded(tmp_path, fn, *args).software_doubles() == []


@pytest.mark.usefixtures("x64")
def test_nor_does_it_to_convert(tmp_path):
    edges = np.array([0, -0.5, 2.7, -3e9, 5e12, 2.0**63, -(2.0**63), 1e19, 2e19, np.nan], "f")
    embedded = Embedded(tmp_path, conversions, edges)
    assert embedded.software_doubles() == []
    assert_same(embedded.on_cortex_m4().results, jax.jit(conversions)(edges))


def test_the_macro_brings_double_back(tmp_path):
    assert Embedded(tmp_path, lax.lgamma, X).software_doubles("-DUNJAX_NO_DOUBLE=0")


@pytest.mark.usefixtures("x64")
def test_a_program_keeps_the_doubles_that_it_asks_for():
    def fn(x):
        return ((x.astype(jnp.float64) * 1e200 + 1e190) * 1e-200).astype(x.dtype), lax.lgamma(x)

    assert_same(run_standalone(unjax.trace(fn, X), [X], flags=FORCED), fn(X))


def assert_near_the_truth(fn, *args, compiler="gcc", floor=0.0):
    """Within a few roundings of what JAX gives in float64."""
    program = unjax.trace(fn, *args)
    got = run_standalone(program, args, compiler, FORCED)
    with jax.enable_x64():
        truth = jax.tree.leaves(jax.jit(fn)(*(np.float64(x) for x in args)))
    for at, (result, expected) in enumerate(zip(got, truth, strict=True)):
        with np.errstate(over="ignore"):
            rounded = np.asarray(expected).astype(result.dtype)
        np.testing.assert_allclose(result, rounded, 5e-7, floor + 2e-38, err_msg=f"result {at}")


def test_special_functions_in_pairs_of_floats():
    def fn(x, a, b):
        gammas = lax.lgamma(x), lax.digamma(x), lax.igamma(a, b), lax.igammac(a, b)
        others = lax.bessel_i0e(x), lax.bessel_i1e(x), lax.zeta(a + 1, b), special.polygamma(2, b)
        return gammas, others, lax.betainc(a, b, jnp.floor(b * 64 / (a + b)) / 64), a**b

    x = np.concatenate([normal(190) * 9, [1, 2, 1e-20, 17.9, 18.1, 1e5, 3e30, np.inf, -3, np.nan]])
    a, b = np.round(np.exp(normal(2, 200) * 2) * 64 + 1) / 64
    assert_near_the_truth(fn, *map(np.float32, (x, a, b)), compiler="clang", floor=3e-7)


def test_long_accumulations_in_pairs_of_floats():
    def fn(x, factors):
        spoilt = [x.at[7].set(value).sum() for value in (np.inf, np.nan)]
        return x.sum(), x.cumsum(), factors.cumprod(), lax.cumlogsumexp(factors), spoilt

    assert_near_the_truth(fn, np.full(200_000, 0.1, "f"), 1 + normal(5000) / 100)


@pytest.mark.parametrize("length", [8, 90, 101, 4096])
def test_fourier_transforms_with_roots_in_float(length):
    floor = 1e-6 * length**0.5
    assert_near_the_truth(lambda x: (jnp.fft.fft(x), jnp.fft.rfft(x)), normal(length), floor=floor)
