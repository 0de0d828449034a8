"""The output uses the user's names, and each for the value that the user meant."""

import ast
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.support import assert_matches, assert_same, import_file
from unjax.evaluate import evaluate_block
from unjax.ir import Block
from unjax.program import loaded_of

_rng = np.random.default_rng(0)
X, W1, W2 = (jnp.asarray(_rng.normal(size=(4, 4)), jnp.float32) for _ in range(3))


def named_values(fn, *args):
    """The last value of each name among the outermost equations."""
    body = loaded_of(unjax.trace(fn, *args)).function().body
    named = [var for eqn in body.eqns for var in eqn.outputs if var.name]
    leaves = [np.asarray(x) for x in jax.tree.leaves(args)]
    values = evaluate_block(Block(body.params, body.eqns, tuple(named)), leaves)
    return {var.name: value for var, value in zip(named, values)}


def assert_names(found, **expected):
    assert found.keys() == expected.keys()
    assert_same(found, expected)


def layer(x, w):
    return jnp.tanh(x @ w)


def network(w1, w2, x):
    pre = x @ w1
    hidden = jnp.tanh(pre)
    scores = layer(hidden, w2)
    return jnp.sum(scores**2)


def test_assignments_become_statements():
    source = assert_matches(network, W1, W2, X).source()
    assert "pre = x @ w1\n    hidden = jnp.tanh(pre)\n    scores = jnp.tanh(hidden @ w2)" in source


def test_forms_of_assignment():
    def fn(x):
        z = x + x * x
        left, right = jnp.split(x, 2)
        low, high = x.min(), x.max()
        p, q, r, s = x + 1, x + 2, x + 3, x + 4
        one, two = (x * n for n in (5, 6))
        first, second = left
        total = (x - 1).sum(0).sum()
        chained = either = x - 2 if x.ndim else x
        return z, right, low, high, p, q, r, s, one, two, first, second, total, chained, either

    names = ("z", "right", "low", "high", "p", "q", "r", "s", "one", "two", "first", "second")
    expected = dict(zip((*names, "total", "chained"), fn(X)))
    assert_names(named_values(fn, X), **expected, left=X[:2])


def test_what_is_not_the_assigned_value_gets_no_name():
    def swapped(x):
        return jnp.split(x, 2)[::-1]

    def with_checkpoint(x):
        return jax.checkpoint(jnp.sin)(x + 1)

    def fn(x):
        bottom, top = swapped(x)
        u, s, vt = lax.linalg.svd(x)
        size = len(jnp.cos(x))
        item = jnp.split(x + 5, 2)[1]
        y, pullback = jax.vjp(jax.jit(jnp.exp), x)
        wrapped = with_checkpoint(x)
        return bottom, top, u * s * vt * size, item, y, pullback(x), wrapped

    assert_names(named_values(fn, X), wrapped=jnp.sin(X + 1), x_grad=X * jnp.exp(X))


def test_gradients_are_named_after_their_values():
    def tail(hidden):
        return jnp.sum(layer(hidden, W2) ** 2)

    pre = X @ W1
    hidden = jnp.tanh(pre)
    w1_grad, w2_grad = jax.grad(network, (0, 1))(W1, W2, X)
    assert_names(
        named_values(jax.grad(network, (0, 1)), W1, W2, X),
        pre=pre,
        hidden=hidden,
        scores=layer(hidden, W2),
        scores_grad=2 * layer(hidden, W2),
        hidden_grad=jax.grad(tail)(hidden),
        pre_grad=jax.grad(lambda pre: tail(jnp.tanh(pre)))(pre),
        w1_grad=w1_grad,
        w2_grad=w2_grad,
    )


def test_gradients_in_a_python_loop_and_of_a_value_used_twice():
    def loss(layers, x):
        shared = jnp.sin(x)
        x = shared * 2
        for w in layers:
            x = layer(x, w)
        return jnp.sum(x / shared)

    found = named_values(jax.grad(loss, (0, 1)), [W1, W2], X)
    (first, second), x_grad = jax.grad(loss, (0, 1))([W1, W2], X)
    assert_same([found["layers_0_grad"], found["layers_1_grad"]], [first, second])
    assert_same(found["shared_grad"] * jnp.cos(X), x_grad)


@pytest.mark.parametrize("transform", [jax.jacfwd, jax.jacrev])
def test_a_tangent_or_a_batch_of_cotangents_is_not_taken_for_the_value(transform):
    def fn(v, w):
        product = w @ v
        squashed = jnp.tanh(product)
        return squashed * 2

    found = named_values(transform(fn), X[0], W1)
    assert "w_grad" not in found
    assert_same(found["product"], W1 @ X[0])
    assert_same(found["squashed"], jnp.tanh(W1 @ X[0]))


def test_a_transposed_loop_body_has_no_forward_names():
    def loss(w, x):
        def cell(h, _):
            gate = jnp.tanh(h @ w)
            return gate * h, None

        return lax.scan(cell, x, length=3)[0].sum()

    source = assert_matches(jax.grad(loss), W1, X).source()
    forward, _, backward = source.partition("# Backward pass")
    assert re.search(r"gate = jnp.tanh\(\w+ @ w\)", forward)
    assert "gate_grad = " in backward
    assert not re.search(r"gate\d* = (?!item\n)", backward)


def test_a_loop_has_the_names_of_its_body_and_its_carry():
    def fn(x):
        def advance(state, row):
            position, speed = state
            return (position + speed, speed - row), position

        (end, _), path = lax.scan(advance, (x[0], x[1]), x)
        return end, path

    source = assert_matches(fn, X).source()
    assert "def advance(carry, row):\n        position, speed = carry" in source
    assert "(end, _), path = lax.scan(advance, " in source


def test_the_result_of_a_jitted_function_is_named_at_the_call():
    def fn(x):
        encoded = jax.jit(layer)(x, x)
        spread = jnp.var(encoded)
        return spread + 1

    source = assert_matches(fn, X).source()
    assert "encoded = jnp.tanh(x @ x)\n    spread = jnp.var(encoded)" in source


def test_results_are_named_by_their_keys():
    def fn(params):
        return (lambda w: {"w": w, "size": w.sum()})(params["w"] * 2)

    assert 'new_w = params["w"] * 2.0' in assert_matches(fn, {"w": X}).source()


def test_constants_are_named_after_their_variables():
    weights, layers = np.linspace(0, 1, 4), {"dense": {"bias": X[0]}}

    def helper(x):
        return x * weights

    source = assert_matches(
        jax.grad(lambda x: jnp.sin(helper(x) + layers["dense"]["bias"]).sum()), X
    ).source()
    assert "\nWEIGHTS = " in source
    assert "\nDENSE_BIAS = " in source


def test_names_that_the_output_needs_are_not_taken():
    def fn(x):
        jax = x + 1
        checked = jnp.sin(jax)
        lax = checked * 2
        return jnp.cumsum(lax.astype(int)) // 2

    assert_matches(fn, X)


def test_names_need_no_source_file(tmp_path):
    text = "def fn(x):\n    doubled = x * 2\n    return doubled + 1\n"
    namespace = {}
    exec(compile(text, "<cell 1>", "exec"), namespace)
    path = tmp_path / "changed.py"
    path.write_text(text)
    module = import_file(path)
    path.write_text(text.replace("doubled", "tripled"))
    for fn in (namespace["fn"], module.fn):
        assert "doubled = x * 2.0" in unjax.trace(fn, X).source()


def test_a_library_suggests_names_but_adds_no_statements():
    text = "def fn(x):\n    once = x * 2\n    twice = once + 1\n    return twice * twice\n"
    namespace = {}
    exec(compile(text, "/site-packages/some_library.py", "exec"), namespace)
    source = unjax.trace(namespace["fn"], X).source()
    assert "twice = x * 2.0 + 1.0" in source
    assert "once" not in {getattr(node, "id", "") for node in ast.walk(ast.parse(source))}


def test_writing_one_target_does_not_rename_another():
    program = unjax.parse(str(jax.make_jaxpr(jax.grad(network))(W1, W2, X)))
    first = program.source("numpy")
    program.source("jax")
    assert program.source("numpy") == first


@pytest.mark.parametrize("target", ["jax", "numpy"])
def test_names_reach_inside_a_pmap(target):
    def step(w, rows):
        update = rows * w
        return w - lax.pmean(update, "i")

    source = assert_matches(jax.pmap(step, axis_name="i"), W1, X, target=target).source(target)
    assert "def per_shard(w_shard, rows_shard):" in source
    assert "update = " in source


def test_a_cached_function_of_jax_does_not_keep_the_names_of_its_first_caller():
    @jax.custom_vjp
    def clipped(x):
        return x

    clipped.defvjp(lambda x: (x, None), lambda _, g: (jnp.where(g > 1, 1 - g, g),))

    def first(x):
        def inner(x):
            stale = clipped(x)
            return stale.sum()

        return jax.grad(inner)(x)

    x = jnp.ones((3, 11, 2))  # A shape of its own, so that this is the first trace.
    jax.make_jaxpr(first)(x)
    assert "stale" not in unjax.trace(lambda x: jnp.where(x > 0, -x, x) + 1, x).source()


@pytest.mark.parametrize("target", ["jax", "numpy"])
def test_what_a_loop_saves_for_its_gradient_is_named_in_both_passes(target):
    def swing(pushes):
        def step(state, push):
            angle = state + jnp.sin(state) * push
            return angle, angle

        return lax.scan(step, jnp.float32(1), pushes)[1].sum()

    source = assert_matches(jax.grad(swing), X[0], target=target).source(target)
    assert "all_cosine" in source and "cosine, pushes_i" in source
