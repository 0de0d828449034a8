"""Recovers a slice with a step from the array of indices that JAX made of it.

x[2 * arange(n)]   ->   x[::2]
"""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom, Const, Eqn
from unjax.ir.sizes import at_most, count_of, in_order, is_fixed, minimum
from unjax.ops.idioms import Span
from unjax.passes.algebra import is_plain
from unjax.passes.idioms.arrays import with_new_axes
from unjax.passes.idioms.matcher import Matcher

_MOST_STEPS = 6


def _progression(matcher: Matcher, x: Atom, steps: int = _MOST_STEPS) -> tuple[int, int] | None:
    """The first element and the step of an array, read in order."""
    if isinstance(x, Const):
        return None if x.type.shape else (int(x.value), 0)
    eqn = matcher.builder.producer(x)
    if eqn is None or x.chosen or not steps or not is_plain(eqn):
        return None
    if eqn.op == "dim_as_value":
        return eqn.attrs["dim"], 0
    if eqn.op == "iota":
        return (0, 1) if x.type.shape[eqn.attrs["dimension"]] == x.type.size else None
    same = [y for y in eqn.inputs if y.type.dtype.is_integer and y.type.size in (1, x.type.size)]
    known = [found for y in same if (found := _progression(matcher, y, steps - 1))]
    found = _combined(eqn, known) if known and len(known) == len(eqn.inputs) else None
    if found is None:
        return None
    low, high = x.type.dtype.limits
    ends = found[0], found[0] + found[1] * (x.type.size - 1)
    return found if all(at_most(low, end) and at_most(end, high) for end in ends) else None


def _combined(eqn: Eqn, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    size, (first, step) = eqn.outputs[0].type.size, operands[0]
    other, other_step = operands[-1]
    if any(x.type.size != size and x.type.shape for x in eqn.inputs):
        return None
    match eqn.op:
        case "broadcast_in_dim" | "reshape" | "convert_element_type":
            return first, step
        case "rev" if any(eqn.output.type.shape[axis] == size for axis in eqn.attrs["dimensions"]):
            return first + step * (size - 1), -step
        case "neg":
            return -first, -step
        case "add":
            return first + other, step + other_step
        case "sub":
            return first - other, step - other_step
        case "mul" if 0 in (step, other_step):
            return first * other, first * other_step + other * step
    return None


def _is_a_line(x: Atom) -> bool:
    return sum(size != 1 for size in x.type.shape) == 1 and 0 not in x.type.shape


def _result_axes(key: Sequence[Any], batch: Sequence[Any]) -> list[Any]:
    """Of `x[key]`: the axis of `x` for a slice, with the batch axes where NumPy puts them."""
    spans = [axis for axis, entry in enumerate(key) if isinstance(entry, Span)]
    picks = [axis for axis in range(len(key)) if axis not in spans]
    place = picks[0] if picks and picks[-1] - picks[0] == len(picks) - 1 else 0
    return [*spans[:place], *batch, *spans[place:]]


def _without_axis(matcher: Matcher, x: Atom, axis: int) -> Atom:
    if not x.type.shape:
        return x
    source = matcher.made_by(x, "broadcast_in_dim")
    if source and source.inputs[0].type.size == x.type.size and source.inputs[0].type.shape:
        kept = source.attrs["broadcast_dimensions"]
        if axis not in kept and list(kept) == sorted(kept):
            axes = tuple(other - (other > axis) for other in kept)
            return with_new_axes(matcher.builder, source.inputs[0], x.type.ndim - 1, axes)
    return matcher.builder.emit("squeeze", x, dimensions=(axis,))


def _one_slice(
    matcher: Matcher, x: Atom, key: list[Any], indices: list[Atom]
) -> tuple[list[Any], list[Atom]] | None:
    """The key and the indices after one index has become a slice."""
    places = [axis for axis, entry in enumerate(key) if entry is None]
    for at, (place, index) in enumerate(zip(places, indices)):
        found = _progression(matcher, index) if _is_a_line(index) else None
        if found is None:
            continue
        (first, step), count = found, index.type.size
        axis, last = index.type.shape.index(count), first + step * (count - 1)
        others = indices[:at] + indices[at + 1 :]
        alone = all(other.type.shape[axis : axis + 1] in ((), (1,)) for other in others)
        size = x.type.shape[place]
        if not (alone and is_fixed(step) and step > 0 and at_most(0, first)):
            continue
        stop = size if count_of(first, size, step) == count else last + 1
        if not in_order(0, stop, size) or count_of(first, stop, step) != count:
            continue
        first = minimum(first, stop)
        new_key = [*key[:place], Span(first, stop, step), *key[place + 1 :]]
        batch: list[Any] = [place if b == axis else f"b{b}" for b in range(index.type.ndim)]
        rest = [b for b in batch if b != place] if any(y.type.shape for y in others) else []
        if _result_axes(key, batch) == _result_axes(new_key, rest):
            return new_key, [_without_axis(matcher, other, axis) for other in others]
    return None


def strided(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """For an `index` or an `index_update`."""
    count = 1 if eqn.op == "index" else 2
    key, indices = list(eqn.attrs["key"]), list(eqn.inputs[count:])
    while found := _one_slice(matcher, eqn.inputs[0], key, indices):
        key, indices = found
    if len(indices) == len(eqn.inputs) - count:
        return None
    if eqn.op == "index" and key == [Span(0, size) for size in eqn.inputs[0].type.shape]:
        return eqn.inputs[0]
    in_bounds = eqn.attrs["in_bounds"] or not indices
    # JAX may take a scalar index as a dynamic slice, whose gradient is clamped and not dropped.
    if not in_bounds and not any(index.type.shape for index in indices):
        return None
    attrs = {**eqn.attrs, "key": key, "in_bounds": in_bounds, "indices_are_sorted": False}
    return matcher.builder.emit(eqn.op, *eqn.inputs[:count], *indices, **attrs)
