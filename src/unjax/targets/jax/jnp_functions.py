"""Writes `ldexp`, `frexp`, `searchsorted` and `nonzero`, which JAX keeps as one equation."""

from unjax.ir import Eqn, dtypes
from unjax.source.expr import Expr
from unjax.targets.python.writer import Rule, Writer


def _by_name(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(f"jnp.{eqn.op}", *eqn.inputs)


def _searchsorted(writer: Writer, eqn: Eqn) -> Expr | None:
    if eqn.inputs[0].type.ndim != 1 or eqn.attrs["dtype"] is not dtypes.I32:
        return None
    side = "right" if eqn.attrs["side"] == "right" else None
    return writer.call("jnp.searchsorted", *eqn.inputs, side=side)


RULES: dict[str, Rule] = {"ldexp": _by_name, "frexp": _by_name, "searchsorted": _searchsorted}
