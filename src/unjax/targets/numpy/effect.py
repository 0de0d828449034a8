"""Writes callbacks, and accesses to references among the arguments."""

from unjax.ir import Eqn
from unjax.source.expr import ELLIPSIS, Expr
from unjax.source.statements import assign
from unjax.targets.python import effect
from unjax.targets.python.references import variable_for
from unjax.targets.python.writer import Rule, Writer


def _callback(writer: Writer, eqn: Eqn) -> Expr:
    return effect.callback(writer, eqn, writer.module.lib("np.array"))


def _get(writer: Writer, eqn: Eqn) -> Expr | None:
    return None if eqn.attrs["views"] else writer.call("np.array", *eqn.inputs)


def _swap(writer: Writer, eqn: Eqn) -> list[Expr] | None:
    if eqn.attrs["views"]:
        return None
    ref, value = writer.values(eqn.inputs)
    old = writer.target(eqn.output)
    if eqn.output in writer.frame.uses:
        writer.add(assign(old, writer.call("np.array", ref)))
    writer.add(assign(ref.index(ELLIPSIS), value))
    return [old]


def _held_reference(writer: Writer, eqn: Eqn) -> Expr:
    module = writer.module
    return variable_for(module, eqn, lambda x, is_held: module.lib("np.array")(x) if is_held else x)


RULES: dict[str, Rule] = {
    **effect.RULES,
    **dict.fromkeys(effect.CALLBACKS, _callback),
    "get": _get,
    "swap": _swap,
    "held_reference": _held_reference,
}
