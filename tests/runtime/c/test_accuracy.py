"""The error bounds of the vectorised functions, which docs/c.md states."""

import math
import subprocess
from functools import cache

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from scipy import special

import unjax
from tests.harness.standalone import require
from tests.support import assert_same
from unjax.ir import Type, dtypes
from unjax.targets.c.build import build_library
from unjax.targets.c.load import load_kernel
from unjax.targets.c.runtime import c_type, link
from unjax.targets.c.toolchain import BASE_FLAGS, find_compiler

COUNT = 1 << 15
FAR_ANGLE = {dtypes.F32: (256, 7e-8), dtypes.F64: (2**20, 2e-16)}

# Each with a reference, the range where it does something, and its bound in ulps.
FUNCTIONS = {
    "exp": (np.exp, (-100, 100), 1.5),
    "expm1": (np.expm1, (-3, 3), 2.5),
    "log": (np.log, (0, 3), 2),
    "log1p": (np.log1p, (-1, 2), 2.5),
    "tanh": (np.tanh, (-10, 10), 3),
    "logistic": (lambda x: 1 / (1 + np.exp(-x)), (-30, 30), 3),
    "sin": (np.sin, (-300, 300), 2),
    "cos": (np.cos, (-300, 300), 2),
    "asin": (np.arcsin, (-1, 1), 4),
    "acos": (np.arccos, (-1, 1), 4),
    "atan": (np.arctan, (-4, 4), 4),
    "sinh": (np.sinh, (-5, 5), 4),
    "cosh": (np.cosh, (-5, 5), 4),
    "asinh": (np.arcsinh, (-4, 4), 4),
    "acosh": (np.arccosh, (1, 4), 4),
    "atanh": (np.arctanh, (-1, 1), 4),
    "erf": (np.vectorize(math.erf), (-6, 6), 7),
    "erfc": (np.vectorize(math.erfc), (-3, 27), 8),
    "erf_inv": (lambda x: np.copysign(special.erfinv(x.astype(float)), x), (-1, 1), 7),
}
BUILDS = [("gcc", ""), ("clang", ""), ("gcc", "-ffp-contract=off")]


def source(dtype):
    loops = "".join(
        f"#pragma omp simd\nfor (int i = 0; i < {COUNT}; i++) "
        f"y[{row}][i] = uj_{name}_{dtype.short}(x[{row}][i]);\n"
        for row, name in enumerate(FUNCTIONS)
    )
    arrays = f"{c_type(dtype)} (*restrict x)[{COUNT}] = p[0], (*restrict y)[{COUNT}] = p[1];"
    text = f"int unjax_entry(void *const *p) {{\n{arrays}\n{loops}return 0;\n}}\n"
    return link(text) + text


@cache
def samples(dtype):
    """Half lie in the function's range, and half are any normal number, infinity or NaN."""
    rng, storage = np.random.default_rng(0), dtype.numpy
    anywhere = rng.integers(0, 256, COUNT // 2 * storage.itemsize, np.uint8).view(storage)
    anywhere[:8] = [0, -0.0, 1, -1, np.inf, -np.inf, np.pi, np.pi / 2]
    anywhere[np.abs(anywhere) < np.finfo(storage).tiny] *= 0
    inputs, expected = [], []
    for reference, span, _ in FUNCTIONS.values():
        inputs.append(np.concatenate([anywhere, rng.uniform(*span, COUNT // 2).astype(storage)]))
        expected.append(reference(inputs[-1].astype(np.longdouble)))
    return np.stack(inputs), expected


@pytest.mark.parametrize("dtype", FAR_ANGLE, ids=str)
@pytest.mark.parametrize(("compiler", "flags"), BUILDS)
@np.errstate(all="ignore")
def test_error_bounds(dtype, compiler, flags, monkeypatch):
    monkeypatch.setenv("UNJAX_CC", require(compiler))
    monkeypatch.setenv("UNJAX_CFLAGS", flags)
    inputs, expected = samples(dtype)
    table = Type(dtype, inputs.shape)
    (results,) = load_kernel(build_library(source(dtype)), [table], [table], 0)(inputs)
    for (name, (*_, bound)), x, got, exact in zip(FUNCTIONS.items(), inputs, results, expected):
        rounded = exact.astype(dtype.numpy)
        allowed = np.maximum(bound * np.spacing(np.abs(rounded)), np.finfo(dtype.numpy).tiny)
        if name in ("sin", "cos"):
            far, absolute = FAR_ANGLE[dtype]
            allowed = allowed + absolute * (np.abs(x) >= far)
        same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        wrong = ~same & ~(np.abs(got - exact) <= allowed)
        assert not wrong.any(), f"{name}({x[wrong][0]}) = {got[wrong][0]}, not {exact[wrong][0]}"
        zeros = (x == 0) & (rounded == 0)
        assert np.array_equal(np.signbit(got[zeros]), np.signbit(rounded[zeros])), name


@pytest.mark.parametrize(
    ("compiler", "report", "phrase"),
    [
        ("gcc", "-fopt-info-vec-optimized", "loop vectorized"),
        ("clang", "-Rpass=loop-vectorize", "vectorized loop"),
    ],
)
@pytest.mark.parametrize("dtype", FAR_ANGLE, ids=str)
def test_every_loop_is_vectorised(dtype, compiler, report, phrase, monkeypatch, tmp_path):
    monkeypatch.setenv("UNJAX_CC", require(compiler))
    if "x86_64" not in subprocess.getoutput(f"{compiler} -dumpmachine"):
        pytest.skip("the test names an x86 instruction set")
    flags = [*BASE_FLAGS, "-march=x86-64-v3", "-fopenmp-simd", report, "-S", "-xc", "-"]
    command = [*find_compiler().command, *flags, "-o", tmp_path / "out.s"]
    done = subprocess.run(command, input=source(dtype), capture_output=True, text=True, check=True)
    places = {line.split(": ")[0] for line in done.stderr.splitlines() if phrase in line}
    assert len(places) == len(FUNCTIONS)


def powers(x, y):
    program = unjax.trace(lax.pow, x, y)
    assert "uj_pow_f64" in program.source("c")
    return program.compile("c")(x, y)


@pytest.mark.parametrize(("compiler", "flags"), BUILDS)
@np.errstate(all="ignore")
def test_powers_in_double(compiler, flags, monkeypatch, x64):
    monkeypatch.setenv("UNJAX_CC", require(compiler))
    monkeypatch.setenv("UNJAX_CFLAGS", flags)
    rng, huge = np.random.default_rng(0), np.finfo(float).max
    x = np.exp(rng.uniform(-1, 1, COUNT) * 10 ** rng.uniform(-12, 2.8, COUNT))
    y = rng.uniform(-705, 705, COUNT) / np.log(x) / rng.choice([1, 1000], COUNT)
    exact = x.astype(np.longdouble) ** y.astype(np.longdouble)
    assert (np.abs(powers(x, y) - exact) <= np.spacing(exact.astype(float))).all()

    whole = [(a, b) for a in range(-200, 200) for b in range(54) if abs(a**b) <= 2**53]
    pairs = [*whole, *((2, b) for b in range(-1022, 1030)), *((a * a, 0.5) for a in range(999))]
    edges = [0.0, 1, 0.5, 2, 3, 1e300, 1e-300, huge, np.inf, np.nan]
    edges += [-x for x in edges]
    x, y = np.array([*pairs, *((a, b) for a in edges for b in edges)], float).T
    got = powers(x, y)
    expected = (x.astype(np.longdouble) ** y.astype(np.longdouble)).astype(float)
    assert np.array_equal(got[: len(pairs)], expected[: len(pairs)])
    assert_same(got, np.where(np.abs(expected) < np.finfo(float).tiny, 0 * expected, expected))


def test_tanh_of_one_value_at_a_time():
    def fn(xs):
        return lax.scan(lambda _, x: (None, jnp.tanh(x)), None, xs)[1]

    x = np.concatenate([samples(dtypes.F32)[0][list(FUNCTIONS).index("tanh")], [9, 9.01, -9]])
    x, exact = x.astype(np.float32), np.tanh(x.astype(float))
    program = unjax.trace(fn, x)
    assert "uj_scalar_tanh_f32(x" in program.source("c")
    got = program.compile("c")(x)
    assert_same(got, exact.astype(np.float32), 1.3e-7)
    assert np.nanmax(np.abs(got)) == 1
