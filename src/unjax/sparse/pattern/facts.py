"""What is known about each element of an array before the program runs."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from unjax.evaluate.interpreter import Array
from unjax.ir import Shape, Type

Sources = frozenset[int]
NOTHING: Sources = frozenset()
# How far an element's value is known. `0 * x` is VANISHING: it is zero unless it is NaN, so it
# takes a term out of a sum, but decides no comparison.
UNKNOWN, VANISHING, EXACT = np.arange(3, dtype=np.int8)


def at_shape(value: Any, shape: Shape) -> Array:
    """`np.broadcast_to` alone would take much of the time of a long loop."""
    array = np.asarray(value)
    return array if array.shape == shape else np.broadcast_to(array, shape)


class Facts(NamedTuple):
    """Arrays of the value's shape. None stands for no sources, or for no known element."""

    sources: Array | None = None  # For each element, the set of the columns that it depends on.
    values: Array | None = None
    certainty: Array | None = None

    @staticmethod
    def of_constant(array: Array) -> "Facts":
        return Facts(None, array, at_shape(EXACT, array.shape))

    @property
    def is_blank(self) -> bool:
        return self.sources is None and self.values is None

    def exactly(self) -> Array | None:
        """The values, if all are known."""
        is_known = self.certainty is not None and (self.certainty == EXACT).all()
        return self.values if is_known else None

    def zeros(self, shape: Shape) -> Array:
        if self.values is None:
            return at_shape(False, shape)
        return at_shape((self.certainty != UNKNOWN) & (self.values == 0), shape)

    def map(self, move: Callable[[Array], Any]) -> "Facts":
        """After a function that only moves elements."""
        return Facts(*(None if x is None else np.asarray(move(x), x.dtype) for x in self))

    def filled(self, type: Type) -> tuple[Array, Array, Array]:
        defaults = NOTHING, np.zeros((), type.dtype.numpy), UNKNOWN
        sources, values, certainty = (
            at_shape(default if x is None else x, type.shape) for x, default in zip(self, defaults)
        )
        return sources, values, certainty


def with_zeros(sources: Array | None, zeros: Array, type: Type) -> Facts:
    """A value of which only the zeros are known."""
    if not zeros.any():
        return Facts(sources)
    values = np.broadcast_to(np.zeros((), type.dtype.numpy), type.shape)
    return Facts(sources, values, np.where(zeros, VANISHING, UNKNOWN))


def assembled(parts: Sequence[Facts], types: Sequence[Type], build: Callable[..., Array]) -> Facts:
    """After `build`, which moves the elements of several arrays into one."""
    sources, values, certainty = zip(*map(Facts.filled, parts, types))
    found = build(*sources) if any(x.sources is not None for x in parts) else None
    if all(x.values is None for x in parts):
        return Facts(found)
    return Facts(found, build(*values), build(*certainty))


def either(first: Facts, second: Facts, type: Type) -> Facts:
    """What holds for a value that is one of the two."""
    sources = united([first.sources, second.sources], type.shape)
    if first.certainty is None or second.certainty is None:
        return Facts(sources)
    least = np.minimum(first.certainty, second.certainty)
    return Facts(sources, first.values, np.where(first.values == second.values, least, UNKNOWN))


def are_same(first: Facts, second: Facts, type: Type) -> bool:
    (sources, values, certainty), others = first.filled(type), second.filled(type)
    is_same_value = (values == others[1]) | (certainty == UNKNOWN)
    return bool((is_same_value & (certainty == others[2])).all() and (sources == others[0]).all())


def _union(first: Sources, second: Sources) -> Sources:
    """It is one of the two where it can be, so that many elements share a large set."""
    if first is second or second <= first:
        return first
    return second if first <= second else first | second


def union_function() -> np.ufunc:
    """Each pair of sets is united once, however often it comes."""
    return np.frompyfunc(functools.cache(_union), 2, 1)


def united(arrays: Iterable[Array | None], shape: Shape) -> Array | None:
    """Element by element, with broadcasting."""
    given = [x for x in arrays if x is not None]
    if not given:
        return None
    total = given[0] if len(given) == 1 else functools.reduce(union_function(), given)
    return at_shape(total, shape)


def united_along(sources: Array, axes: Sequence[int]) -> Array:
    """These axes go."""
    kept = [axis for axis in range(sources.ndim) if axis not in axes]
    shape = [sources.shape[axis] for axis in kept]
    count = math.prod(sources.shape[axis] for axis in axes)
    rows = sources.transpose([*kept, *axes]).reshape(math.prod(shape), count)
    unite = functools.cache(lambda sets: NOTHING.union(*sets))
    totals = (unite(frozenset(row.tolist())) for row in rows)
    return np.fromiter(totals, object, len(rows)).reshape(shape)


def where(mask: Array, sources: Array | None) -> Array | None:
    """No sources for the elements outside the mask."""
    if sources is None or mask.all():
        return sources
    return np.where(mask, sources, np.asarray(NOTHING)) if mask.any() else None
