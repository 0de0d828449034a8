"""The routines for products, sorting, transforms and factorisations, under the sanitizers."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.lax import linalg

import unjax
from tests.harness.standalone import (
    BUILDS,
    STRICT,
    assert_sound,
    build_named,
    require,
    run,
    run_standalone,
)
from tests.harness.uniqueness import assert_equivalent
from tests.support import assert_matches, assert_same
from tests.targets.numpy.checks import normal
from unjax.targets.c.runtime import definitions, link

pytestmark = pytest.mark.usefixtures("x64")
real_and_complex = pytest.mark.parametrize("dtype", [np.float32, np.complex128])


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [(), ("-fopenmp", "-DUNJAX_CBLAS", "-DUNJAX_LAPACK")])
def test_every_definition_compiles_without_warnings(compiler, flags):
    source = link(" ".join(definitions())).encode()
    options = [*STRICT, *flags, "-Wno-unused-function", "-fsyntax-only"]
    run(require(compiler), *options, "-xc", "-", input=source)


def test_a_loop_that_clang_cannot_vectorise_draws_no_warning():
    source = unjax.trace(lambda z: jnp.exp(z) * z, np.ones(64, np.complex64)).source("c").encode()
    run(require("clang"), *STRICT, "-O2", "-fopenmp", "-S", "-o-", "-xc", "-", input=source)


def test_only_what_is_used_is_linked():
    source = link("y = uj_exp_f32(x); /* uj_log_f32 */")
    assert "uj_expm1_rest_f32" in source
    assert not any(word in source for word in ("uj_log", "_f64", "complex"))


def test_products_with_partial_tiles():
    def fn(a, b, stack):
        return a @ b, a.T @ a, b @ b.T, jnp.einsum("ski,sjk->sij", stack, stack)

    args = [normal(*shape) / 8 for shape in [(271, 131), (131, 75), (3, 37, 37)]]
    assert "uj_product" in unjax.trace(fn, *args).source("c")
    assert_sound(fn, *args)
    assert_matches(fn, *args[:2], args[2].astype(np.float64), target="c")


def test_products_of_mixed_and_narrow_types():
    def fn(a, small):
        half = a.astype(jnp.bfloat16)
        wider = [(half, np.float32), (small, np.int32), (a, np.float64)]
        products = [jnp.dot(x, x, preferred_element_type=dtype) for x, dtype in wider]
        rounded = lax.dot(a, a, precision=lax.DotAlgorithmPreset.BF16_BF16_F32)
        return products, rounded, half @ half, lax.reduce_sum(abs(jnp.sign(half)).ravel(), (0,))

    assert_matches(fn, normal(30, 30), (normal(30, 30) * 40).astype(np.int8), target="c")


def test_large_convolutions_and_their_gradients():
    def loss(image, kernel):
        first = lax.conv_general_dilated(image, kernel, (2, 1), [(1, 2), (-1, 3)], (1, 2), (2, 1))
        return jnp.sin(first).sum() + (lax.conv(image, kernel, (1, 1), "SAME") ** 2).mean()

    args = normal(3, 8, 12, 11, dtype=np.float64), normal(9, 8, 3, 2, dtype=np.float64)
    assert "uj_product" in unjax.trace(loss, *args).source("c")
    assert_sound(jax.value_and_grad(loss, (0, 1)), *args)


@pytest.mark.parametrize("length", [9, 700])
def test_sorting(length):
    def fn(x, small):
        by_two = lax.sort((small, x, x.astype(jnp.bfloat16)), num_keys=2)
        tops = [lax.top_k(x, k) for k in (0, 3, length - 1)], lax.top_k(small, 2)
        return jnp.argsort(x), jnp.sort(x, 0), jnp.sort(x + 1j * small), by_two, tops

    x = normal(3, length, dtype=np.float64).round(1)
    x[:, :6] = [np.nan, -0.0, 0.0, -np.nan, np.inf, -np.inf]
    assert_sound(fn, x, normal(3, length, seed=1).astype(np.int8), tolerance=0)


@pytest.mark.parametrize("build", BUILDS)
def test_long_rows_with_close_keys(build):
    def fn(x, whole):
        return jnp.argsort(x), jnp.argsort(whole), lax.top_k(x, 5), lax.top_k(whole, 64)

    x = 1 + normal(2, 5000, dtype=np.float64) * np.array([[1e-13], [1.0]])
    x[:, ::700], x[1, 4000:] = -1e300, np.arange(1000)
    whole = np.random.default_rng(0).integers(0, 4, (3, 5000)) << np.array([[0], [61], [0]])
    whole += np.arange(5000) % 3 * np.array([[0], [1], [1 << 30]])
    assert_sound(fn, x, whole, tolerance=0, **build_named(build))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("build", BUILDS)
def test_fourier_transforms_along_columns(dtype, build):
    def fn(x):
        z, fft = x + 1j * x[::-1], jnp.fft
        both = [(fft.fft(z, n, 1), fft.ifft(z, n, 1)) for n in (1, 12, 35, 37)]
        real = [(fft.rfft(x, n, 1), fft.irfft(z, n, 1)) for n in (2, 30, 74)]
        return both, real, fft.irfft2(fft.rfft2(x[..., :16])), fft.fftn(z)

    assert_sound(fn, normal(3, 37, 19, dtype=dtype), **build_named(build))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_fourier_transforms_of_any_length(dtype):
    def fn(x, cube):
        lengths = [1, 2, 3, 8, 30, 31, 37, 74, 128, 257]
        both = [(jnp.fft.fft(x[:, :n]), jnp.fft.ifft(x[:, :n])) for n in lengths]
        inverse = [jnp.fft.irfftn(cube + 1j, shape) for shape in [(3, 4, 8), (4, 9)]]
        real = [(jnp.fft.rfft(x[:, :n]), jnp.fft.irfft(x + 1j * x, n)) for n in (2, 6, 74, 256)]
        return both, real, jnp.fft.rfftn(cube), inverse

    assert_sound(fn, normal(19, 257, dtype=dtype), normal(3, 4, 5, dtype=dtype))


@real_and_complex
@pytest.mark.parametrize("size", [3, 19])
def test_factorisations_have_the_signs_of_lapack(dtype, size):
    def fn(a):
        shapes = a, a[:, :2], a[..., :2]
        return (
            linalg.cholesky(a @ a.mT.conj() + jnp.eye(size, dtype=dtype)),
            [(linalg.lu(x), linalg.qr(x), linalg.qr(x, full_matrices=False)) for x in shapes],
            linalg.eigh(a),
        )

    assert_sound(fn, normal(2, size, size, dtype=dtype), tolerance=2e-4 if size > 3 else None)


@real_and_complex
@pytest.mark.parametrize("size", [3, 9])
def test_triangular_solves(dtype, size):
    def fn(a, b):
        names = "left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"
        flags = [x for x in itertools.product([False, True], repeat=5) if sum(x) % 2]
        solved = [linalg.triangular_solve(a, b, **dict(zip(names, x))) for x in flags]
        return solved, jnp.linalg.solve(a, b[0])

    a = normal(size, size, dtype=dtype) / 3 + 2 * np.eye(size, dtype=dtype)
    assert_sound(fn, a, normal(size, size, dtype=dtype, seed=1))


@real_and_complex
def test_solves_of_several_panels_and_strips(dtype):
    def fn(a, b):
        factor = linalg.cholesky(a @ a.T.conj())
        return factor, linalg.lu(a[:40]), linalg.lu(a[:, :37]), jnp.linalg.solve(a, b)

    size = 163
    a = normal(size, size, dtype=dtype) / size + np.roll(np.eye(size, dtype=dtype), 5, axis=0)
    assert_sound(fn, a, normal(size, 155, dtype=dtype, seed=1), tolerance=2e-4)


@real_and_complex
def test_spectra_of_awkward_matrices(dtype):
    a = normal(6, 7, 7, dtype=dtype)
    a[0], a[1], a[2], a[3], a[4] = 0, 1, np.eye(7), a[3] * 1e-30, a[4] * 1e30
    scales = np.array([1, 1, 1, 1e-30, 1e30, 1]).astype(dtype)[:, None]

    def fn(a):
        def unscaled(values):
            return values / scales.real

        thin, wide = linalg.svd(a[..., :4], full_matrices=False), linalg.svd(a[:, :3])
        vectors, values = linalg.eigh(a, lower=False, symmetrize_input=False)
        decompositions = [(u, unscaled(s), vh) for u, s, vh in (thin, wide)]
        return (
            *decompositions,
            (unscaled(linalg.svd(a, compute_uv=False)),),
            (vectors, unscaled(values)),
        )

    expected = jax.jit(fn)(a)
    got = jax.tree.unflatten(jax.tree.structure(expected), run_standalone(unjax.trace(fn, a), [a]))
    for group, ours, theirs in zip(["svd", "svd", "svd", "eigh"], got, expected):
        if len(ours) == 1:
            assert_same(ours, theirs)
        else:
            assert_equivalent(group, [a], ours, theirs)


@pytest.mark.parametrize("size", [2, 5])
def test_singular_and_invalid_matrices(size):
    def fn(a, bad):
        return linalg.cholesky(a), linalg.lu(a), jnp.linalg.svdvals(bad), jnp.linalg.eigvalsh(bad)

    a = np.stack([np.eye(size), np.zeros((size, size)), -np.ones((size, size))])
    assert_sound(fn, a, np.where(a[:, :1, :1] > 0, a, np.nan))


def test_smallest_shapes():
    def fn(*matrices):
        factors = [linalg.lu, linalg.qr, linalg.eigh, linalg.cholesky, jnp.linalg.svdvals, jnp.sort]
        return [factor(a) for a in matrices for factor in factors], linalg.qr(jnp.ones((3, 0)))

    assert_sound(fn, np.ones((0, 3, 3)), np.ones((0, 0)), np.ones((1, 1)))


def test_what_has_no_routine_is_refused_by_name():
    def fn(a, key):
        draws = jax.random.bits(key, (2,), np.uint64), lax.rng_uniform(0.0, 1.0, (2,))
        return linalg.eig(a), linalg.qr(a, pivoting=True), linalg.schur(a), draws

    program = unjax.trace(fn, np.eye(3), jax.random.key(0, impl="philox4x32"))
    with pytest.raises(unjax.UnsupportedPrimitiveError) as caught:
        program.source("c")
    refused = {problem.primitive for problem in caught.value.problems}
    assert refused == {"eig", "qr", "schur", "random_bits", "rng_uniform"}
