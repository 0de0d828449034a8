"""Spellings that NumPy and `jax.numpy` share."""

from collections.abc import Sequence

from unjax.evaluate.rules.shape import brief_position
from unjax.evaluate.terms import unless
from unjax.ir import Atom, Const, Eqn, Shape
from unjax.ir.sizes import at_most, is_fixed, likely, maximum, minimum
from unjax.ops.idioms import Span
from unjax.ops.subscripts import matmul_flips
from unjax.source.expr import (
    ELLIPSIS,
    NONE,
    WHOLE,
    Binary,
    Constant,
    Expr,
    Slice,
    Window,
    has_new_axes,
    without_leading_axes,
)
from unjax.targets.python.writer import Writer


def subscript(x: Expr, items: Sequence[Expr]) -> Expr:
    """`x[items]`, given an item for every axis, without the `:` that go without saying."""
    picked = [axis for axis, item in enumerate(items) if item.text != ":"] or [0]
    if picked[0] >= 2 and picked[-1] == len(items) - 1:
        return x.index(ELLIPSIS, *items[picked[0] :])
    return x.index(*items[: picked[-1] + 1])


def span_slice(writer: Writer, span: Span, size: int) -> Expr:
    start, stop, step = span
    if at_most(stop, start):
        return Slice(None, Constant(0))
    if (start, stop, step) == (0, size, 1):
        return WHOLE
    if is_fixed(*span, size):
        return Window(start, stop, step, size)
    first = None if start == 0 else _bound(start, size)
    last = None if stop == size else _bound(stop, size, start)
    return Slice(*(None if x is None else writer.spell(x) for x in (first, last, unless(step, 1))))


def _bound(position: int, size: int, least: int = 0) -> int:
    """A number, if Python's own rules for a slice make the position of it, or less than `least`."""
    from_start, from_end = likely(position), likely(position) - likely(size)
    if maximum(minimum(from_start, size), least) == position:
        return from_start
    return from_end if from_end < 0 and maximum(size + from_end, least) == position else position


def key_items(
    writer: Writer, key: Sequence[int | Span | None], shape: Shape, indices: Sequence[Expr]
) -> list[Expr]:
    """The items of `x[...]` for the `key` of an `index` or an `index_update`."""
    remaining = iter(indices)
    return [
        span_slice(writer, entry, size)
        if isinstance(entry, Span)
        else next(remaining)
        if entry is None
        else writer.spell(brief_position(entry, size))
        for entry, size in zip(key, shape)
    ]


def new_axes(x: Expr, rank: int, kept: Shape) -> Expr:
    """`x[:, None]`: the array on the `kept` axes, in order, of an array of this rank."""
    items = [WHOLE if axis in kept else NONE for axis in range(rank)]
    if len(kept) > 1 and kept == tuple(range(len(kept))):
        return x.index(ELLIPSIS, *items[len(kept) :])
    last = max(at for at, item in enumerate(items) if item is NONE) if NONE in items else rank
    return x.index(*(items[: last + 1] if rank - last > 2 and rank > 3 else items))


def broadcasting(exprs: Sequence[Expr], atoms: Sequence[Atom]) -> list[Expr]:
    """Operands of a function that broadcasts as NumPy does: `x + b[None, :]` is `x + b`."""
    stripped = [without_leading_axes(expr) for expr in exprs]
    rank = max(atom.type.ndim for atom in atoms)
    anchored = any(
        atom.type.ndim == rank and not has_new_axes(expr) for expr, atom in zip(exprs, atoms)
    )
    return stripped if anchored else list(exprs)


def as_matmul(writer: Writer, eqn: Eqn) -> Expr | None:
    """A `dot_general` as `a @ b`, with `.T` or `.mT` where needed, if it is one."""
    flips = matmul_flips(eqn)
    if flips is None:
        return None
    a, b = (
        writer.value(x).attr("T" if x.type.ndim == 2 else "mT") if flip else writer.value(x)
        for x, flip in zip(eqn.inputs, flips)
    )
    return Binary(a, "@", b)


def axis_argument(axes: Shape, rank: int) -> int | Shape | None:
    """The `axis=` of a reduction."""
    if len(axes) == rank:
        return None
    return axes if len(axes) != 1 else -1 if axes[0] == rank - 1 else axes[0]


def bare_number(writer: Writer, atom: Atom) -> Expr | None:
    """A scalar constant as a Python number, where an array beside it will give it its type."""
    if not isinstance(atom, Const) or atom.type.shape:
        return None
    dtype = atom.type.dtype
    if dtype.kind not in "biufc" or dtype.bits < (16 if dtype.kind == "f" else 8):
        return None
    if dtype.is_integer and not -(2**31) <= int(atom.value) < 2**31:
        return None
    return writer.module.constants.number(atom)
