"""Chooses the order in which a value is stored, from that of the arrays that it is made of."""

from collections.abc import Sequence

from unjax.ir import Shape
from unjax.ir.sizes import at_most, likely
from unjax.loops.ir import index
from unjax.loops.ir.expr import Expr, strides_of, walk


def in_memory_order(element: Expr, variables: Sequence[Expr]) -> list[Expr]:
    """The variables, slowest first, as the largest array that reads them all is stored."""
    best, order = 0, list(variables)
    for load in walk([element], variables):
        if load.op == "load" and likely(load.buffer.size) > best:
            steps = {v: _step(index.offset_of(load), v) for v in variables}
            if all(steps.values()):
                best, order = likely(load.buffer.size), sorted(variables, key=lambda v: -steps[v])
    return order


def strides_like(element: Expr, axes: Sequence[Expr], shape: Shape) -> Shape:
    """Dense strides for an array with these elements, which follow those of its source."""
    return strides_of(shape, order_like(element, axes))


def order_like(element: Expr, axes: Sequence[Expr]) -> list[int]:
    """The positions of an array's axes, slowest first. Those of length 1 stay where they are."""
    live = in_memory_order(element, [v for v in axes if v.op == "symbol"])
    ranked = iter(axes.index(v) for v in live)
    return [next(ranked) if v in live else at for at, v in enumerate(axes)]


def steps_of(element: Expr, variables: Sequence[Expr]) -> list[int] | None:
    """How far a load moves with each variable, if it is one and does so evenly and forwards."""
    if element.op != "load" or element.buffer.is_scalar_input:
        return None
    steps = [index.slope(index.offset_of(element), v) for v in variables]
    forwards = [step for step in steps if step is not None and at_most(0, step)]
    return forwards if len(forwards) == len(steps) else None


def _step(offset: Expr, v: Expr) -> int:
    """About how far an offset moves with a variable. A clamp makes no difference."""
    return max((abs(likely(n)) for n, term in offset.terms()[0] if v in term.needs), default=0)
