"""Elementwise C at the values where C itself is undefined, or differs from XLA."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

import unjax
from tests.harness.standalone import assert_sound, run_standalone
from tests.support import assert_matches, assert_same
from tests.targets.numpy.test_edge_values import floats, integers, pairs

pytestmark = [
    pytest.mark.usefixtures("x64"),
    pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning"),
]

INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]
FLOATS = [jnp.bfloat16, np.float16, np.float32, np.float64]
COMPARISONS = [lax.eq, lax.ne, lax.lt, lax.le, lax.gt, lax.ge, lax.max, lax.min]
SHIFTS = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]


def test_integers():
    def fn(*operands):
        binary = [lax.add, lax.sub, lax.mul, lax.div, lax.rem, lax.max, lax.lt, *SHIFTS]
        unary = [lax.neg, lax.sign, jnp.abs, lax.bitwise_not, lax.population_count, lax.clz]
        return [[op(x, y) for op in binary] + [op(x) for op in unary] for x, y in operands]

    assert_sound(fn, *(pairs(integers(dtype)) for dtype in INTEGERS))


def test_integers_of_four_bits():
    def fn(*operands):
        binary = [lax.add, lax.mul, lax.div, lax.rem, lax.max, lax.lt, *SHIFTS]
        return [[op(x, y) for op in binary] + [x.astype(np.int32)] for x, y in operands]

    assert_sound(fn, pairs(integers(jnp.int4)), pairs(integers(jnp.uint4)))


def test_booleans():
    def fn(x, y):
        logical = [lax.bitwise_and, lax.bitwise_or, lax.bitwise_xor]
        return [op(x, y) for op in COMPARISONS + logical], ~x, lax.clamp(x, y, ~x)

    assert_sound(fn, *pairs(np.array([False, True])), compiler="clang", flags=())


def test_exact_operations_keep_nan_and_the_sign_of_zero():
    def fn(*operands):
        binary = [*COMPARISONS, lax.rem, lax.le_to_p.bind]
        unary = [lax.sign, lax.abs, lax.neg, lax.floor, lax.round, jnp.round, lax.is_finite]
        return [[op(x, y) for op in binary] + [op(x) for op in unary] for x, y in operands]

    assert_sound(fn, *(pairs(floats(dtype)) for dtype in FLOATS), tolerance=0)


def test_every_conversion():
    def fn(*sources):
        targets = [bool, jnp.int4, *INTEGERS, *FLOATS, np.complex64]
        return [lax.convert_element_type(x, dtype) for x in sources for dtype in targets]

    sources = [*map(floats, FLOATS), *map(integers, (np.int8, np.uint32, np.int64))]
    assert_sound(fn, *sources, np.complex128([0, 1j, -2.5 + 1j]), tolerance=0)


def test_narrow_floats_convert_as_ml_dtypes_does():
    names = ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float4_e2m1fn"]
    types = [np.dtype(np.float16), *(np.dtype(getattr(ml_dtypes, name)) for name in names)]
    codes = [np.arange(2 ** ml_dtypes.finfo(t).bits, dtype=f"u{t.itemsize}").view(t) for t in types]
    # Every float16 and the points halfway between them, which hold the ties of the other types.
    halves = codes[0][np.isfinite(codes[0])].astype(np.float32)
    values = np.concatenate([halves, (halves[1:] + halves[:-1]) / 2, np.float32([7e4, -np.inf])])

    def fn(codes, values):
        return [x.astype(np.float32) for x in codes], [values.astype(t) for t in types]

    with np.errstate(all="ignore"):
        expected = fn(codes, values)
    assert_same(run_standalone(unjax.trace(fn, codes, values), (codes, values)), expected, 0)


def test_real_functions_at_edge_values():
    def fn(x, y):
        names = "exp expm1 log log1p sin cos tan tanh erf erfc erf_inv logistic rsqrt cbrt asinh"
        return [getattr(lax, name)(x) for name in names.split()], lax.pow(x, y), lax.atan2(x, y)

    for dtype in (np.float32, np.float64):
        assert_sound(fn, *pairs(floats(dtype)), tolerance=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_complex_functions(dtype):
    def fn(z):
        names = "exp expm1 log log1p sqrt rsqrt sin cos tanh logistic sign abs square acos asinh"
        w = z[::-1] + 0.25
        binary = [op(z, w) for op in (lax.mul, lax.div, lax.pow, lax.max, lax.eq, lax.atan2)]
        return [getattr(lax, name)(z) for name in names.split()], binary, lax.expm1(z * 1e-9) * 1e9

    assert_sound(fn, lax.complex(*pairs(np.array([-2.5, -0.3, 1e-5, 0.4, 3], dtype))))


def test_complex_branch_cuts():
    def fn(z):
        return [op(z) for op in (lax.sqrt, lax.asin, lax.acos, lax.asinh, lax.acosh, lax.log)]

    assert_matches(fn, lax.complex(*pairs(np.float32([-2.5, -0.0, 0.0, 0.5, 3]))), target="c")


def test_subnormal_numbers_count_as_zero():
    assert_matches(lambda x: (x > 0, x * 2), np.float32([1e-40, 1e-37]), target="c", tolerance=0)
    assert np.float32(1e-40) * 2 > 0, "the caller's mode must be restored"


def test_literals_are_exact():
    constants = [*map(floats, FLOATS), *map(integers, INTEGERS), np.complex64([np.inf, 0.1j])]
    assert_sound(lambda: [*constants, *(x[0] for x in constants)], tolerance=0)
