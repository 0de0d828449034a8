"""Set UNJAX_RANDOM_PROGRAMS to try more programs than the default."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from tests.cases import normal
from tests.cases.random_programs import edge_values
from tests.harness.standalone import assert_sound
from tests.support import assert_same
from unjax.evaluate import evaluate_block
from unjax.passes.components import split_components
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.lowering import lower_for_loops
from unjax.passes.simplify import simplify
from unjax.program import loaded_of

COUNT = int(os.environ.get("UNJAX_RANDOM_PROGRAMS", "30"))


def rates(x):
    return jnp.stack([jnp.sin(x[at - 1]) * x[at - 2] - x[at] for at in range(12)])


def midpoint(x):
    return x + 0.1 * rates(x + 0.05 * rates(x))


def before_and_after(fn, *args):
    function = loaded_of(unjax.trace(fn, *args)).function()
    block = simplify(lower_for_loops(function.body, lambda eqn: eqn.op not in ("stack", "split")))
    return block, simplify(eliminate_dead_code(split_components(block)))


def count(block, op):
    return sum(eqn.op == op for eqn in block.walk())


def test_only_the_result_is_put_together():
    before, after = before_and_after(jax.vmap(midpoint), normal(30, 12))
    assert (count(before, "concatenate"), count(after, "concatenate")) == (2, 1)


def test_a_gradient_pads_nothing():
    before, after = before_and_after(jax.vmap(jax.grad(lambda x: midpoint(x) @ x)), normal(30, 12))
    assert count(before, "pad") > 12 and count(after, "pad") == 0


def test_a_stack_that_stays_whole_is_left_alone():
    before, after = before_and_after(lambda x: jnp.tanh(jax.vmap(rates)(x)), normal(30, 12))
    assert count(after, "tanh") == count(before, "tanh") == 1


def test_the_c_of_a_batched_step_and_of_its_derivatives_is_sound(x64):
    x = normal(30, 12, dtype=np.float64)
    assert_sound(lambda x: jax.vjp(jax.vmap(midpoint), x)[1](jax.vmap(midpoint)(x)), x)
    program = unjax.sparse_jacobian(jax.vmap(midpoint), x)
    assert_same(program.compile("c")(x), program.compile("jax")(x))


def test_the_batch_may_be_symbolic():
    def fn(x):
        return jax.vmap(jax.value_and_grad(lambda x: midpoint(x) @ x))(x)

    compiled = unjax.trace(fn, *jax.export.symbolic_args_specs((normal(2, 12),), "n, _")).compile(
        "c"
    )
    for count in (1, 30, 5000):
        assert_same(compiled(normal(count, 12)), jax.jit(fn)(normal(count, 12)))


def random_step(rng, x, axis):
    """Another array, and where the axis of components is in it."""
    length, other = x.shape[axis], rng.choice([at for at in range(x.ndim) if at != axis])

    def column(at):
        return jax.lax.index_in_dim(x, at % length, axis)

    def padded(at):
        return jnp.pad(
            column(rng.randrange(9)), [(at, 5 - at) if k == axis else (0, 0) for k in range(x.ndim)]
        )

    order = rng.sample(range(x.ndim), x.ndim)
    return rng.choice(
        [
            lambda: (jnp.concatenate([-column(rng.randrange(9)) for _ in range(7)], axis), axis),
            lambda: (padded(0) + padded(3) + padded(3) + padded(rng.randrange(6)), axis),
            lambda: (jnp.where(x > column(1), x, 2 * jnp.flip(x, other)), axis),
            lambda: (jax.lax.slice_in_dim(x, length // 3, None, rng.choice([1, 2]), axis), axis),
            lambda: (jax.lax.slice_in_dim(x, 0, max(x.shape[other] - 1, 1), 1, other), axis),
            lambda: (jnp.concatenate([x, -x], rng.choice([axis, other])), axis),
            lambda: (jnp.pad(x, 1, constant_values=-0.0), axis),
            lambda: (x.transpose(order), order.index(axis)),
            lambda: (jnp.broadcast_to(x, (2, *x.shape)), axis + 1),
        ]
    )()


@pytest.mark.parametrize("seed", range(COUNT))
def test_it_keeps_every_bit(seed):
    def fn(x):
        rng, axis, seen = random.Random(seed), 1, []
        for _ in range(8):
            x, axis = random_step(rng, x, axis)
            seen.append(x)
        table = np.array([rng.randrange(x.size) for _ in range(20)], np.int32)
        return seen[3], x.ravel().at[table].get(mode="clip", wrap_negative_indices=False)

    x = edge_values(random.Random(seed), (4, 6, 3), np.dtype("f"))
    before, after = (evaluate_block(block, [x]) for block in before_and_after(fn, x))
    assert_same(after, before, tolerance=0)
