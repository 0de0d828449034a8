"""The source is ISO C11, and C++ too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases import normal
from tests.harness.standalone import require, run
from tests.support import assert_same
from tests.targets.c.embedded import Embedded
from tests.targets.c.varied import VARIED
from unjax.targets.c.runtime import definitions, link

WARNINGS = ("-Wall", "-Wextra", "-Werror")
C, CPP = ("-xc", "-std=c11", "-pedantic-errors"), ("-xc++", "-std=c++17")
COMPILERS = {"gcc": C, "clang": C, "g++": (*CPP, "-pedantic-errors"), "clang++": CPP}
SETTINGS = [
    ("-fopenmp", "-DUNJAX_CBLAS", "-DUNJAX_LAPACK"),
    ("-DUNJAX_NO_VECTORS", "-DUNJAX_NO_DOUBLE", "-DUNJAX_SMALL_STACK"),
]


def check_syntax(compiler, source, *flags):
    options = [*COMPILERS[compiler], *WARNINGS, *flags, "-fsyntax-only"]
    run(require(compiler), *options, "-", input=source.encode())


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("flags", SETTINGS, ids=["threads and libraries", "a small chip"])
def test_the_whole_runtime(compiler, flags):
    check_syntax(compiler, link(" ".join(definitions())), *flags, "-Wno-unused-function")


@pytest.fixture(scope="module", params=VARIED)
def case(request, tmp_path_factory):
    fn, args = VARIED[request.param]
    return Embedded(tmp_path_factory.mktemp(request.param), fn, *args), jax.jit(fn)(*args)


@pytest.mark.parametrize(("c", "cpp"), [("gcc", "g++"), ("clang", "clang++")])
def test_c_and_cpp_give_the_same_bits(case, c, cpp):
    embedded, expected = case
    first, second = (embedded.here(x, *COMPILERS[x], *WARNINGS).results for x in (c, cpp))
    assert [x.tobytes() for x in first] == [x.tobytes() for x in second]
    assert_same(first, expected, 1e-4)


def test_a_compiler_without_extensions(case):
    embedded, expected = case
    if "_Complex" in embedded.source.read_text():
        pytest.skip("tcc has no complex numbers, which C11 makes optional")
    assert_same(embedded.here("tcc").results, expected, 1e-4)


def test_cpp_links_with_openmp(tmp_path):
    def fn(a):
        return jax.lax.fori_loop(0, 64, lambda _, x: jnp.sin(x) + 1, jnp.tile(a @ a, 40)).max(1)

    a = normal(48, 48)
    assert_same(Embedded(tmp_path, fn, a).here("g++", *CPP, "-O1", "-fopenmp").results, fn(a), 1e-4)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_symbolic_sizes_tables_and_loaded_weights(compiler, tmp_path):
    w, flags = normal(40, 40), np.arange(6) % 2 == 0

    def fn(x, small, at):
        return jnp.sort(x @ w), jnp.fft.rfft(x), (small > 0) & flags, ((small > 1) & flags)[at]

    x = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 40"), "f")
    program = unjax.trace(fn, x, np.ones(6, np.int8), 1)
    program.save(tmp_path / "f.c", "c", weights=tmp_path / "f.safetensors")
    check_syntax(compiler, (tmp_path / "f.c").read_text(), f"-I{tmp_path}")
