"""Removes steps that JAX's own functions and transformations leave behind.

x.sum(0, keepdims=True).sum(0)   ->   x.sum(0)
"""

from unjax.ir import Atom, Eqn
from unjax.passes.algebra import is_number
from unjax.passes.idioms.arrays import REDUCTIONS
from unjax.passes.idioms.matcher import Matcher


def added_axes(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """A reshape that only adds axes is `x[:, None]`, which a broadcast often makes needless."""
    (x,), shape = eqn.inputs, eqn.output.type.shape
    axes: list[int] = []
    for axis, size in enumerate(shape):
        if x.type.shape[len(axes) : len(axes) + 1] == (size,):
            axes.append(axis)
        elif size != 1:
            return None
    if not 0 < len(axes) == x.type.ndim < len(shape):
        return None
    return matcher.builder.emit("broadcast_in_dim", x, shape=shape, broadcast_dimensions=axes)


def summed_again(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """The backward pass of a broadcast keeps the axes that it sums, and then sums them away."""
    first = matcher.absorbable(eqn.inputs[0], "reduction")
    if first is None or (first.attrs["kind"], first.attrs["keepdims"]) != ("reduce_sum", True):
        return None
    same = first.attrs["axes"] == eqn.attrs["axes"]
    return matcher.builder.emit("reduce_sum", *first.inputs, **eqn.attrs) if same else None


def plain_maximum(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """`max(-inf, x)` is `x`. Their gradients differ at -inf, so this looks for `stop_gradient`."""
    spread = matcher.absorbable(eqn.inputs[0], "broadcast_in_dim")
    maximum = matcher.absorbable((spread or eqn).inputs[0], "max")
    if maximum is None or not is_number(maximum.inputs[0], float("-inf")):
        return None
    x, builder = maximum.inputs[1], matcher.builder
    if spread:
        x = builder.emit(spread.op, x, **spread.attrs)
        x = REDUCTIONS[spread.op](matcher, builder.eqns[-1]) or x
    return builder.emit(eqn.op, x)


def needless_maximum(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """The same, for a target without gradients."""
    floor, x = eqn.inputs
    return x if is_number(floor, float("-inf")) and x.type.shape == eqn.output.type.shape else None
