"""Hands operands to the blocks of loops, branches and calls, and takes over what they carry."""

from collections.abc import Container, Sequence

from unjax.ir import Atom, Const, Eqn, Var
from unjax.ops.structure import CONTAINER
from unjax.passes.inplace import COPY_CARRY, COPY_OPERANDS, OVERWRITES
from unjax.source.expr import UNUSED, Expr, packed
from unjax.source.parts import variables_in
from unjax.source.statements import assign
from unjax.targets.python.writer import Writer


def operands(writer: Writer, eqn: Eqn, once: Container[int]) -> list[Expr]:
    """Ready for blocks to overwrite. All but those at `once` may be repeated."""
    copies = eqn.attrs.get(COPY_OPERANDS, ())
    values = []
    for position, atom in enumerate(eqn.inputs):
        inline = position in once or position in copies
        value = writer.value(atom) if inline else writer.variable(atom)
        if position in copies:
            value = value.attr("copy")()
        # A constant that is spelled out would be made anew at each mention.
        if position not in once and (position in copies or _is_spelled_out(atom, value)):
            name = writer.fresh(atom.name or "array")
            writer.add(assign(name, value))
            value = name
        values.append(value)
    if eqn.attrs.get(OVERWRITES):
        settle_readers(writer)
    return values


def _is_spelled_out(atom: Atom, value: Expr) -> bool:
    return isinstance(atom, Const) and bool(atom.type.shape) and not value.text.isidentifier()


def settle_readers(writer: Writer) -> None:
    """Writes each waiting expression that reads an array, as one is about to be overwritten."""
    for var, eqns in list(writer.frame.pending.items()):
        inputs = (x.type for eqn in eqns for x in eqn.inputs if type(x) is Var)
        if any(x.storage_shape or x == CONTAINER for x in inputs):
            writer.variable(var)


def assign_together(writer: Writer, names: Sequence[Expr], values: Sequence[Expr]) -> None:
    """Assigns as if all at once: one by one, until a value needs a name's old meaning."""
    changes = [(x, y) for x, y in zip(names, values) if x.text != y.text and x is not UNUSED]
    last_read = {read: at for at, (_, value) in enumerate(changes) for read in variables_in(value)}
    start = end = 0
    for position, (name, _) in enumerate(changes):
        end = max(end, position, last_read.get(name.text, 0))
        if end == position:
            targets, sources = zip(*changes[start : end + 1])
            writer.add(assign(packed(targets), packed(sources)))
            start = end + 1


def finish_iteration(
    writer: Writer, loop: Eqn, names: Sequence[Expr], results: Sequence[Expr]
) -> None:
    shared = loop.attrs.get(COPY_CARRY, ())
    copies = [x.attr("copy")() if at in shared else x for at, x in enumerate(results)]
    assign_together(writer, names, copies)
