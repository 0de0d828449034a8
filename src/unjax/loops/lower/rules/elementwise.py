"""Lowers elementwise operations, which need no loop of their own.

y = a + b   ->   the view y[i] = a[i] + b[i]
"""

from unjax.ir import Eqn
from unjax.loops.ir import index, scalar
from unjax.loops.ir.expr import Expr
from unjax.loops.lower.context import Context
from unjax.loops.lower.view import View

_HINTS = ("accuracy", "out_sharding")


def elementwise(context: Context, eqn: Eqn) -> list[View]:
    result = eqn.output.type
    attrs = tuple(item for item in eqn.attrs.items() if item[0] not in _HINTS)
    views = [context.stretched(x, result) or context.view(x) for x in eqn.inputs]
    if not context.is_tiny(result.shape):
        # Axes are shared by position and extent, so the operands' elements line up as they are.
        elements = [view.element for view in views]
        return [View(result.shape, scalar.operation(eqn.op, result.dtype, elements, attrs))]

    def element(at: index.Index) -> Expr:
        return scalar.operation(eqn.op, result.dtype, [_stretched(x, at) for x in views], attrs)

    return [context.tabulate(result.shape, element)]


def _stretched(view: View, at: index.Index) -> Expr:
    return view.at([i if extent > 1 else i * 0 for i, extent in zip(at, view.shape)])
