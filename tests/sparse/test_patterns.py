"""Each pattern here is exact: it has the entries that are nonzero somewhere, and no others."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.sparse.linalg import cg

import unjax
from tests.sparse.checks import as_dense, dense_jacobian, redrawn
from unjax.sparse.pattern import dependence

SECOND_DIFFERENCE = 2 * np.eye(6) - np.eye(6, k=1) - np.eye(6, k=-1)
CROSS = np.array([[0.0, 1, 0], [1, -4, 1], [0, 1, 0]])
OFFSET = 4 * np.eye(3)


@jax.custom_jvp
def straight_through(x):
    return jnp.round(x)


straight_through.defjvp(lambda xs, ts: (jnp.round(xs[0]), ts[0]))


@jax.custom_vjp
def shifted_gradient(x):
    return jnp.sin(x)


shifted_gradient.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (jnp.roll(g * x, 1),))


def definite(a):
    return a @ a.mT + OFFSET


def smoothed(x):
    return x.at[1:].add(jnp.sin(x[:-1]))


def newton(x):
    """It takes as many steps as its values need."""
    return lax.while_loop(
        lambda y: abs(y**3 + y - x).max() > 1e-9, lambda y: y - (y**3 + y - x) / (3 * y * y + 1), x
    )


def filled_in_turn(x):
    return lax.fori_loop(1, len(x), lambda i, y: y.at[i].set(x[i] * x[i - 1]), jnp.zeros_like(x))


def counted(x):
    return lax.while_loop(lambda s: s[0] < 2, lambda s: (s[0] + 1, smoothed(s[1])), (0, x))[1]


def through_a_reference(x):
    cell = jax.new_ref(x)
    cell[1:3] = x[:2] * x[4:]
    return cell[...]


def convolved(x, kernel, **options):
    return lax.conv_general_dilated(
        x, kernel, **{"window_strides": (1,), "padding": "SAME", **options}
    )


def pooled(x):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3), (1, 2), "SAME")


def ints(high, *shape):
    return np.full(shape, high, np.int32)


# The function, and for each argument its shape or an array of its largest integers.
CASES = {
    "slices": (lambda x: x[1:] * x[:-1], (7,)),
    "rearranged": (lambda x: jnp.tile(jnp.pad(x.T, 1)[::-2].ravel(), 2), (3, 4)),
    "split": (lambda x: jnp.stack(jnp.split(x, 3)[::-1]) * jnp.unstack(x)[0], (6,)),
    "constant indices": (lambda x: x[np.array([4, 0, -1])] * x[jnp.arange(3) * 2 % 5], (6,)),
    "filled": (lambda x: x.at[np.array([1, 9])].get(mode="fill", fill_value=0), (4,)),
    "sorted constants": (lambda x: x[jnp.argsort(jnp.array([3, 1, 2, 0]))], (4,)),
    "repeated": (lambda x: jnp.repeat(x, jnp.array([2, 0, 1]), total_repeat_length=3), (3,)),
    "set": (lambda x: x.at[np.array([0, 2])].set(x[4:] ** 2), (6,)),
    "segments": (lambda x: jax.ops.segment_sum(x, np.array([0, 0, 2, 7, 2]), 3), (5,)),
    "a row by index": (lambda x, i: x[i], (3, 4), ints(2)),
    "an index for each row": (lambda x, i: x[jnp.arange(3), i], (3, 3), ints(2, 3)),
    "along an axis": (lambda x, i: jnp.take_along_axis(x, i, 1), (2, 3), ints(2, 2, 2)),
    "a moving window": (lambda x, i: lax.dynamic_slice(x, [i], [3]), (5,), ints(2)),
    "a moving update": (lambda x, i: lax.dynamic_update_slice(x[:5], x[5:], [i]), (7,), ints(3)),
    "added by index": (lambda x, i: jnp.zeros((3, 2)).at[i].add(x), (2, 2), ints(2, 2)),
    "sorted rows": (lambda x: jnp.sort(x, 1), (2, 3)),
    "largest of rows": (lambda x: lax.top_k(x, 2)[0], (2, 3)),
    "masked": (lambda x: jnp.where(jnp.arange(6) % 2 == 0, x, x[::-1] ** 2), (6,)),
    "triangle": (lambda x: jnp.tril(x).sum(1), (3, 3)),
    "chosen by value": (lambda x: jnp.where(x[0] > 0, x[1:3], x[3:]), (5,)),
    "times a mask": (lambda x: ((1 - jnp.eye(3)) * x).sum(1), (3,)),
    "no gradient": (lambda x: x * lax.stop_gradient(x[::-1]) + jnp.round(x.sum()), (4,)),
    "softmax": (jax.nn.softmax, (2, 3)),
    "cumulative": (lambda x: jnp.cumsum(x, 1) + lax.cumprod(x, 0, reverse=True), (3, 3)),
    "a constant matrix": (lambda x: SECOND_DIFFERENCE @ jnp.sin(x), (6,)),
    "a computed matrix": (lambda x: (jnp.diag(x) + 0.3 * jnp.eye(5, k=2)) @ x, (5,)),
    "batched product": (lambda x: jnp.einsum("bij,bjk->bki", x, x), (2, 3, 3)),
    "product with data": (lambda x, w: jnp.tanh(x @ w), (3, 2), (2, 4)),
    "batched solve": (lambda x, a: jnp.linalg.solve(a + OFFSET, x), (2, 3, 2), (2, 3, 3)),
    "solve by its matrix": (lambda a, b: jnp.linalg.solve(a + OFFSET, b), (2, 3, 3), (2, 3, 1)),
    "vmapped solve": (jax.vmap(lambda x: jnp.linalg.solve(jnp.outer(x, x) + OFFSET, x)), (3, 3)),
    "conjugate gradients": (
        jax.vmap(lambda b: cg(lambda v: OFFSET @ v + v.sum(), b, tol=1e-13)[0]),
        (2, 3),
    ),
    "inverse": (lambda a: jnp.linalg.inv(a + OFFSET), (2, 3, 3)),
    "cholesky": (lambda a: jnp.linalg.cholesky(a + 9 * np.eye(2)), (3, 2, 2)),
    "cholesky solve": (
        lambda x, a: cho_solve((jnp.linalg.cholesky(definite(a)), True), x),
        (2, 3, 1),
        (2, 3, 3),
    ),
    "substitution": (lambda x, a: solve_triangular(a + OFFSET, x, trans=1), (3, 2), (3, 3)),
    "from the right": (
        lambda x, a: lax.linalg.triangular_solve(a + OFFSET, x, lower=True),
        (2, 3),
        (3, 3),
    ),
    "tridiagonal": (lambda x, a: lax.linalg.tridiagonal_solve(a, a + 5, a, x), (2, 3, 2), (2, 3)),
    "eigenvalues": (lambda a: jnp.linalg.eigvalsh(a), (2, 3, 3)),
    "fourier": (lambda x: abs(jnp.fft.rfft(x)), (2, 5)),
    "stencil": (lambda x: jax.scipy.signal.convolve2d(x, CROSS, "same"), (4, 5)),
    "grouped": (
        lambda x, k: convolved(x, k, feature_group_count=2, window_strides=(2,)),
        (2, 4, 6),
        (6, 2, 2),
    ),
    "by its kernel": (
        lambda k, x: convolved(x, k, rhs_dilation=(2,), batch_group_count=2),
        (4, 2, 3),
        (4, 2, 4),
    ),
    "pooled": (pooled, (2, 6)),
    "unpooled": (lambda x, y: jax.vjp(pooled, y)[1](x)[0], (2, 3), (2, 6)),
    "scan": (lambda x: lax.scan(lambda c, y: (y, c * y), 1.0, x)[1], (5,)),
    "scan backwards": (lambda x: lax.scan(lambda c, y: (c * y, c), 1.0, x, reverse=True), (4,)),
    "steps": (lambda x: lax.fori_loop(0, 2, lambda _, y: smoothed(y), x), (6,)),
    "indexed by a counter": (filled_in_turn, (6,)),
    "a counted while": (counted, (6,)),
    "an open while": (newton, (4,)),
    "any number of steps": (
        lambda x, n: lax.fori_loop(0, n, lambda _, y: smoothed(y), x),
        (4,),
        ints(4),
    ),
    "branches": (lambda x, i: lax.switch(i, [jnp.sin, jnp.flip, jnp.zeros_like], x), (4,), ints(2)),
    "a known branch": (
        lambda x: lax.map(lambda i: lax.cond(i > 0, jnp.sin, jnp.flip, x), jnp.arange(2)),
        (4,),
    ),
    "straight through": (lambda x: straight_through(x)[::-1], (4,)),
    "checkpoint": (jax.checkpoint(smoothed), (4,)),
    "integer results": (lambda x: (x * x, jnp.argmax(x)), (3,)),
    "constant": (lambda x: jnp.ones(2), (3,)),
}
HESSIANS = {
    "rosenbrock": (lambda x: jnp.sum((x[1:] - x[:-1] ** 2) ** 2), (6,)),
    "some are linear": (lambda x: jnp.sin(x)[0] * x[2] + x.sum(), (5,)),
    "a hub first": (lambda x: jnp.sum(jnp.sin(x[0] * x[1:])), (9,)),
    "a hub last": (lambda x: jnp.sum(jnp.sin(x[-1] * x[:-1])), (9,)),
    "a quadratic form": (lambda x: x @ SECOND_DIFFERENCE @ x, (6,)),
    "gathered": (lambda x: jnp.prod(x[np.array([[0, 3], [1, 4]])], 1).sum(), (6,)),
    "a loop": (lambda x: jnp.sum(filled_in_turn(x) ** 2), (6,)),
    "a while": (lambda x: jnp.sum(newton(x) ** 2), (4,)),
    "not symmetric": (
        lambda x: straight_through(x[0]) * x[1] + straight_through(x[3]) * x[2],
        (4,),
    ),
}


def assert_exact(make, dense, fn, shapes, is_exact=True):
    args = [x if isinstance(x, np.ndarray) else np.zeros(x) for x in shapes]
    program, rng = make(fn, *args), np.random.default_rng(0)
    run, seen = program.compile("numpy"), False
    for _ in range(40):
        point = redrawn(args, rng)
        expected = dense(*point)
        np.testing.assert_allclose(as_dense(program, run(*point)), expected, 1e-7, 1e-9)
        seen |= abs(expected) > 1e-12
    assert np.array_equal(as_dense(program), seen) or not is_exact


@pytest.mark.parametrize("name", CASES)
def test_jacobian(name, x64):
    fn, *shapes = CASES[name]
    assert_exact(unjax.sparse_jacobian, dense_jacobian(fn, np.zeros(shapes[0])), fn, shapes)


@pytest.mark.parametrize("name", HESSIANS)
def test_hessian(name, x64):
    fn, *shapes = HESSIANS[name]
    dense = jax.jit(jax.jacfwd(jax.jacfwd(fn)) if name == "a while" else jax.hessian(fn))
    is_exact = name != "not symmetric"
    assert_exact(unjax.sparse_hessian, lambda x: np.triu(dense(x)), fn, shapes, is_exact)


def test_a_reverse_rule_counts(x64):
    dense = dense_jacobian(shifted_gradient, np.zeros(5), jax.jacrev)
    assert_exact(unjax.sparse_jacobian, dense, shifted_gradient, [(5,)])


def test_a_reference_is_followed(x64):
    dense = dense_jacobian(lambda x: x.at[1:3].set(x[:2] * x[4:]), np.zeros(6))
    assert_exact(unjax.sparse_jacobian, dense, through_a_reference, [(6,)])


def test_a_choice_that_rounding_could_change_keeps_both_sides():
    def fn(x):
        return jnp.where(jnp.arange(4.0) * 0.1 * 3 < 0.3, x, x[::-1])

    pattern = as_dense(unjax.sparse_jacobian(fn, np.ones(4, "f")))
    assert np.array_equal(pattern[1], [False, True, True, False])


def test_a_zero_that_may_be_nan_decides_no_test():
    def fn(x):
        return jnp.where(0 * x == 0, x, x[::-1])

    assert as_dense(unjax.sparse_jacobian(fn, np.ones(2, "f"))).all()


@pytest.mark.parametrize("is_scan", [True, False])
def test_a_very_long_loop_is_not_followed_to_its_end_and_misses_nothing(is_scan, monkeypatch):
    def step(i, x):
        return jnp.where(i == 10**9 - 1, x[::-1], x)

    def fn(x):
        if is_scan:
            return lax.fori_loop(0, 10**9, step, x)
        return lax.while_loop(lambda s: s[0] < 10**9, lambda s: (s[0] + 1, step(*s)), (0, x))[1]

    monkeypatch.setattr(dependence, "_PATIENCE", 20)
    pattern = as_dense(unjax.sparse_jacobian(fn, np.ones(4, "f")))
    assert np.array_equal(pattern, np.eye(4) + np.eye(4)[::-1])
