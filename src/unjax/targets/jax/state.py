"""Writes reads and writes of mutable references."""

from collections.abc import Iterator, Sequence

from unjax.ir import Atom, Eqn
from unjax.ir.sizes import at_most
from unjax.ops.state import Index, View, viewed
from unjax.source.expr import ELLIPSIS, Constant, Expr, Slice
from unjax.source.statements import assign
from unjax.targets.python.writer import Rule, Writer


def _item(writer: Writer, index: Index, extent: int, operands: Iterator[Atom]) -> Expr:
    start, size, stride = index
    first = writer.value(next(operands)) if start is None else writer.spell(start)
    if size is None:
        return first
    if start is None or start < 0 or size == 0:
        return writer.call("jax.ds", first, size, *[stride] * (stride > 1))
    stop = start + (size - 1) * stride + 1
    return Slice(
        first if start != 0 else None,
        None if at_most(extent, start + size * stride) else writer.spell(stop),
        Constant(stride) if stride > 1 else None,
    )


def _place(writer: Writer, eqn: Eqn, indices: Sequence[Atom]) -> tuple[Expr, list[Expr]]:
    """A reference or a view of one, and what stands in the last brackets after it."""
    ref, whole = writer.value(eqn.inputs[0]), eqn.inputs[0].type
    operands, types = iter(indices), (atom.type for atom in indices)
    items: list[Expr] = []
    views: Sequence[View] = eqn.attrs["views"]
    for view in views:
        if items:
            ref, items = ref.attr("at").index(*items), []
        if view.kind == "index":
            items = [_item(writer, *pair, operands) for pair in zip(view.how, whole.shape)]
            while items and items[-1].text == ":":
                items.pop()
        else:
            ref = ref.attr(view.kind)(writer.spell(view.how))
        whole = viewed(whole, view, types)
    return ref, items or [ELLIPSIS]


def _as_argument(writer: Writer, items: Sequence[Expr]) -> Expr:
    if len(items) == 1 and not isinstance(items[0], Slice):
        return items[0]
    return writer.module.lib("jnp.s_").index(*items)


def _get(writer: Writer, eqn: Eqn) -> Expr:
    ref, items = _place(writer, eqn, eqn.inputs[1:])
    return ref.index(*items)


def _write(writer: Writer, eqn: Eqn) -> Expr | list[Expr]:
    ref, items = _place(writer, eqn, eqn.inputs[2:])
    value = writer.value(eqn.inputs[1])
    if eqn.op == "swap" and eqn.output not in writer.frame.uses:
        writer.add(assign(ref.index(*items), value))
        return [ELLIPSIS]
    return writer.call(f"jax.ref.{eqn.op}", ref, _as_argument(writer, items), value)


def _new_ref(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.attrs["reread"]:
        return writer.call("jax.new_ref", *eqn.inputs, **eqn.attrs)
    kind = None if eqn.attrs["grad"] else "no_grad_no_remat"  # Every release takes this spelling.
    return writer.call("jax.new_ref", *eqn.inputs, kind=kind)


def _function(name: str) -> Rule:
    return lambda writer, eqn: writer.call(name, *eqn.inputs)


RULES: dict[str, Rule] = {
    "new_ref": _new_ref,
    "get": _get,
    "swap": _write,
    "addupdate": _write,
    "freeze": _function("jax.freeze"),
    "free_ref": _function("jax.ref.free_ref"),
}
