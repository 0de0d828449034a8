"""Converts the printed index of a reference, as in `r[i, 2:4]`, to the IR's `View` records."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unjax.ir import Atom, Type
from unjax.ops import state
from unjax.ops.spec import require
from unjax.read.text.syntax import Literal, Operand, Slice, Step


class Access(NamedTuple):
    views: tuple[state.View, ...]
    operands: list[Atom]
    may_be_strided: bool  # JAX prints `r[0:8:2]` as `r[:4]`.


def read_access(ref: Type, steps: Sequence[Step], variable: Callable[[str], Atom]) -> Access:
    views, operands, may_be_strided = [], [], False
    part = ref.plain()
    for step in steps:
        taken: list[Atom] = []
        if isinstance(step, state.View):
            views.append(step)
        else:
            require(len(step) == part.ndim, f"an index into {part} should have {part.ndim} parts")
            axes = tuple(map(_axis, step, part.shape))
            taken = [variable(name) for name in map(_variable_of, step) if name is not None]
            may_be_strided |= any(map(_has_room_for_stride, axes, part.shape))
            views.append(state.View("index", axes))
        part = state.viewed(part, views[-1], (atom.type for atom in taken))
        operands += taken
    return Access(tuple(views), operands, may_be_strided)


def _variable_of(item: Operand | Slice) -> str | None:
    name = item.start if isinstance(item, Slice) else item
    return name if isinstance(name, str) else None


def _axis(item: Operand | Slice, extent: int) -> state.Index:
    if isinstance(item, Literal):
        return state.Index(int(item.text))
    if isinstance(item, str):
        return state.Index()
    if isinstance(item.start, str):
        return state.Index(None, item.size)
    return state.Index(item.start, (extent if item.stop is None else item.stop) - item.start)


def _has_room_for_stride(axis: state.Index, extent: int) -> bool:
    return (
        axis.size is not None and axis.size > 1 and (axis.start or 0) + 2 * axis.size - 2 < extent
    )
