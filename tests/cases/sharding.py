"""Programs with named axes, shardings and compiler hints. Each takes one f32[8, 4] array."""

from contextlib import nullcontext
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import compute_on as offload
from jax.experimental import xla_metadata
from jax.experimental.xla_metadata import set_xla_metadata
from jax.sharding import AxisType, Mesh, NamedSharding, auto_axes, explicit_axes, reshard
from jax.sharding import PartitionSpec as P

DEVICES = np.array(jax.devices()[:4])
LINE = Mesh(DEVICES, ("i",))
SHUFFLED = Mesh(DEVICES[[2, 0, 3, 1]], ("i",))
GRID = Mesh(DEVICES.reshape(2, 2), ("x", "y"))
EXPLICIT = Mesh(DEVICES.reshape(2, 2), ("x", "y"), axis_types=(AxisType.Explicit,) * 2)
PAIRS = [[0, 2], [3, 1]]
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]
ALL = ("grad", "second", "jvp", "vmap")


class Case(NamedTuple):
    fn: Any
    transforms: tuple[str, ...] = ALL  # JAX must allow these. Any other that it allows is compared.
    ambient: Any = None  # The mesh that is set around it, which the argument is spread over.

    def context(self):
        return nullcontext() if self.ambient is None else jax.set_mesh(self.ambient)

    def argument(self):
        x = np.random.default_rng(0).standard_normal((8, 4), np.float32)
        if self.ambient is None:
            return x
        return jax.device_put(x, NamedSharding(self.ambient, P("x", "y")))


def on_line(body, out=None, mesh=LINE, **options):
    out = P("i") if out is None else out
    return jax.shard_map(body, mesh=mesh, in_specs=P("i"), out_specs=out, **options)


def on_grid(body, out=None, **options):
    out = P("x", "y") if out is None else out
    return jax.shard_map(body, mesh=GRID, in_specs=P("x", "y"), out_specs=out, **options)


def over_slices(mapper, body):
    return lambda x: mapper(body, axis_name="i")(x.reshape(4, 4, 2))


def every_linear_collective(x):
    return (
        lax.psum(x, "i") * lax.pmean(x * x, "i") + lax.axis_index("i"),
        lax.ppermute(x, "i", RING) * lax.pshuffle(x, "i", [2, 0, 3, 1]),
        lax.all_gather(x, "i", axis=1) * x[:, None],
        lax.all_gather(x, "i", tiled=True) ** 2,
        lax.all_to_all(x, "i", 0, 1, tiled=True) ** 2,
        lax.pswapaxes(x, "i", 0) * x,
        lax.psum_scatter(x * x, "i"),
        lax.psum_scatter(x * x, "i", tiled=True),
    )


def extremes(x):
    return x * lax.pmax(lax.stop_gradient(x), "i") - lax.pmin(lax.stop_gradient(x), "i")


def grouped(x):
    groups = {"axis_index_groups": PAIRS}
    frozen = lax.stop_gradient(x)
    return (
        lax.psum(x, "i", **groups) * lax.pmean(x, "i", **groups),
        lax.pmax(frozen, "i", **groups) * lax.pmin(frozen, "i", **groups),
        lax.all_gather(x, "i", **groups) ** 2,
        lax.all_gather(x, "i", axis=1, tiled=True, **groups) ** 2,
        lax.all_to_all(x, "i", 1, 0, tiled=True, **groups) ** 2,
        lax.pswapaxes(x, "i", 0, **groups) ** 2,
        lax.psum_scatter(x * x, "i", scatter_dimension=1, tiled=True, **groups),
    )


def several_axes(x):
    return (
        lax.psum(x, ("x", "y")) * lax.pmean(x, "y") + lax.axis_index(("y", "x")),
        lax.all_gather(x, ("y", "x"), tiled=True) ** 2,
        lax.all_to_all(x, ("y", "x"), 0, 1, tiled=True) ** 2,
        lax.psum_scatter(x * x, ("y", "x"), tiled=True),
        lax.ppermute(x, ("x", "y"), RING) * lax.ppermute(x, "y", [(0, 1)]),
    )


def ring_in_scan(x):
    def step(carry, _):
        total, block, count = carry
        return (total + block * x, lax.ppermute(block, "i", RING), count + x.sum()), None

    total, count = lax.pcast((jnp.zeros((2, 4)), 0.0), "i", to="varying")
    (total, _, count), _ = lax.scan(step, (total, x, count), length=4)
    return total * count


def casts_in_control_flow(x):
    zeros = lax.pcast(jnp.zeros((2, 4)), "i", to="varying")
    picked = lax.cond(lax.axis_index("i") % 2 == 0, lambda: jnp.sin(x), lambda: zeros)
    # A pass may see that this is always true, and must not take the result for invariant.
    flag = lax.axis_index("i").astype(jnp.uint32) >= 0
    start = jnp.where(flag, 1.0, 2.0)
    return lax.fori_loop(0, 3, lambda _, total: total + picked.sum(), start) * picked


def collective_in_while(x):
    def unconverged(v):
        return lax.pmax(jnp.abs(v).max(), "i") > 0.1

    return lax.while_loop(unconverged, lambda v: lax.ppermute(v, "i", RING) / 2, x)


def replicated_operand(x):
    def block(rows, weights):
        return lax.psum(jnp.tanh(rows @ weights) * weights[0] * 2.0, "i")

    return jax.shard_map(block, mesh=LINE, in_specs=(P("i"), P()), out_specs=P())(x, x[:4])


def other_dtypes(x):
    index = lax.axis_index("i")
    key = jax.random.fold_in(jax.random.key(0), index)
    return (
        lax.psum((x * 100).astype(jnp.int8), "i"),
        lax.psum(x > 0, "i"),
        lax.pmax(x > 0, "i"),
        lax.psum(jnp.round(x * 8).astype(jnp.bfloat16), "i"),
        lax.psum(lax.complex(x, x * x), "i"),
        lax.all_gather(index, "i"),
        jax.random.key_data(lax.ppermute(key, "i", RING)),
        lax.psum(x[:0], "i"),
    )


def nested_maps(x):
    def inner(block):
        return lax.psum(block * block, ("x", "y")) * block

    def outer(rows):
        specs = {"in_specs": P(None, "y"), "out_specs": P(None, "y")}
        return jax.shard_map(inner, axis_names={"y"}, **specs)(jnp.sin(rows)) + lax.psum(rows, "x")

    return jax.shard_map(outer, mesh=GRID, in_specs=P("x"), out_specs=P("x"), axis_names={"x"})(x)


def unreduced_sum(x):
    def partial_sum(block):
        return lax.pcast(block * block, "x", to="unreduced")

    pending = P(None, "y", unreduced={"x"})
    summands = jax.shard_map(partial_sum, out_specs=pending)(x)
    again = jax.shard_map(lambda v: lax.psum(v, "x"), out_specs=P(None, "y"))(summands)
    return reshard(summands, P(None, "y")) * again


def constraints(x):
    x = lax.with_sharding_constraint(jnp.sin(x), NamedSharding(GRID, P(("x", "y"))))
    return lax.with_sharding_constraint(x * x, NamedSharding(GRID, P(P.UNCONSTRAINED, "y")))


def explicit_types(x):
    gram = jnp.dot(x.T, x, out_sharding=P("y", None))
    ones = jnp.ones((4, 4), out_sharding=P("y", None))
    rows = x.at[jnp.array([5, 0])].get(out_sharding=P(None, "y"))
    flat = x.reshape(32, out_sharding=P("x"))
    count = lax.broadcasted_iota(jnp.float32, (32,), 0, out_sharding=P("x"))
    return reshard(gram + ones, P(None, "x")), rows**2, jnp.sin(flat) * count, x.sum(0)


def explicit_noise(x):
    return x * x * jax.random.normal(jax.random.key(0), x.shape, out_sharding=P("x", "y"))


def automatic_region(x):
    def gram(x):
        return lax.with_sharding_constraint(x.T @ x + jnp.eye(4), P("x"))

    return jnp.sin(auto_axes(gram, out_sharding=P("y"))(x))


def explicit_region(x):
    def gram(x):
        return jnp.dot(x.T, x, out_sharding=P("y"))

    return jnp.sin(explicit_axes(gram, in_sharding=(P("x", None),))(x))


def metadata_contexts(x):
    with set_xla_metadata(stage="encode", level=1):
        y = jnp.sin(x) * x
        with set_xla_metadata(level=2, **{"not a name": True}):
            y = lax.cond(y[0, 0] > 0, jnp.tanh, jnp.cos, y)
        y = jax.jit(jnp.exp)(y)
    return y + jnp.sin(x)


def metadata_on_redundant_work(x):
    with set_xla_metadata(copy="first"):
        first = jnp.cos(x) * 1.0
        constant = jnp.exp(jnp.float32(2.0))
    with set_xla_metadata(copy="second"):
        second = jnp.cos(x).T.T
    return first * second * constant + jnp.cos(x)


def metadata_tags(x):
    first, second = set_xla_metadata(jnp.sin(x), n=1), set_xla_metadata(jnp.sin(x), n=2)
    constant = set_xla_metadata(jnp.exp(jnp.float32(2.0)), constant=True)
    return first * second * set_xla_metadata(x * 1.0, same="yes") * constant + jnp.sin(x)


def scopes(x):
    with jax.named_scope("outer"):
        y = jnp.sin(x)
        with jax.named_scope("inner"):
            y = jnp.einsum("ij,ik->jk", y, x)
    return jax.named_scope("decorated")(jnp.tanh)(y)


def offloaded_call(x):
    wrap = getattr(offload, "compute_on2", offload.compute_on)
    on_host = wrap(jnp.sin, compute_type="device_host", out_memory_spaces=jax.memory.Space.Device)
    return on_host(x) * x


def offloaded_block(x):
    with offload.compute_on("device_host"):
        y = jnp.sin(x)
    return y * x


def metadata_on_calls(x):
    with set_xla_metadata(stage="library"):
        y = jnp.where(x > 0, jax.nn.softplus(x), lax.select(x > -1, x, -x)) + jnp.sin(x) * jnp.sin(
            x
        )
        return lax.dot_general(y, jax.jit(jnp.cos)(x), (((1,), (1,)), ((), ())))


def both_threefry_modes(x):
    with jax.threefry_partitionable(False):
        x = x * jax.random.uniform(jax.random.key(0), x.shape)
    return x * x * jax.random.uniform(jax.random.key(0), x.shape)


def barriers(x):
    return jax.checkpoint(jnp.sin)(lax.optimization_barrier(x * x))


COLLECTIVES = {
    "shard_map": Case(on_line(lambda x: every_linear_collective(x.T))),
    "pmap": Case(over_slices(jax.pmap, every_linear_collective)),
    "vmap": Case(over_slices(jax.vmap, every_linear_collective)),
    "extremes": Case(on_line(extremes, mesh=SHUFFLED)),
    "extremes_pmap": Case(over_slices(jax.pmap, extremes)),
    "extremes_vmap": Case(over_slices(jax.vmap, extremes)),
    "untiled_all_to_all": Case(on_line(lambda x: lax.all_to_all(x, "i", 1, 0)), ("jvp", "vmap")),
    # JAX 0.10 cannot batch all of these.
    "groups": Case(
        on_line(grouped, check_vma=False), ALL if jax.__version_info__ > (0, 11) else ALL[:3]
    ),
    "groups_pmap": Case(over_slices(jax.pmap, lambda x: grouped(x[:2])), ALL[:3]),
    "several_axes": Case(on_grid(several_axes)),
    "transposed_specs": Case(on_grid(lambda x: x * lax.axis_index("x"), P(None, ("y", "x")))),
    "invariant_gather": Case(
        on_line(lambda x: lax.all_gather(x * x, "i", tiled=True, to="invarying"), P())
    ),
    "replicated_operand": Case(replicated_operand),
    "ring_in_scan": Case(on_line(ring_in_scan)),
    "casts_in_control_flow": Case(on_line(casts_in_control_flow)),
    "collective_in_while": Case(on_line(collective_in_while), ("jvp", "vmap")),
    "other_dtypes": Case(on_line(other_dtypes), ()),
    "nested_maps": Case(nested_maps, ("jvp", "vmap")),
    "unreduced": Case(unreduced_sum, ("grad", "second", "jvp"), EXPLICIT),
}
SHARDINGS = {
    "jit_shardings": Case(
        jax.jit(
            lambda x: (jnp.sin(x), x.T @ x),
            in_shardings=NamedSharding(GRID, P("x", "y")),
            out_shardings=(NamedSharding(GRID, P("y")), None),
        )
    ),
    "inner_jit": Case(lambda x: jax.jit(jnp.sin, out_shardings=NamedSharding(LINE, P("i")))(x) * x),
    "donation": Case(lambda x: jax.jit(jnp.sin, donate_argnums=0)(x * x) * x),
    "constraints": Case(constraints),
    "device_put": Case(lambda x: jax.device_put(jnp.sin(x), NamedSharding(SHUFFLED, P("i"))) * x),
    "one_device": Case(lambda x: jax.device_put(jnp.sin(x), jax.devices()[0], may_alias=False)),
    "explicit_types": Case(explicit_types, ambient=EXPLICIT),
    "explicit_noise": Case(explicit_noise, ambient=EXPLICIT),
    "automatic_region": Case(automatic_region, ambient=EXPLICIT),
    "explicit_region": Case(explicit_region, ambient=GRID),
}
HINTS = {
    "metadata_contexts": Case(metadata_contexts),
    "metadata_decorator": Case(set_xla_metadata(whole="function")(lambda x: jnp.sin(x) * x)),
    "metadata_on_redundant_work": Case(metadata_on_redundant_work),
    "metadata_tags": Case(metadata_tags),
    "metadata_on_calls": Case(metadata_on_calls),
    "scopes": Case(scopes),
    "both_threefry_modes": Case(both_threefry_modes),
    "barriers": Case(barriers),
    "offloaded_call": Case(offloaded_call),
}
if hasattr(offload, "compute_on2"):
    HINTS["offloaded_block"] = Case(offloaded_block)
if hasattr(xla_metadata, "xla_metadata_call"):
    HINTS["metadata_call"] = Case(xla_metadata.xla_metadata_call(lambda x: jnp.sin(x) * x, group=3))
if hasattr(jax, "Inline"):
    HINTS["late_inlining"] = Case(lambda x: jax.jit(jnp.sin, inline=jax.Inline.XLA_LATE)(x) * x)

CASES = {**COLLECTIVES, **SHARDINGS, **HINTS}


@cache
def expected_of(name):
    case = CASES[name]
    with case.context():
        return jax.jit(case.fn)(case.argument())
