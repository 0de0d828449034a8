"""Under any compiler's flags, saved C is right or does not build."""

import platform
import subprocess

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.harness.standalone import STRICT, assert_sound, require, run
from tests.support import assert_same
from unjax.targets.c import build

both_compilers = pytest.mark.parametrize("compiler", ["gcc", "clang"])
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are for x86")
X = np.concatenate([[np.nan, np.inf, -np.inf, -0.0], np.linspace(0.25, 9, 60)]).astype(np.float32)


def fragile(x):
    return jnp.exp(x), jnp.tanh(x), jnp.sin(x), jnp.isnan(x), jnp.isinf(x), jnp.copysign(1.0, x)


def compiled(fn, x, compiler, flags):
    command = [require(compiler), "-O2", *flags.split(), "-S", "-o-", "-xc", "-"]
    source = unjax.trace(fn, x).source("c")
    return subprocess.run(command, input=source, capture_output=True, text=True)


def assert_refused(done, remedy):
    assert done.returncode != 0
    assert remedy in done.stderr


@both_compilers
@pytest.mark.parametrize(
    "flags",
    [
        "-Ofast",
        "-ffast-math",
        "-ffast-math -fno-finite-math-only",
        "-funsafe-math-optimizations",
        "-ffinite-math-only",
        "-freciprocal-math",
        "-fno-signed-zeros",
    ],
)
def test_fast_math_stops_the_build(compiler, flags):
    assert_refused(compiled(fragile, X, compiler, flags), "Add -fno-fast-math")


@pytest.mark.parametrize("flags", ["-fno-honor-nans", "-fno-honor-infinities"])
def test_so_do_the_parts_of_it_that_only_clang_has(flags):
    assert_refused(compiled(fragile, X, "clang", flags), "Add -fno-fast-math")


@both_compilers
def test_the_remedy_for_fast_math_works(compiler):
    def fn(x, z):
        return fragile(x), z[0] / z[1], jax.scipy.linalg.solve_triangular(z, z)

    # The square of such a number overflows, as it would in a short-cut division.
    z = ((np.eye(6) + 1j + 1) * 1e25).astype(np.complex64)
    assert_sound(fn, X, z, compiler=compiler, flags=("-w", "-Ofast", "-fno-fast-math"))


@on_x86
@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", "-mfpmath=387"), ("gcc", "-mfpmath=both"), ("clang", "-mno-sse2")],
)
def test_x87_arithmetic_stops_the_build(compiler, flags):
    assert_refused(compiled(fragile, X, compiler, flags), "add -msse2 -mfpmath=sse")


@on_x86
def test_the_remedy_for_32_bit_x86_works(tmp_path):
    trial = [require("gcc"), "-m32", "-xc", "-", "-o", tmp_path / "a.out"]
    if subprocess.run(trial, input=b"#include <math.h>\nint main(void) {}").returncode:
        pytest.skip("gcc has no 32-bit libraries")
    assert_refused(compiled(fragile, X, "gcc", "-m32"), "add -msse2 -mfpmath=sse")
    assert_sound(fragile, X, flags=("-O2", "-m32", "-msse2", "-mfpmath=sse"))


def test_single_precision_constants_stop_only_code_with_doubles(x64):
    flags = "-fsingle-precision-constant"
    assert_refused(compiled(jnp.exp, np.ones(64), "gcc", flags), "Single-precision constants")
    assert_sound(fragile, X, flags=("-O2", flags))


@both_compilers
def test_integer_code_takes_any_flags(compiler):
    assert compiled(jnp.cumsum, np.arange(64, dtype=np.int32), compiler, "-Ofast").returncode == 0


@both_compilers
def test_openmp_simd_alone_keeps_the_pragmas(compiler):
    def fn(x):
        return jnp.sum(jnp.tan(x) * jnp.exp(x / 9))

    x = np.linspace(0, 1, 300_000, dtype=np.float32)
    source = unjax.trace(fn, x).source("c").encode()
    text = run(require(compiler), *STRICT, "-fopenmp-simd", "-E", "-xc", "-", input=source)
    assert b"#pragma omp simd" in text
    assert_sound(fn, x, compiler=compiler, flags=("-O2", "-fopenmp-simd"))


def test_clang_is_told_that_subnormals_are_zero(monkeypatch):
    def fn(x):
        return x**1.5, x == 0, jnp.sign(x), jnp.log(x)

    monkeypatch.setenv("UNJAX_CC", require("clang"))
    assert "-fdenormal-fp-math=preserve-sign" in build.native_flags(build.find_compiler())
    tiny, zeros = np.float32([[1e-40, -1e-40, 0, 2] * 16, [0, -0.0, 0, 2] * 16])
    assert_same(unjax.trace(fn, tiny).compile("c")(tiny), jax.jit(fn)(zeros))
