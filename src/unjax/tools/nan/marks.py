"""Arrays that know where each of their NaNs and infinities was born.

A mark is an integer: the number of a birth, and then the position of the element that was born.
Earlier births have lower numbers, and every NaN's is below every infinity's. So where several
elements flow into one, the least of their marks is the one to keep.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Eqn, Origin

Marks = NDArray[np.int64]

CLEAN = np.iinfo(np.int64).max
INFINITE = 1 << 62
POSITION_BITS = 32


class Site(NamedTuple):
    """One execution of an equation."""

    eqn: Eqn
    outer: "Site | None" = None
    turn: int | None = None  # The iteration, branch or shard that is running inside it.

    def stack(self) -> Iterator["Site"]:
        """This site and those around it, from the inside out."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.outer

    @property
    def origin(self) -> Origin:
        """The user's line. An equation inside a library's jitted function takes its call's."""
        placed = [site.eqn.origin for site in self.stack() if site.eqn.origin.line is not None]
        own = [origin for origin in placed if not is_library(origin.file)]
        return next(iter(own + placed), self.eqn.origin)

    @property
    def backward(self) -> bool:
        return any(site.eqn.origin.backward for site in self.stack())


def is_library(file: str | None) -> bool:
    return file is not None and ("site-packages" in file or "dist-packages" in file)


@dataclass(frozen=True, slots=True, eq=False)
class Birth:
    """An equation or an argument that gave NaNs, or infinities, which it did not inherit."""

    site: Site | None
    value: NDArray[Any]
    operands: Sequence["Marked"] = ()
    inherited: Marks | None = None  # For a new NaN, the infinity that it was made from.
    argument: str | None = None


class Trail(NamedTuple):
    """The equations that have carried a birth this far, as a list from the latest back."""

    birth: Birth
    site: Site | None
    previous: "Trail | None" = None
    mask: Site | None = None  # A selection that made a zero, which failed to cancel it.


@dataclass(slots=True, eq=False)
class Marked:
    value: NDArray[Any]
    marks: Marks | None = None  # None if every element is finite.
    # Only for the births that are still in `marks`, so that the others are freed.
    trails: Mapping[int, Trail] = field(default_factory=dict)
    maker: Site | None = None  # What computed the values, before they were moved about.
    mask: Site | None = None  # The selection that its zeros come from.

    def all_marks(self) -> Marks:
        return np.full(self.value.shape, CLEAN) if self.marks is None else self.marks

    def like(self, value: Any, marks: Any, trails: Mapping[int, Trail] | None = None) -> "Marked":
        """The same elements, or some of them, in another arrangement."""
        marks = None if marks is None else np.asarray(marks)
        known = self.trails if trails is None else trails
        kept = {} if marks is None else {birth: known[birth] for birth in births_in(marks)}
        return Marked(np.asarray(value), marks if kept else None, kept, self.maker, self.mask)

    def row(self, index: int) -> "Marked":
        marks = None if self.marks is None else self.marks[index, ...]
        return self.like(self.value[index, ...], marks)


class Fault(NamedTuple):
    """One element of one birth."""

    trail: Trail
    position: int

    @staticmethod
    def of(mark: int, trails: Mapping[int, Trail]) -> "Fault":
        return Fault(trails[mark >> POSITION_BITS], mark % (1 << POSITION_BITS))

    @property
    def birth(self) -> Birth:
        return self.trail.birth

    def source(self) -> "Fault | None":
        """The infinity that this NaN was made from."""
        inherited = self.birth.inherited
        mark = CLEAN if inherited is None else int(inherited.flat[self.position])
        return None if mark == CLEAN else Fault.of(mark, joined_trails(self.birth.operands))

    def path(self) -> list[Site]:
        sites, trail = [], self.trail
        while trail.previous is not None:
            sites.append(trail.site)
            trail = trail.previous
        return [site for site in (trail.site, *reversed(sites)) if site is not None]


def births_in(marks: Marks) -> list[int]:
    births: list[int] = np.unique(marks[marks != CLEAN] >> POSITION_BITS).tolist()
    return births


def joined_trails(arrays: Sequence[Marked]) -> dict[int, Trail]:
    return {birth: trail for array in arrays for birth, trail in array.trails.items()}


def stacked(rows: Sequence[Marked]) -> Marked:
    trails = joined_trails(rows)
    marks = np.stack([row.all_marks() for row in rows]) if trails else None
    return rows[0].like(np.stack([row.value for row in rows]), marks, trails)


class Registry:
    """Numbers the births. Shards that run at once take turns, so the order is always the same."""

    def __init__(self, first: int = 0, stride: int = 1) -> None:
        self._first, self._stride, self._count = first, stride, 0

    def split(self, ways: int) -> list["Registry"]:
        start = self._first + self._count * self._stride
        return [Registry(start + way * self._stride, self._stride * ways) for way in range(ways)]

    def join(self, parts: Sequence["Registry"]) -> None:
        self._count += len(parts) * max(part._count for part in parts)

    def mark(self, birth: Birth) -> Marked:
        """Marks the elements of `birth.value` that are not finite, as inherited or as new."""
        value, known = birth.value, joined_trails(birth.operands)
        inherited = np.full(value.shape, CLEAN) if birth.inherited is None else birth.inherited
        nan = np.isnan(value)
        infinite = np.isinf(value) & ~nan
        from_nan = inherited < INFINITE
        handed_on = (nan & from_nan) | (infinite & ~from_nan & (inherited != CLEAN))
        marks = np.where(handed_on, inherited, CLEAN)
        trails = {
            number: Trail(known[number].birth, birth.site, known[number], known[number].mask)
            for number in births_in(marks)
        }
        for kind, born in ((0, nan & ~handed_on), (INFINITE, infinite & ~handed_on)):
            if born.any():
                first = kind | (self._first + self._count * self._stride) << POSITION_BITS
                self._count += 1
                marks[born] = first + np.flatnonzero(born)
                trails[first >> POSITION_BITS] = Trail(birth, birth.site)
        return Marked(value, marks, trails)
