"""Guesses at the arguments of a call, from the types and the equations of a site.

A guess need not be right, since every call is checked. Each wrong one costs a trace.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from unjax.ir import Const, DType, Shape
from unjax.ops.jax_call import Operand
from unjax.passes.jax_calls.calls import is_scalar_constant
from unjax.passes.jax_calls.sites import Site

Guess = Callable[[Site], Iterable[Any]]
OMIT: Any = object()  # The argument is left out.
_HIGHEST_ORDER = 8  # Of a difference, which JAX traces one step at a time.


def either(*values: Any) -> Guess:
    return lambda _: values


FLAG, UNLESS = either(OMIT, True), either(OMIT, False)


def operand(position: int, default: Any = OMIT) -> Guess:
    """An operand, which is left out if the site lacks it or it has the function's default."""

    def guess(site: Site) -> list[Any]:
        if position >= len(site.operands):
            return [] if default is OMIT else [OMIT]
        atom = site.operands[position]
        usual = isinstance(atom, Const) and is_scalar_constant(atom) and atom.value == default
        return [OMIT if usual else Operand(position)]

    return guess


def optional(position: int) -> Guess:
    return operand(position, None)


A, B, C, D = map(operand, range(4))


def together(first: Guess, second: Guess) -> Guess:
    return lambda site: [(x, y) for x in first(site) for y in second(site)]


def _unless(value: Any, default: Any) -> Any:
    return OMIT if value == default else value


def dtype(kinds: str = "f") -> Guess:
    """That of the result. It can go without saying only where 64-bit mode is sure to be on."""

    def guess(site: Site) -> list[DType]:
        given = site.results[0].dtype
        return [OMIT if site.x64 and given.bits == 64 and given.kind in kinds else given]

    return guess


def shape(site: Site) -> list[Shape]:
    return [site.results[0].shape]


def sample_shape(event_rank: int = 0) -> Guess:
    """The `shape` of a sampler, which is left out where its parameters give it."""

    def guess(site: Site) -> list[Shape]:
        given = site.results[0].shape
        batch = given[: len(given) - event_rank]
        implied = [x.shape for x in site.types[1:]] or [()]
        return [OMIT, batch] if given in implied else [batch]

    return guess


def size(axis: int) -> Guess:
    return lambda site: [site.results[0].shape[axis]] if site.results[0].shape else []


def _as_axis(axes: Shape, rank: int, default: int | None) -> Any:
    if axes == (tuple(range(rank)) if default is None else (default % max(rank, 1),)):
        return OMIT
    return axes[0] if len(axes) == 1 else None if len(axes) == rank else axes


def reduced_axes(default: int | None = None, position: int = 0) -> Guess:
    """The axes of an operand that some reduction inside runs over."""

    def guess(site: Site) -> list[Any]:
        rank, batch = site.types[position].ndim, bool(site.mapped)
        stated = [axes for axes in site.stated("axes") if all(type(x) is int for x in axes)]
        found = [tuple(sorted(axis - batch for axis in axes)) for axes in stated]
        fitting = [axes for axes in found if all(0 <= axis < rank for axis in axes)]
        return list(dict.fromkeys(_as_axis(axes, rank, default) for axes in fitting)) or [OMIT]

    return guess


def keepdims(site: Site) -> list[bool]:
    return [True if 0 < site.results[0].ndim == site.types[0].ndim else OMIT]


def any_axis(default: int | None = -1, position: int = 0) -> Guess:
    """Each axis of an operand. A `default` of None flattens."""

    def guess(site: Site) -> list[Any]:
        rank = site.types[position].ndim
        usual = 0 if default is None and rank == 1 else default and default % max(rank, 1)
        others = [axis for axis in range(rank) if axis != usual]
        flattens = default is None and rank > 1
        return [*others, OMIT] if flattens else [OMIT, *others]

    return guess


def changed_axis(default: int | None = -1) -> Guess:
    """The axis on which the result's size differs from that of the first operand."""

    def guess(site: Site) -> Iterable[Any]:
        before, after = site.types[0].shape, site.results[0].shape
        changed = tuple(axis for axis, (x, y) in enumerate(zip(before, after)) if x != y)
        if len(before) != len(after) or len(changed) != 1:
            return any_axis(default)(site)
        return [_as_axis(changed, len(before), default)]

    return guess


def shrinkage(site: Site) -> list[int]:
    """By how much one axis gets shorter."""
    lost = sum(site.types[0].shape) - sum(site.results[0].shape)
    return [_unless(lost, 1)] if 0 < lost <= _HIGHEST_ORDER else []


def offset(site: Site) -> list[int]:
    """The number of a diagonal. `triu` compares with one less than it."""
    literals = [x + shift for x in site.integers()[:2] for shift in (0, 1)]
    return [_unless(k, 0) for k in dict.fromkeys([*literals, 0])]


def diagonal_offset(site: Site) -> list[int]:
    """The number of a diagonal that is taken from a matrix or put into one."""
    given, result = site.types[0].shape, site.results[0].shape
    if not given or not result:
        return []
    gaps = [size - result[-1] for size in given[-2:]] + [result[-1] - given[-1]] * (len(given) == 1)
    return [OMIT, *dict.fromkeys(k for gap in gaps if gap > 0 for k in (gap, -gap))]


def rolled(site: Site) -> list[tuple[Any, Any]]:
    """The shift and the axis of a roll, from the pieces that are joined again."""
    joins = [eqn for eqn in site.inside if eqn.op == "concatenate" and len(eqn.inputs) == 2]
    shifts, axes = [], []
    for eqn in joins:
        axis = eqn.attrs["dimension"]
        wrapped, rest = (x.type.shape[axis] for x in eqn.inputs)
        shifts.append(wrapped if wrapped <= rest else -rest)
        axes.append(axis - bool(site.mapped))
    if len(joins) != 1:
        return [(tuple(shifts), tuple(axes))] if joins else []
    is_flat = joins[0].output.type.ndim - bool(site.mapped) == 1
    return [(shifts[0], OMIT if is_flat else axes[0])]


def part(guess: Guess, position: int) -> Guess:
    return lambda site: [found[position] for found in guess(site)]


def pad_width(site: Site) -> list[Any]:
    """Padding that is alike on both sides, and no wider than the array."""
    pairs = list(zip(site.types[0].shape, site.results[0].shape))
    if site.stated("padding_config") or any(not 0 <= y - x <= 2 * x for x, y in pairs):
        return []
    widths = [(after - before) // 2 for before, after in pairs]
    return [widths[0] if len(set(widths)) == 1 else tuple((x, x) for x in widths)] if pairs else []


def stated(key: str, *ops: str, default: Any = OMIT) -> Guess:
    """The values of an attribute inside."""
    return lambda site: [_unless(value, default) for value in site.stated(key, *ops)] or [OMIT]


def first_size(site: Site) -> list[int]:
    return list(site.results[0].shape[:1])


def decimals(site: Site) -> list[int]:
    """The power of ten by which `round` scales. Plain rounding has a shorter spelling."""
    scales = (x for eqn in site.inside if eqn.op == "mul" for x in eqn.inputs)
    values = [x.value.real for x in scales if isinstance(x, Const) and is_scalar_constant(x)]
    return [round(float(np.log10(float(x)))) for x in values[:1] if 0 < x < np.inf]
