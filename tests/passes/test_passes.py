"""The type checker, and what the passes do and refrain from."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import unjax
from tests.cases import ints, normal
from unjax.errors import IllTypedError
from unjax.ir import Block, Eqn, Type, Var, dtypes
from unjax.ops.builder import Builder
from unjax.ops.checker import check_block
from unjax.passes import simplify
from unjax.read.live import trace_function


def operations(fn, *args):
    block = simplify(trace_function(fn, args).body)
    check_block(block)
    return sorted(eqn.op for eqn in block.walk())


def test_calls_are_inlined_and_repeats_and_dead_code_go():
    def fn(x):
        jnp.cos(x)
        return jax.jit(jnp.sin)(x) + jnp.sin(x) * (jnp.float32(3) - 2)

    assert operations(fn, normal(3)) == ["add", "sin"]


def test_an_unused_carry_goes():
    def fn(x):
        return lax.fori_loop(0, 3, lambda i, c: (jnp.sin(c[0]), jnp.exp(c[1])), (x, x))[0]

    assert operations(fn, normal(3)) == ["scan", "sin"]


def test_the_wrap_of_an_index_goes_only_where_it_cannot_be_negative():
    assert "select_n" not in operations(lambda x: x[jnp.arange(3)], normal(3))
    assert "select_n" not in operations(
        lambda x: lax.fori_loop(1, 3, lambda i, s: s + x[i - 1], 0.0), normal(3)
    )
    assert "select_n" in operations(
        lambda x: lax.fori_loop(0, 3, lambda i, s: s + x[i - 1], 0.0), normal(3)
    )
    assert "lt" in operations(lambda: jnp.arange(3) + np.int32(2**31 - 2) < 0)


def test_inexact_identities_and_large_constants_are_left_alone():
    assert operations(lambda x: (x + 0.0) * 0.0, normal(3)) == ["add", "mul"]
    assert operations(lambda: jnp.arange(3) * 2) == ["iota", "mul"]
    assert operations(lambda: -jnp.asarray(normal(100))) == ["neg"]


def test_the_builder_and_the_checker_refuse_ill_typed_code():
    x, n = Var(Type(dtypes.F32, (3,))), Var(Type(dtypes.I32, (3,)))
    with pytest.raises(IllTypedError, match="element types differ"):
        Builder().emit("add", x, n)
    with pytest.raises(IllTypedError, match="inside the array"):
        Builder().emit("slice", x, start_indices=[0], limit_indices=[4], strides=[1])
    with pytest.raises(IllTypedError, match="before it is defined"):
        check_block(Block((), (), (x,)))
    with pytest.raises(IllTypedError, match="results of neg"):
        check_block(Block((x,), (Eqn("neg", (x,), (n,), {}),), (n,)))


@pytest.mark.parametrize(
    ("fn", "spelling"),
    [
        (lambda x, i: x[:, None] - x, "x[:, None, :] - x[None, :, :]"),
        (lambda x, i: x[i], "x[i]"),
        (lambda x, i: x[i[0], 1], "x[i[0], 1]"),
        (lambda x, i: lax.fori_loop(0, 6, lambda j, s: s + x[j], x[0]), " + x["),
        (lambda x, i: x[1:-1, 0], "x[1:-1, 0]"),
        (lambda x, i: x.at[i].add(1.0), "x.at[i].add(1.0)"),
        (lambda x, i: jnp.where(x > 0, x, 0), "jnp.where(x > 0.0, x, 0.0)"),
        (lambda x, i: x.mean(1, keepdims=True), "jnp.mean(x, axis=-1, keepdims=True)"),
        (
            lambda x, i: jax.grad(lambda w: (x @ w).sum())(x.T),
            "x.T @ jnp.ones((6, 6), jnp.float32)",
        ),
        (lambda x, i: jnp.einsum("ij,ij->i", x, x), 'jnp.einsum("ij,ij->i", x, x)'),
        (lambda x, i: jnp.eye(3) + jnp.zeros((3, 3)) * x[0], "jnp.eye(3, dtype=jnp.float32)"),
    ],
)
def test_idioms(fn, spelling):
    assert spelling in unjax.trace(fn, normal(6, 3), ints(0, -1)).source()


def test_a_long_chain_and_deep_nesting_give_valid_python():
    def chain(x):
        for _ in range(1500):
            x = -jnp.sin(x) + 1
        return x

    def nested(x, depth=40):
        return lax.cond(x > 0, lambda: nested(x - 1, depth - 1), lambda: x) if depth else x

    for fn in (chain, nested):
        for target in ("jax", "numpy"):
            source = unjax.trace(fn, 1.0).source(target)
            assert max(map(len, source.splitlines())) <= 100
            compile(source, "generated", "exec")


def test_text_from_a_newer_release_runs_on_the_installed_jax():
    program = unjax.parse(
        "{ lambda ; a:f32[]. let b:f32[] = one_minus_square a; c:f32[] = log2 b in (b, c) }"
    )
    np.testing.assert_allclose(program.compile()(0.5), [0.75, np.log2(0.75)], rtol=1e-6)
