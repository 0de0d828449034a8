"""How metadata and scopes read in the output."""

import ast
import contextlib

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.xla_metadata import set_xla_metadata

import unjax
from tests.cases.sharding import CASES, EXPLICIT
from tests.harness.hints import hints
from tests.programs import PROGRAMS
from tests.support import saved_function

X = np.ones((8, 4), np.float32)


def outline(fn):
    """The heads of the `with` statements in the output, nested as they are."""

    def heads(node):
        found = []
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.With):
                found.append((", ".join(map(ast.unparse, child.items)), *heads(child)))
            else:
                found += heads(child)
        return found

    return heads(ast.parse(unjax.trace(fn, X).source()))


def test_neighbours_share_a_block_and_blocks_nest():
    def fn(x):
        with set_xla_metadata(a=1):
            x = jnp.sin(x) * x
            with set_xla_metadata(b="two"), jax.named_scope("inner"):
                x = jax.lax.cond(x.sum() > 0, jnp.cos, jnp.tanh, x)
            x = jnp.exp(x)
        with set_xla_metadata(a=3):
            return x + 1

    assert outline(fn) == [
        ("set_xla_metadata(a=1)", ("jax.named_scope('inner'), set_xla_metadata(b='two')",)),
        ("set_xla_metadata(a=3)",),
    ]


def test_library_calls_are_recognised_under_metadata():
    def fn(x):
        with set_xla_metadata(a=1):
            return jnp.where(x > 0, jax.nn.relu(x), 2.0)

    assert "jnp.where(x > 0.0, jax.nn.relu(x), 2.0)" in unjax.trace(fn, X).source()


@pytest.mark.parametrize("explicit", [False, True])
def test_a_training_step_has_its_annotations_on_the_same_work(explicit):
    def work(counter):
        """Without the steps that only pass a value on."""
        idle = ("constant", "convert", "broadcast_in_dim")
        return {key: n for key, n in counter.items() if not key[0].endswith(idle)}

    step, args = PROGRAMS["flax_mlp_adam_step"]()
    fn = set_xla_metadata(stage="train")(lambda *args: step(*args))
    with jax.set_mesh(EXPLICIT) if explicit else contextlib.nullcontext():
        args = jax.device_put(args, jax.P()) if explicit else args
        output = saved_function(unjax.trace(fn, *args))
        got, expected = hints(output, *args), hints(jax.jit(fn), *args)
    assert work(got.attributes) == work(expected.attributes)
    assert got.shardings.keys() == expected.shardings.keys()


def test_numpy_output_has_no_blocks_for_the_compiler():
    program = unjax.trace(CASES["metadata_contexts"].fn, X)
    (main,) = [
        x for x in ast.parse(program.source("numpy")).body if getattr(x, "name", "") == program.name
    ]
    assert not any(isinstance(node, ast.With) for node in ast.walk(main))


def test_own_scopes_are_rebuilt_and_reach_the_compiler():
    fn = CASES["scopes"].fn
    assert outline(fn) == [
        ("jax.named_scope('outer')", ("jax.named_scope('inner')",)),
        ("jax.named_scope('decorated')",),
    ]
    text = jax.jit(saved_function(unjax.trace(fn, X))).lower(X).as_text(debug_info=True)
    assert all(path in text for path in ("outer/sin", "outer/inner/", "decorated/tanh"))


def test_scopes_with_computed_names_are_the_users_too():
    def fn(x):
        for name in ("first", "second"):
            with jax.named_scope(name.upper()):
                x = jnp.sin(x)
        return x

    assert outline(fn) == [("jax.named_scope('FIRST')",), ("jax.named_scope('SECOND')",)]


def test_a_librarys_scopes_become_comments():
    layer = nn.Dense(3, name="projection")
    params = {"params": {"kernel": X[:4, :3], "bias": X[0, :3]}}

    def fn(x):
        with jax.named_scope(f"block_{len(x)}"):
            return layer.apply(params, x)

    assert outline(fn) == [("jax.named_scope('block_8')",)]
    assert "# projection\n" in unjax.trace(fn, X).source()


def test_jaxs_own_scopes_are_left_out():
    fn = jax.grad(jax.checkpoint(lambda x: jnp.sin(jnp.einsum("ij,kj->ik", x, x)).sum()))
    assert outline(fn) == []
    assert "ij,kj" not in unjax.trace(fn, X).source().replace('einsum("ij,kj', "")


@pytest.mark.parametrize("text", ['"); raise SystemExit  # \n', "class", "ﬁ", "x y"])
def test_any_name_stays_text(text):
    def fn(x):
        with jax.named_scope(text), set_xla_metadata(**{text: text}):
            return set_xla_metadata(jnp.sin(x), **{text + "2": 1})

    def attributes(fn):
        eqns = jax.make_jaxpr(fn)(X).eqns
        eqns = eqns[0].params["jaxpr"].eqns if eqns[0].primitive.name == "jit" else eqns
        return [(x.ctx.xla_metadata, str(x.source_info.name_stack), x.params) for x in eqns]

    assert attributes(saved_function(unjax.trace(fn, X))) == attributes(fn)
