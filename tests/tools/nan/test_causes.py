"""Each planted cause is named, whatever innocent `where`s stand around it."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax import lax

import unjax
from tests.calling.ways import import_nnx
from tests.tools.nan.test_find_nan import find, line_of


def f32(*values):
    return np.array(values, np.float32)


MASK = np.array([[1, 1, 0], [0, 0, 0]], bool)
ONES, ZEROS = np.ones((2, 3), np.float32), np.zeros(3, np.float32)
EYE = np.eye(3, dtype=np.float32)


def layer_norm(x):
    return nn.LayerNorm(use_bias=False, use_scale=False).apply({}, x) ** 2


def weighted(x):
    weights = jnp.exp(x) * MASK
    return weights / weights.sum(-1, keepdims=True)


def masked_logsumexp(x):
    scores = x + np.where(MASK, 0, -np.inf)
    return scores - jax.nn.logsumexp(scores, -1, keepdims=True)


# The function, its argument, and words of the cause.
IN_THE_VALUE = {
    "masked row": (lambda x: jax.nn.softmax(x + np.where(MASK, 0, -np.inf)), ONES, "fully masked"),
    "masked logsumexp": (masked_logsumexp, ONES, "fully masked"),
    "masked weights": (weighted, ONES, "divided by its sum"),
    "exp": (lambda x: jnp.exp(x) / jnp.exp(x).sum(), f32(1, 100), "overflow in exp"),
    "layer norm": (layer_norm, f32(1, 2, 3, 4) * 1e21, "overflow in square inside `LayerNorm`"),
    "product": (lambda x: jnp.sin(x @ x), f32(1e20, 1), "overflow in dot_general"),
    "half": (lambda x: x.astype(jnp.float16) * 0, f32(1, 7e4), "float16 ends at"),
    "unit vector": (lambda x: x / jnp.linalg.norm(x), ZEROS, "norm of zero"),
    "entropy": (lambda x: x * jnp.log(x), ZEROS, "logarithm of zero"),
    "subnormal": (lambda x: x / x, f32(1e-40), "division by zero"),
    "underflow": (lambda x: (x * x) / (x * x * 3), f32(1e-20), "division by zero"),
    "root": (lambda x: jnp.sqrt(x), f32(1, -1), "root of a negative"),
    "logarithm": (lambda x: jnp.log(x), f32(1, -1), "logarithm of a negative"),
    "power": (lambda x: x**1.5, f32(1, -1), "fractional power"),
    "arccos": (lambda x: jnp.arccos(x.astype(jnp.bfloat16)), f32(2), "outside [-1, 1]"),
    "remainder": (lambda x: 1 % x, f32(0), "remainder"),
    "cholesky": (lambda x: jnp.linalg.cholesky(x), -EYE, "not positive definite"),
    "solve": (lambda x: jnp.linalg.solve(x, x[0]), EYE * 0 + 1, "singular matrix"),
    "index": (lambda x: jnp.take(x, jnp.array([7])), ZEROS, "out of range"),
    "constant": (lambda x: x + jnp.nan, ZEROS, "a NaN that is a constant"),
    "infinite constant": (lambda x: x * jnp.inf, ZEROS, "an infinity that is a constant"),
    "argument": (lambda x: x * 2, f32(1, np.nan), "already in x"),
    "infinite argument": (lambda x: x - x[::-1], f32(np.inf), "infinity that was already in x"),
}
IN_THE_GRADIENT = {
    "norm": (lambda x: jnp.linalg.norm(x), ZEROS, "norm of zero"),
    "deviation": (lambda x: jnp.std(x), ZEROS + 1, "inside `std`"),
    "clipped root": (lambda x: jnp.sqrt(jnp.maximum(x, 0)), f32(1, -1), "square root of zero"),
    "eigenvectors": (lambda x: jnp.linalg.eigh(x)[1][0], EYE, "repeated eigenvalues"),
    "singular vectors": (lambda x: jnp.linalg.svd(x)[0][0], EYE, "repeated singular values"),
    "eigenvalues": (lambda x: jnp.sqrt(jnp.linalg.eigvalsh(x)), EYE * 0, "square root of zero"),
    "arctan2": (lambda x: jnp.arctan2(x, x), ZEROS, "zero inside `arctan2`"),
    "edge of arccos": (lambda x: jnp.arccos(x * x) * 0, f32(1), "inside `arccos`"),
    "masked logarithm": (lambda x: jnp.log(x) * f32(1, 0), f32(1, 0), "logarithm of zero"),
    "small power": (lambda x: (x * x) ** 0.25, ZEROS, "zero to a negative power"),
    "cosine": (lambda x: optax.cosine_similarity(x, x + 1), ZEROS, "inside `cosine_similarity`"),
    "softplus": (lambda x: jnp.log(1 + jnp.exp(x)), f32(1, 100), "overflow in exp"),
    **{f"{name}, backward": IN_THE_VALUE[name] for name in ("masked row", "layer norm", "root")},
}


def passing(x):
    return jnp.where(x > 1e30, 0, x)


def guarding(x):
    """It leaves out an element of its own, and a branch that is singular but harmless."""
    flat = jnp.append(x, x.dtype.type(-7))
    flat = jnp.where(flat == -7, 0, flat)
    flat = jnp.where(flat == 9, jnp.log(lax.stop_gradient(-1 - jnp.abs(flat))), flat)
    return flat[:-1].reshape(x.shape)


def swallowing(x):
    """The NaN itself fails the test, so the value is finite. The gradient is not."""
    return jnp.where(x > -1e30, x, 0)


def assert_named(found, words):
    assert words in found.cause
    assert "where" not in found.cause + found.remedy


@pytest.mark.parametrize("around", [lambda x: x, guarding], ids=["alone", "among wheres"])
@pytest.mark.parametrize("name", [*IN_THE_VALUE, *IN_THE_GRADIENT])
def test_names_the_planted_cause(name, around):
    fault, x, words = (IN_THE_VALUE | IN_THE_GRADIENT)[name]

    def planted(x):
        return around(fault(around(x))).sum()

    assert_named(find(jax.grad(planted) if name in IN_THE_GRADIENT else planted, x), words)


@pytest.mark.parametrize("after", [passing, swallowing, lambda y: jnp.where(MASK[0], y, 0) + y])
def test_a_where_is_innocent_if_the_nan_needs_none_or_was_not_meant_to_be_left_out(after):
    found = find(jax.grad(lambda x: after(jnp.sqrt(x)).sum()), f32(1, 4, -1))
    assert_named(found, "root of a negative")


def test_an_overflow_into_a_layer_norm_of_nnx():
    nnx = import_nnx()
    norm = nnx.LayerNorm(4, rngs=nnx.Rngs(0))
    found = find(jax.grad(lambda x: jnp.sum(norm(x) ** 2)), f32(1, 2, 3, 4) * 1e21)
    assert_named(found, "overflow in square")
    assert found.layer == "LayerNorm"


def rows(x):
    return jax.nn.relu(f32([1, 2], [np.nan, 1]) @ jnp.outer(x, x)).sum(-1)


def in_a_loop(x):
    return lax.scan(lambda y, _: (y * 2, None), jnp.sqrt(x), length=2)[0]


BRANCHES = {
    "negative root": (jnp.sqrt, -1, "root of a negative"),
    "root of zero": (jnp.sqrt, 0, "square root of zero"),
    "logarithm": (lambda x: jnp.log(x), 0, "logarithm of zero"),
    "quotient": (lambda x: jnp.sin(x) / x, 0, "division by zero"),
    "overflow": (lambda x: jnp.exp(-x), -100, "overflow in exp"),
    "padded row": (rows, -1, "a NaN that"),
    "loop": (in_a_loop, -1, "root of a negative"),
    "joined": (lambda x: jnp.concatenate([jnp.sqrt(x[1:]), x[:1]])[::-1], -1, "root of a negative"),
    "checkpoint": (jax.checkpoint(jnp.sqrt), -1, "root of a negative"),
}


@pytest.mark.parametrize(("branch", "x", "words"), BRANCHES.values(), ids=BRANCHES)
def test_blames_the_one_where_that_is_guilty(branch, x, words):
    def loss(x):
        y = branch(guarding(x))
        return guarding(jnp.where(x > 0, y, 0.0)).sum()  # guard

    found = find(jax.grad(loss), f32(1, x))
    assert found.cause.startswith("a `where` around") and words in found.cause
    assert f":{line_of(loss, '# guard')} " in found.cause


@pytest.mark.parametrize(
    ("fn", "x", "absent"),
    [
        (lambda x: jnp.arctan2(x, x), ZEROS, ["divisor"]),
        (lambda x: jnp.linalg.eigh(x)[1][0], EYE, ["divisor"]),
        (lambda x: jnp.arccos(x) * 0, f32(1), ["root", "sqrt"]),
        (lambda x: 2.0 ** jnp.sin(x) * (x - 2) ** x, f32(1), ["log", "maximum"]),
        (lambda x: jnp.linalg.qr(x)[0], EYE * 0, ["lstsq", "diagonal"]),
    ],
)
def test_a_remedy_speaks_only_of_what_the_line_has(fn, x, absent):
    remedy = find(jax.grad(lambda x: fn(x).sum()), x).remedy
    assert remedy and not any(word in remedy for word in absent)


def test_states_the_facts_alone_if_it_can_show_no_cause():
    found = find(lambda x: lax.igamma(x, x), f32(-1))
    assert (found.primitive, found.cause, found.remedy) == ("igamma", "", "")
    assert "igamma(-1.0, -1.0) = nan" in str(found) and "cause:" not in str(found)


def test_a_nan_that_a_function_fills_in_points_to_an_earlier_one():
    found = find(lambda x: jnp.median(jnp.log(x)), f32(1, -1, 2))
    assert found.primitive == "log" or "An earlier NaN, from log" in str(found)


def test_eigenvalues_that_are_zero_as_well_as_repeated():
    def fn(x):
        return (x / jnp.linalg.eigvalsh(x))[0, 1]

    assert find(fn, EYE * 0).cause == "a division by zero"


def test_minus_infinities_that_are_no_softmax():
    assert "softmax" not in find(lambda x: x - x.max(), f32(-np.inf)).cause


@pytest.mark.parametrize(
    "name", ["masked row", "masked weights", "layer norm", "entropy", "eigenvectors", "softplus"]
)
def test_minimize_keeps_the_cause(name):
    fault, x, _ = (IN_THE_VALUE | IN_THE_GRADIENT)[name]
    assert_lesson_kept(lambda x: passing(fault(x)).sum(), x, name in IN_THE_GRADIENT)


def test_minimize_keeps_a_guilty_where():
    assert_lesson_kept(lambda x: jnp.where(x > 0, jnp.sqrt(x), 0).sum() * 2, f32(1, -1), True)


def test_minimize_computes_a_masked_softmax():
    def attend(scores, mask):
        return jax.nn.softmax(jnp.where(mask, scores, -jnp.inf))

    source = unjax.minimize(unjax.trace(attend, ONES, MASK), ONES, MASK).source()
    assert "jnp.nan" not in source and "jnp.where(mask, scores, -jnp.inf)" in source


def assert_lesson_kept(loss, x, of_gradient):
    program = unjax.trace(jax.grad(loss) if of_gradient else loss, x)
    small = unjax.minimize(program, x)
    assert small.args and all(np.isfinite(arg).all() for arg in small.args)
    assert small.equations < small.original_equations and "jnp.nan" not in small.source()
    assert unjax.find_nan(small.program, *small.args).cause == unjax.find_nan(program, x).cause
