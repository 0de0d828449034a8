"""Each idiom gives the text that a person would write, and the same values and gradients."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_matches, assert_same, saved_function

X = jnp.asarray(np.random.default_rng(0).normal(size=(6, 8)), jnp.float32)
ROWS = jnp.array([4, -1, 9])


def counted(step, lower, upper, x):
    return lax.fori_loop(lower, upper, step, x)


def own_counter(x, i):
    """Looks like a `fori_loop`, but the bound moves."""
    return lax.while_loop(
        lambda s: s[0] < s[1], lambda s: (s[0] + 1, s[1] - 1, s[2] * 2), (0, i[0], x)
    )[2]


def wanted_counter(x, i):
    (count, x), _ = lax.scan(lambda s, _: ((s[0] + 1, s[1] * s[0]), None), (1, x), length=3)
    return x + count


# The function, and a part of its JAX output.
CASES = [
    (lambda x, i: jax.jacrev(lambda y: jnp.sum(y**3))(x), "3.0 * x**2"),
    (lambda x, i: jnp.einsum("i,j->ij", x[0], x[:, 0]), "][:, None] * x[:, 0]"),
    (lambda x, i: jnp.einsum("i,ij->ij", x[:, 0], x), "[:, None] * x"),
    (lambda x, i: jnp.sin(jax.grad(jnp.dot)(x[0], x[1])), "jnp.sin(x[1])"),
    (lambda x, i: x * 1e9 + 1e-5, "x * 1e9 + 1e-5"),
    (lambda x, i: x[i, ::2], "x[i, ::2]"),
    (lambda x, i: x[1::3, i], "x[1::3, i]"),
    (lambda x, i: x[i, ::-1], "x[i][:, ::-1]"),
    (lambda x, i: x.at[i, 1:6:2].get(mode="fill", fill_value=2.0), "x.at[i, 1:-2:2].get("),
    (lambda x, i: x.at[::2].set(0.0), "x.at[::2].set(0.0)"),
    (lambda x, i: x.at[1::2, ::3].add(x[:3, :3]), "x.at[1::2, ::3].add("),
    (lambda x, i: x.at[i, ::2].add(x[:3, :4]), "x.at[i, ::2].add("),
    (lambda x, i: x.at[::2, 1].multiply(x[:3, 0]), "x.at[::2, 1].multiply("),
    # None of these indices is a slice: a diagonal, one out of range, and one that runs backwards.
    (lambda x, i: x[2 * jnp.arange(3), i], "arange"),
    (lambda x, i: x[3 * jnp.arange(3)], "arange"),
    (lambda x, i: x[4 - jnp.arange(3)], "arange"),
    (lambda x, i: x[::2, i[2]] + x.at[::2, i[2]].add(1.0)[::2, 7], "x["),
    (lambda x, i: x + jnp.cos(x[0]).reshape(1, 8), "x + jnp.cos(x[0])\n"),
    (lambda x, i: lax.dot_general(x.T, x.T, (((0,), (0,)), ((), ()))), "return x @ x.T\n"),
    (lambda x, i: x[0] + -0.5 * x[1], "x[0] - 0.5 * x[1]"),
    (lambda x, i: x[0] - -x[1] * x[2], "x[0] + x[1] * x[2]"),
    (lambda x, i: x * (i + -1)[0], "i - 1"),
    (lambda x, i: x * (i + -(2**31))[0], "i + -2147483648"),
    (lambda x, i: jax.grad(lambda b: jnp.sin(x + b).sum())(x[0]), "), axis=0)"),
    (
        lambda x, i: x - lax.stop_gradient(x.max(1, keepdims=True, initial=-jnp.inf)),
        "lax.stop_gradient(jnp.max(x, axis=-1, keepdims=True))",
    ),
    (lambda x, i: x.max(1, initial=-jnp.inf), "jnp.maximum(-jnp.inf"),
    (lambda x, i: counted(lambda j, y: y * 0.5 + j, 2, 5, x), "lax.fori_loop(2, 5"),
    (lambda x, i: counted(lambda _, y: jnp.sin(y), 0, 3, x), "lax.fori_loop(0, 3"),
    (lambda x, i: counted(lambda j, y: (y[1], y[0] * j), 1, 4, (x, x))[0], "lax.fori_loop("),
    (lambda x, i: counted(lambda j, y: y + j, 1, i[0], x), "lax.fori_loop(jnp.int32(1), i[0]"),
    (own_counter, "lax.while_loop("),
    (wanted_counter, "lax.fori_loop(0, 3"),
    (lambda x, i: lax.map(jnp.cumsum, x), "lax.map("),
    (lambda x, i: lax.switch(i[2], [jnp.sin, jnp.cos, jnp.tanh], x), "lax.switch(i[2], "),
    (
        lambda x, i: jax.vmap(lambda n: lax.cond(n > 0, lambda: n * 2, lambda: n - 1))(i) * x[0, 0],
        "jnp.where(i > 0, i * 2, i - 1)",
    ),
]


def derivative(fn):
    """Forward mode, which a `while` has too, and reverse mode where there is none."""

    def both(x):
        scalar = lambda x: jnp.sum(jnp.sin(fn(x, ROWS)))  # noqa: E731
        if "while[" in str(jax.make_jaxpr(lambda i: fn(X, i))(ROWS)):
            return jax.jvp(scalar, (x,), (x,))
        return jax.grad(scalar)(x)

    return jax.jit(both)(X)


@pytest.mark.parametrize(("fn", "text"), CASES, ids=[text for _, text in CASES])
def test_idiom(fn, text):
    program = unjax.trace(fn, X, ROWS)
    assert text in program.source()
    generated, expected = saved_function(program), jax.jit(fn)(X, ROWS)
    assert_same(generated(X, ROWS), expected)
    assert_same(program.compile("numpy")(np.asarray(X), np.asarray(ROWS)), expected)
    assert_same(derivative(generated), derivative(fn))


@pytest.mark.parametrize("target", ["jax", "numpy"])
def test_moved_signs_keep_zeros_and_infinities(target):
    def fn(x, y):
        return x - 0.0, x + -2.0 * y, x - y * -2.0, x * -1.0, x + -y * y

    edges = np.array([0.0, -0.0, 1.5, np.inf, -np.inf, np.nan], np.float32)
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    got = saved_function(unjax.trace(fn, x, y), target)(x, y)
    with np.errstate(invalid="ignore"):
        assert_same(got, fn(x, y), tolerance=0)


def test_a_counted_loop_keeps_its_counter_narrow_in_64_bit_mode():
    def fn(x):
        return lax.fori_loop(0, 3, lambda j, n: n + j * 2**30, x)

    generated = saved_function(assert_matches(fn, jnp.int32(1)))
    with jax.enable_x64(True):
        got = generated(jnp.int32(1))
    assert_same(got, fn(jnp.int32(1)))


def test_an_identity_matrix_in_64_bit_mode(x64):
    assert "jnp.eye(3)" in assert_matches(lambda x: x + jnp.eye(3), jnp.ones((3, 3))).source()
