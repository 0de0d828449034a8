"""Recovers the indices that the user wrote from the starts that JAX gives a gather or a scatter.

stack([where(i < 0, i + n, i), where(j < 0, j + m, j)], -1)   ->   i, j
"""

from typing import NamedTuple

import numpy as np

from unjax.ir import Atom, Const, Shape, Type, dtypes
from unjax.ops.elementwise import broadcast_shape
from unjax.ops.idioms import Span
from unjax.passes.algebra import is_number, is_size, stretched
from unjax.passes.idioms.arrays import unstretched, with_new_axes
from unjax.passes.idioms.matcher import Matcher


class Index(NamedTuple):
    """The index on one axis. Both forms are scalars, or have the rank of the batch of starts."""

    start: Atom  # As XLA gets it.
    written: Atom | None  # Such that wrapping it gives `start`, if there is such a value.
    in_bounds: bool


def columns(matcher: Matcher, starts: Atom) -> list[Atom]:
    """For each entry of an index vector, an array that broadcasts to the batch of them."""
    batch, count = starts.type.shape[:-1], starts.type.shape[-1]
    if isinstance(starts, Const):
        return [_least(starts.value[..., entry], starts) for entry in range(count)]
    joined = matcher.made_by(starts, "concatenate")
    if joined and joined.attrs["dimension"] == len(batch):
        return [column for part in joined.inputs for column in columns(matcher, part)]
    stacked = matcher.made_by(starts, "stack")
    if stacked and stacked.attrs["axis"] == len(batch):
        return [unstretched(matcher, part) for part in stacked.inputs]
    if source := matcher.made_by(starts, "broadcast_in_dim"):
        (inner,), axes = source.inputs, source.attrs["broadcast_dimensions"]
        if len(batch) not in axes and list(axes) == sorted(axes):
            column = with_new_axes(matcher.builder, unstretched(matcher, inner), len(batch), axes)
            return [_bounded(matcher, column, inner)] * count
    reshaped = matcher.made_by(starts, "reshape")
    if reshaped and reshaped.inputs[0].type.shape == batch:
        return [reshaped.inputs[0]]
    whole, type = [Span(0, size) for size in batch], Type(starts.type.dtype, batch)
    picks = [
        matcher.builder.emit("index", starts, key=[*whole, at], type=type) for at in range(count)
    ]
    return [_bounded(matcher, pick, starts) for pick in picks]


def _bounded(matcher: Matcher, new: Atom, like: Atom) -> Atom:
    matcher.ranges.assume(new, matcher.ranges.of(like))
    return new


def _least(values: np.typing.NDArray[np.integer], like: Const) -> Const:
    uniform = values.size and (values == values.flat[0]).all()
    return Const.of(values.flat[0] if uniform else values, like.type.dtype)


def known_position(matcher: Matcher, start: Atom) -> int:
    """The value of a scalar that is a constant or a size, and otherwise -1."""
    if isinstance(start, Const):
        return -1 if start.type.shape else int(start.value)
    size = matcher.made_by(start, "dim_as_value")
    return size.attrs["dim"] if size else -1


def recover(matcher: Matcher, start: Atom, size: int, window: int = 1) -> Index | None:
    """Looks through JAX's wrap of negative indices. None if indexing would narrow the start."""
    ranges = matcher.ranges
    rank, axes = start.type.ndim, tuple(range(start.type.ndim))
    core = start
    if (source := matcher.made_by(start, "broadcast_in_dim")) and not source.output.chosen:
        inner_axes = source.attrs["broadcast_dimensions"]
        if source.inputs[0].type.size == start.type.size and list(inner_axes) == sorted(inner_axes):
            core, axes = source.inputs[0], inner_axes
    if not ranges.within(core, *dtypes.I32.limits):
        return None
    in_bounds, written = ranges.within(core, 0, size - window), core
    convert = matcher.made_by(core, "convert_element_type")
    if convert and core.type.dtype is dtypes.I32 and convert.inputs[0].type.dtype is dtypes.I64:
        lossless = ranges.within(convert.inputs[0], *dtypes.I32.limits)
        if lossless or (matcher.for_jax and _unwrapped(matcher, convert.inputs[0], size)):
            written = convert.inputs[0]
    if not ranges.within(written, 0, written.type.dtype.limits[1]):
        unwrapped = _unwrapped(matcher, written, size)
        if unwrapped is None:
            return Index(start, None, in_bounds)
        written = unwrapped
    if written is core:
        return Index(start, start, in_bounds)
    return Index(start, with_new_axes(matcher.builder, written, rank, axes), in_bounds)


def _unwrapped(matcher: Matcher, index: Atom, size: int) -> Atom | None:
    """The `i` of `i + size if i < 0 else i`."""
    choice = matcher.made_by(index, "select_n")
    if (
        choice is None
        or len(choice.inputs) != 3
        or index.type.dtype not in (dtypes.I32, dtypes.I64)
    ):
        return None
    negative, plain, shifted = choice.inputs
    test, total = matcher.made_by(negative, "lt"), matcher.made_by(shifted, "add")
    if test is None or total is None or plain.type.shape != index.type.shape:
        return None
    same = test.inputs[0] is plain and total.inputs[0] is plain
    return (
        plain
        if same and is_number(test.inputs[1], 0) and is_size(matcher.builder, total.inputs[1], size)
        else None
    )


def window_start(matcher: Matcher, start: Atom, size: int) -> Atom | None:
    """A start of a dynamic slice such that wrapping it gives `start`, if there is one."""
    if matcher.ranges.within(start, 0, start.type.dtype.limits[1]):
        return start
    return _unwrapped(matcher, start, size)


def covering(matcher: Matcher, operands: list[Atom], batch: Shape) -> list[Atom]:
    """The operands, the first stretched if together they do not span the batch."""
    if broadcast_shape([x.type for x in operands]) == batch:
        return operands
    return [stretched(matcher.builder, operands[0], batch), *operands[1:]]
