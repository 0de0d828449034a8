"""Questions that several layers ask of a program."""

from collections.abc import Sequence

from unjax.ir import Atom, Const, Eqn, Type
from unjax.passes.idioms.matcher import Matcher


def is_float(type: Type) -> bool:
    return type.dtype.kind == "f" and type.dtype.bits >= 16


def sole_source(matcher: Matcher, atom: Atom, *ops: str) -> Eqn | None:
    """The equation that made `atom` for one user. A layer takes the place of its name too."""
    eqn = matcher.builder.producer(atom)
    is_sole = eqn is not None and eqn.op in ops and len(eqn.outputs) == 1
    return eqn if is_sole and matcher.uses(atom) == 1 else None


def number_of(atom: Atom) -> float | None:
    is_number = isinstance(atom, Const) and not atom.type.shape and atom.type.dtype.kind == "f"
    return float(atom.value) if isinstance(atom, Const) and is_number else None


def along(matcher: Matcher, atom: Atom, like: Type, axes: Sequence[int]) -> Atom | None:
    """An operand that varies along just these axes of `like`, as an array with only those."""
    shape = tuple(like.shape[axis] for axis in axes)
    spread = tuple(size if axis in axes else 1 for axis, size in enumerate(like.shape))
    if atom.type.shape != spread or atom.type.dtype is not like.dtype:
        return None
    while atom.type.shape != shape and (view := matcher.builder.producer(atom)):
        order = list(view.attrs.get("broadcast_dimensions", ()))
        is_view = view.op in ("reshape", "broadcast_in_dim") and order == sorted(order)
        if not is_view or view.inputs[0].type.size != atom.type.size:
            break
        atom = view.inputs[0]
    if atom.type.shape == shape:
        return atom
    return matcher.builder.emit("reshape", atom, new_sizes=shape)


def transposed(matcher: Matcher, x: Atom, order: Sequence[int]) -> Atom:
    in_place = list(order) == sorted(order)
    return x if in_place else matcher.builder.emit("transpose", x, permutation=tuple(order))
