"""Spellings that NumPy and `jax.numpy` share."""

import string
from collections.abc import Sequence
from typing import NamedTuple

from unjax.ir import Atom, Const, Eqn, Shape
from unjax.ops.idioms import Span
from unjax.source.expr import ELLIPSIS, NONE, Binary, Bracketed, Constant, Expr, Slice
from unjax.targets.python.writer import Writer

WHOLE = Slice()


def subscript(x: Expr, items: Sequence[Expr]) -> Expr:
    """`x[items]`, given an item for every axis, without the `:` that go without saying."""
    picked = [axis for axis, item in enumerate(items) if item.text != ":"] or [0]
    if picked[0] >= 2 and picked[-1] == len(items) - 1:
        return x.index(ELLIPSIS, *items[picked[0] :])
    return x.index(*items[: picked[-1] + 1])


def span_slice(span: Span, size: int) -> Expr:
    start, stop, step = span
    if start >= stop:
        return Slice(None, Constant(0))
    from_end = stop - size if size - stop <= 3 < stop else stop
    return Slice(
        Constant(start) if start else None,
        Constant(from_end) if stop < size else None,
        Constant(step) if step > 1 else None,
    )


def key_items(
    key: Sequence[int | Span | None], shape: Shape, indices: Sequence[Expr]
) -> list[Expr]:
    """The items of `x[...]` for the `key` of an `index` or an `index_update`."""
    remaining = iter(indices)
    return [
        span_slice(entry, size)
        if isinstance(entry, Span)
        else next(remaining)
        if entry is None
        else Constant(entry)
        for entry, size in zip(key, shape)
    ]


def new_axes(x: Expr, rank: int, kept: Shape) -> Expr:
    """`x[:, None]`: the array on the `kept` axes, in order, of an array of this rank."""
    items = [WHOLE if axis in kept else NONE for axis in range(rank)]
    if len(kept) > 2 and kept == tuple(range(len(kept))):
        return x.index(ELLIPSIS, *items[len(kept) :])
    return x.index(*items)


def broadcasting(exprs: Sequence[Expr], atoms: Sequence[Atom]) -> list[Expr]:
    """Operands of a function that broadcasts as NumPy does: `x + b[None, :]` is `x + b`."""
    stripped = [_without_leading_axes(expr) for expr in exprs]
    rank = max(atom.type.ndim for atom in atoms)
    anchored = any(
        atom.type.ndim == rank and not _has_new_axes(expr) for expr, atom in zip(exprs, atoms)
    )
    return stripped if anchored else list(exprs)


def _has_new_axes(expr: Expr) -> bool:
    return isinstance(expr, Bracketed) and expr.brackets == "[]" and NONE in expr.items


def _without_leading_axes(expr: Expr) -> Expr:
    if not isinstance(expr, Bracketed) or expr.owner is None or not _has_new_axes(expr):
        return expr
    items = list(expr.items)
    if any(item is not NONE and item is not WHOLE for item in items):
        return expr
    while items and items[0] is NONE:
        items.pop(0)
    if NONE in items:
        return expr.owner.index(*items)
    owner = expr.owner
    grouped = isinstance(owner, Bracketed) and owner.owner is None and not owner.is_tuple
    return owner.items[0] if isinstance(owner, Bracketed) and grouped else owner


class Labels(NamedTuple):
    """A product in the notation of `einsum`."""

    lhs: str
    rhs: str
    out: str

    def __str__(self) -> str:
        return f"{self.lhs},{self.rhs}->{self.out}"


def product_labels(eqn: Eqn) -> Labels | None:
    """Those of a `dot_general`, unless it has more axes than there are letters."""
    attrs, (lhs, rhs) = eqn.attrs, eqn.inputs
    if lhs.type.ndim + rhs.type.ndim > len(string.ascii_lowercase):
        return None
    letters = iter("ijklmnopqrstuvwxyzabcdefgh")
    left = [next(letters) for _ in range(lhs.type.ndim)]
    pairs = dict(
        zip(
            attrs["rhs_batch"] + attrs["rhs_contracting"],
            attrs["lhs_batch"] + attrs["lhs_contracting"],
        )
    )
    right = [left[pairs[axis]] if axis in pairs else next(letters) for axis in range(rhs.type.ndim)]
    out = [left[axis] for axis in attrs["lhs_batch"]]
    out += [x for x in left if x not in right] + [x for x in right if x not in left]
    return Labels("".join(left), "".join(right), "".join(out))


def as_matmul(writer: Writer, eqn: Eqn) -> Expr | None:
    """A `dot_general` as `a @ b`, with `.T` or `.mT` where needed, if it is one."""
    labels = product_labels(eqn)
    if labels is None or len(eqn.attrs["lhs_contracting"]) != 1:
        return None
    summed = labels.lhs[eqn.attrs["lhs_contracting"][0]]
    for flips in ((False, False), (False, True), (True, False), (True, True)):
        sides = [_flipped(side) if flip else side for side, flip in zip(labels[:2], flips)]
        if _matmul_result(sides[0], sides[1], summed) == labels.out:
            a, b = (
                writer.value(x).attr("T" if x.type.ndim == 2 else "mT") if flip else writer.value(x)
                for x, flip in zip(eqn.inputs, flips)
            )
            return Binary(a, "@", b)
    return None


def _flipped(labels: str) -> str:
    return labels[:-2] + labels[-2:][::-1]


def _matmul_result(lhs: str, rhs: str, summed: str) -> str | None:
    if lhs[-1] != summed or rhs[-2:][0] != summed:
        return None
    if len(rhs) <= 2 and set(lhs[:-1]).isdisjoint(rhs):
        return lhs[:-1] + rhs[1:]
    same_batch = len(lhs) == len(rhs) and lhs[:-2] == rhs[:-2] and lhs[-2] != rhs[-1]
    return lhs[:-1] + rhs[-1] if same_batch else None


def axis_argument(axes: Shape, rank: int) -> int | Shape | None:
    """The `axis=` of a reduction."""
    return None if len(axes) == rank else axes[0] if len(axes) == 1 else axes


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
