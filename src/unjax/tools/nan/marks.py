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

from unjax.analysis.places import is_library as is_library
from unjax.ir import Eqn, Frame, Origin
from unjax.ops.elementwise import POINTWISE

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

    @property
    def route(self) -> list[Eqn]:
        return [site.eqn for site in self.stack()][::-1]

    @property
    def frames(self) -> list[Frame]:
        """The Python calls around it, from the outside in."""
        return [frame for eqn in self.route for frame in eqn.origin.stack]

    @property
    def is_in_library(self) -> bool:
        """Whether a library, and not the user, called the JAX function that made it."""
        owners = [frame.call.owner for frame in self.frames if frame.call.owner != "jax"]
        return owners[-1:] == ["library"]

    @property
    def action(self) -> str | None:
        """The operator or the function on the user's line. None if there is no such line."""
        return next((x.action for x in reversed(self.frames) if x.call.owner == "user"), None)

    @property
    def is_loop(self) -> bool:
        return self.eqn.op in ("scan", "while")

    @property
    def iterations(self) -> tuple[int, ...]:
        """Of the loops around it, and of itself if it is one, from the outside in."""
        return tuple(x.turn or 0 for x in self.stack() if x.is_loop)[::-1]

    @property
    def is_plumbing(self) -> bool:
        """Whether it is part of a library's or JAX's function, and not one that the user called."""
        return self.is_in_library or (bool(self.frames) and not self.eqn.origin.stack)


class Lineage(NamedTuple):
    """What a whole array was computed from."""

    makers: tuple[Site, ...] = ()  # The last few steps, the latest first, but for rearranging.
    spectrum: "Marked | None" = None  # Eigenvalues or singular values, if it is a formula in them.
    given: bool = False  # Whether it depends on the program's arguments.
    has_gaps: bool = False  # Whether that formula subtracts the spectrum from itself.


_UNKNOWN = Lineage()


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


@dataclass(slots=True, eq=False)
class Marked:
    value: NDArray[Any]
    marks: Marks | None = None  # None if every element is finite.
    # Only for the births that are still in `marks`, so that the others are freed.
    trails: Mapping[int, Trail] = field(default_factory=dict)
    lineage: Lineage = _UNKNOWN

    def all_marks(self) -> Marks:
        return np.full(self.value.shape, CLEAN) if self.marks is None else self.marks

    def like(self, value: Any, marks: Any, trails: Mapping[int, Trail] | None = None) -> "Marked":
        """The same elements, or some of them, in another arrangement."""
        marks = None if marks is None else np.asarray(marks)
        known = self.trails if trails is None else trails
        kept = {} if marks is None else {birth: known[birth] for birth in births_in(marks)}
        return Marked(np.asarray(value), marks if kept else None, kept, self.lineage)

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

    @property
    def element(self) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(self.position, self.birth.value.shape)))

    @property
    def is_nan(self) -> bool:
        return bool(np.isnan(self.birth.value.flat[self.position]))

    def operands(self) -> tuple[Any, ...] | None:
        """Those of the element, if the equation works element by element."""
        birth = self.birth
        if birth.site is None or birth.site.eqn.op not in POINTWISE:
            return None
        return tuple(
            np.broadcast_to(x.value, birth.value.shape)[self.element] for x in birth.operands
        )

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


def faults_in(arrays: Sequence[Marked]) -> Iterator[Fault]:
    """The first element of each birth in each array."""
    for array in arrays:
        marks = array.all_marks()
        for birth in array.trails:
            yield Fault.of(int(marks[marks >> POSITION_BITS == birth].min()), array.trails)


def joined_trails(arrays: Sequence[Marked]) -> dict[int, Trail]:
    return {birth: trail for array in arrays for birth, trail in array.trails.items()}


def stacked(rows: Sequence[Marked]) -> Marked:
    trails = joined_trails(rows)
    marks = np.stack([row.all_marks() for row in rows]) if trails else None
    whole = rows[0].like(np.stack([row.value for row in rows]), marks, trails)
    makers = {tuple(site.eqn for site in row.lineage.makers[:1]) for row in rows}
    given = any(row.lineage.given for row in rows)
    whole.lineage = Lineage(whole.lineage.makers if len(makers) == 1 else (), None, given)
    return whole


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
            number: Trail(known[number].birth, birth.site, known[number])
            for number in births_in(marks)
        }
        for kind, born in ((0, nan & ~handed_on), (INFINITE, infinite & ~handed_on)):
            if born.any():
                first = kind | (self._first + self._count * self._stride) << POSITION_BITS
                self._count += 1
                marks[born] = first + np.flatnonzero(born)
                trails[first >> POSITION_BITS] = Trail(birth, birth.site)
        return Marked(value, marks, trails)
