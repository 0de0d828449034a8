"""Adds `out_sharding=` to the equations that state how their result is sharded."""

from collections.abc import Mapping, Sequence
from functools import partial

from unjax.errors import CannotExpress
from unjax.ir import Eqn
from unjax.ops.table import OPS
from unjax.source.expr import Binary, Bracketed, Expr, keyword
from unjax.targets.jax.meshes import sharding_at
from unjax.targets.python.writer import Rule, Writer

# The usual spellings of these take no `out_sharding`. Each has a function and its arguments.
_LAX_CALLS = {
    "iota": ("broadcasted_iota", "dtype", "shape", "dimension"),
    "broadcast_in_dim": ("broadcast_in_dim", "shape", "broadcast_dimensions"),
    "reshape": ("reshape", "new_sizes"),
    **{name: (name, "axes") for name in ("reduce_sum", "reduce_max", "reduce_min")},
}
_TAKE_OUT_SHARDING = (
    *("einsum", "dot_general", "ragged_dot_general", "conv_general_dilated"),
    *("gather", "scatter", "bits", "rng_bit_generator"),
)


def with_out_shardings(rules: Mapping[str, Rule]) -> dict[str, Rule]:
    return {
        op: partial(_sharded, rule) if op in OPS and "out_sharding" in OPS[op].attrs else rule
        for op, rule in rules.items()
    }


def _sharded(rule: Rule, writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr] | None:
    if eqn.attrs["out_sharding"] is None:
        return rule(writer, eqn)
    sharding = sharding_at(writer, eqn, eqn.attrs["out_sharding"])
    if eqn.op in _LAX_CALLS:
        function, *keys = _LAX_CALLS[eqn.op]
        arguments = [*eqn.inputs, *(eqn.attrs[key] for key in keys)]
        return writer.call(f"lax.{function}", *arguments, out_sharding=sharding)
    usual = rule(writer, eqn)
    if isinstance(usual, Binary) and usual.operator == "@":
        return writer.call("jnp.matmul", usual.left, usual.right, out_sharding=sharding)
    if isinstance(usual, Bracketed) and _takes_out_sharding(usual.owner):
        return Bracketed(usual.owner, "()", [*usual.items, keyword("out_sharding", sharding)])
    if usual is None or len(eqn.outputs) != 1:
        raise CannotExpress("its `out_sharding` has no public spelling", "Use `reshard` after it.")
    value = usual if isinstance(usual, Expr) else usual[0]
    return writer.call("jax.sharding.reshard", value, sharding)


def _takes_out_sharding(callee: Expr | None) -> bool:
    return getattr(callee, "name", "").startswith(_TAKE_OUT_SHARDING)
