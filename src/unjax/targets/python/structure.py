"""The rules that all Python targets share: for containers, calls and `for` loops."""

from collections.abc import Sequence

from unjax.ir import Eqn
from unjax.ops.control import split_at
from unjax.source.expr import Constant, Element, Expr, starred
from unjax.source.statements import assign, evaluate
from unjax.targets.python.definitions import call_rule
from unjax.targets.python.functions import local_function
from unjax.targets.python.loops import repeat_rule
from unjax.targets.python.results import built
from unjax.targets.python.writer import Rule, Writer


def _item(writer: Writer, eqn: Eqn) -> Expr:
    return Element(writer.variable(eqn.inputs[0]), Constant(eqn.attrs["key"]), eqn.attrs["length"])


def _unpack(writer: Writer, eqn: Eqn) -> Sequence[Expr]:
    return writer.unpack(eqn.outputs, writer.value(eqn.inputs[0]))


def _pack(writer: Writer, eqn: Eqn) -> Expr:
    tree, spread = eqn.attrs["packing"].value
    values = writer.values(eqn.inputs)
    return built(
        writer.module, tree, [starred(x) if at in spread else x for at, x in enumerate(values)]
    )


def _collect(writer: Writer, eqn: Eqn) -> Sequence[Expr]:
    container, value = writer.values(eqn.inputs)
    if eqn.attrs["key"] is not None:
        writer.add(assign(container.index(Constant(eqn.attrs["key"])), value))
    elif eqn.attrs["at_start"]:
        writer.add(evaluate(container.attr("insert")(Constant(0), value)))
    else:
        writer.add(evaluate(container.attr("append")(value)))
    return []


def _tree_map(writer: Writer, eqn: Eqn) -> Expr:
    consts, trees = split_at(eqn.inputs, eqn.attrs["num_consts"])
    function = local_function(writer, eqn.attrs["body"], f"{eqn.output.name}_of", consts)
    return writer.call(writer.module.tree_map(), function, *trees)


RULES: dict[str, Rule] = {
    "call": call_rule,
    "repeat": repeat_rule,
    "item": _item,
    "unpack": _unpack,
    "pack": _pack,
    "collect": _collect,
    "tree_map": _tree_map,
}
