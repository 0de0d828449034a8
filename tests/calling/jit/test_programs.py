"""Whole programs under `unjax.jit`, and under each of JAX's transformations."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P

import unjax
from tests.calling.jit.lowered import calls_of_c, operations
from tests.programs import PROGRAMS
from tests.support import assert_same, is_inexact, lowers

# What the transformations below leave to XLA, outside the decorated function.
AROUND = {
    *("constant", "custom_call", "broadcast_in_dim", "convert", "reshape", "transpose"),
    *("optimization_barrier", "concatenate"),
}
LOOPING = {"while", "add", "compare", "dynamic_slice", "dynamic_update_slice", "and"}


def of_floats(fn, args):
    """The function of the float leaves alone, with the others closed over, and those floats."""
    leaves, tree = jax.tree.flatten(args)
    chosen = [at for at, x in enumerate(leaves) if is_inexact(x.dtype)]

    def restricted(floats):
        given = dict(zip(chosen, floats))
        results = fn(*tree.unflatten(given.get(at, x) for at, x in enumerate(leaves)))
        return [x for x in jax.tree.leaves(results) if is_inexact(jnp.result_type(x))]

    return restricted, [leaves[at] for at in chosen]


def stacked(args, count=2):
    return jax.tree.map(lambda x: jnp.stack([x] * count), args)


def with_jvp(fn, *args):
    restricted, floats = of_floats(fn, args)
    return jax.jvp(restricted, (floats,), (floats,))


def with_vjp(fn, *args):
    restricted, floats = of_floats(fn, args)
    results, pull_back = jax.vjp(restricted, floats)
    return results, pull_back([jnp.ones_like(x) for x in results])


def with_while(fn, *args):
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(fn, *args))
    return lax.while_loop(lambda x: x[0] < 2, lambda x: (x[0] + 1, fn(*args)), (0, blank))


def with_shard_map(fn, *args):
    def shard(blocks):
        return stacked(fn(*jax.tree.map(lambda x: x.reshape(x.shape[1:]), blocks)), 1)

    mesh = Mesh(np.array(jax.devices()[:2]), ("i",))
    specs = {"in_specs": P("i"), "out_specs": P("i"), "check_vma": False}
    return jax.shard_map(shard, mesh=mesh, **specs)(stacked(args))


TRANSFORMATIONS = {
    "jit": lambda fn, *args: fn(*args),
    "jvp": with_jvp,
    "grad": with_vjp,
    "second_order": lambda fn, *args: with_jvp(functools.partial(with_vjp, fn), *args),
    "vmap": lambda fn, *args: jax.vmap(fn)(*stacked(args)),
    "scan": lambda fn, *args: lax.map(lambda x: fn(*x), stacked(args)),
    "while_loop": with_while,
    "checkpoint": lambda fn, *args: with_vjp(jax.checkpoint(fn), *args),
    "shard_map": with_shard_map,
}


@functools.cache
def decorated(name):
    fn, args = PROGRAMS[name]()
    return fn, unjax.jit(fn), args


@pytest.mark.parametrize("how", TRANSFORMATIONS)
@pytest.mark.parametrize("name", [x for x in PROGRAMS if x != "sharded_collectives"])
def test_matches_jax(name, how):
    fn, fast, args = decorated(name)
    transformed = TRANSFORMATIONS[how]
    reference = jax.jit(functools.partial(transformed, jax.jit(fn)))
    if not lowers(reference, *args):
        pytest.skip("JAX does not allow it")
    expected = reference(*args)
    if not jax.tree.leaves(expected):
        pytest.skip("it has no floats to differentiate")
    lowered = jax.jit(functools.partial(transformed, fast)).lower(*args)
    assert calls_of_c(lowered)
    assert operations(lowered) <= AROUND | (LOOPING if how in ("scan", "while_loop") else set())
    # Adam divides a gradient by its own size, which magnifies the rounding of one that is near 0.
    tolerance = 1e-3 if name in ("flax_mlp_adam_step", "diffrax_adaptive_solve") else None
    tolerance = tolerance or (2e-4 if how == "second_order" else None)
    assert_same(lowered.compile()(*args), expected, tolerance)
