"""Finds runs: equations that come again and again, wired the same way each time.

In a run, each operand of an iteration is one of these:

    a link      made in the same iteration, or in one of the last two, which then carries it
    a constant  the same value in every iteration
    a column    another value in each, all of them made before the run
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from unjax.ir import Atom, Eqn, Var
from unjax.passes.structure.periods import FEWEST_ITERATIONS, Stretch

_FARTHEST = 2  # Iterations that a value may be carried.


class Link(NamedTuple):
    step: int  # The position of the equation in its iteration.
    output: int
    distance: int  # In iterations.


Slot = tuple[int, int]  # A step and the position of one of its operands.


@dataclass(slots=True, eq=False)
class Run:
    start: int
    iterations: list[Sequence[Eqn]]
    links: dict[Slot, Link]
    initial: dict[Link, Atom]  # For what is carried.
    outside: dict[Slot, tuple[Atom, ...]]  # The other operands, in each iteration.

    @property
    def stop(self) -> int:
        return self.start + len(self.iterations) * len(self.iterations[0])

    def value(self, link: Link, iteration: int) -> Atom:
        """What an iteration reads through the link. One past the last reads the final carry."""
        if link.distance > iteration:
            return self.initial[link._replace(distance=link.distance - iteration)]
        return self.iterations[iteration - link.distance][link.step].outputs[link.output]


def source_of(eqn: Eqn) -> tuple[int] | None:
    """Stands for the instruction that made it. A printed jaxpr does not say."""
    return (eqn.origin.frames[-1].place,) if eqn.origin.frames else None


class Wiring:
    """Knows where each value of a block is made."""

    def __init__(self, eqns: Sequence[Eqn]) -> None:
        self.eqns = eqns
        self._made: dict[Atom, tuple[int, int]] = {
            x: (at, n) for at, eqn in enumerate(eqns) for n, x in enumerate(eqn.outputs)
        }

    def position(self, atom: Atom) -> int:
        return self._made.get(atom, (-1,))[0] if type(atom) is Var else -1

    def output_of(self, atom: Atom) -> int:
        """Which of its equation's results it is."""
        return self._made[atom][1]

    def runs(self, stretch: Stretch) -> Iterator[Run]:
        """Those in a stretch whose operations repeat, the last one first."""
        first, period = stretch.start + self._best_shift(stretch), stretch.period
        stop = first + (stretch.stop - first) // period * period
        while stop - first >= FEWEST_ITERATIONS * period:
            run = self.longest(first, stop, period)
            if run is None:
                stop -= period
            else:
                yield run
                stop = run.start

    def _best_shift(self, stretch: Stretch) -> int:
        """Where to cut: where few values are carried; then at an end, or after an assignment."""
        start, stop, period = stretch
        first_use = stop - period
        longest: dict[tuple[int, int], int] = {}
        for at in range(first_use, stop):
            for x in self.eqns[at].inputs:
                if (made := self.position(x)) >= max(start, at - _FARTHEST * period):
                    key = (made - start) % period, self.output_of(x)
                    longest[key] = max(longest.get(key, 0), at - made)
        changes = [0] * ((_FARTHEST + 1) * period + 2)
        for (made, _), distance in longest.items():
            changes[made + 1] += 1
            changes[made + distance + 1] -= 1
        alive, slack = list(accumulate(changes)), (stop - start) % period

        def cost(shift: int) -> tuple[int, ...]:
            loses = shift > slack
            is_assigned = any(x.chosen for x in self.eqns[start + shift + period - 1].outputs)
            is_too_few = stretch.count - loses < FEWEST_ITERATIONS
            carried = sum(alive[shift::period])
            return (
                is_too_few,
                carried + loses,
                shift not in (0, slack),
                shift != slack,
                not is_assigned,
            )

        return min(range(period), key=cost)

    def longest(self, first: int, stop: int, period: int) -> Run | None:
        """The run that ends at `stop`, and is wired as its last iteration is."""
        links: dict[Slot, Link] = {}
        others: list[Slot] = []
        last = stop - period
        for step, eqn in enumerate(self.eqns[last:stop]):
            for position, x in enumerate(eqn.inputs):
                made = self.position(x)
                if made >= max(first, last - _FARTHEST * period):
                    back, source = divmod(made - last, period)
                    links[step, position] = Link(source, self.output_of(x), -back)
                else:
                    others.append((step, position))
        start, newest = stop, -1
        while start > first and self._links_hold(links, start - period, stop, period):
            read = (self.eqns[start - period + step].inputs[at] for step, at in others)
            newest = max([newest, *map(self.position, read)])
            if newest >= start - period:
                break
            start -= period
        latest = min(start + _FARTHEST * period, stop - FEWEST_ITERATIONS * period)
        for begin in range(start, latest + 1, period):
            iterations = [self.eqns[at : at + period] for at in range(begin, stop, period)]
            initial = self._initial(links, iterations, begin)
            if initial is not None:
                outside = {x: tuple([row[x[0]].inputs[x[1]] for row in iterations]) for x in others}
                return Run(begin, iterations, links, initial, outside)
        return None

    def _links_hold(self, links: dict[Slot, Link], start: int, stop: int, period: int) -> bool:
        """Whether all that is linked to the iteration at `start` does read its values."""
        eqns = self.eqns
        for (step, position), (source, output, distance) in links.items():
            reader = start + distance * period + step
            made = eqns[start + source].outputs[output]
            if reader < stop and eqns[reader].inputs[position] is not made:
                return False
        return True

    def _initial(
        self, links: dict[Slot, Link], iterations: Sequence[Sequence[Eqn]], start: int
    ) -> dict[Link, Atom] | None:
        """What the first iterations read in place of carried values, if they agree on that."""
        initial: dict[Link, Atom] = {}
        for (step, position), link in links.items():
            for iteration in range(link.distance):
                atom = iterations[iteration][step].inputs[position]
                known = initial.setdefault(link._replace(distance=link.distance - iteration), atom)
                if known != atom or self.position(atom) >= start:
                    return None
        return dict(sorted(initial.items(), key=lambda pair: pair[0]))
