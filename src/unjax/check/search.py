"""Finds the first equation whose result differs, inside calls, branches and loops too."""

import contextlib
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from unjax.check.closeness import Array, difference, nudged
from unjax.check.subjects import Step, Subject
from unjax.errors import UnjaxError
from unjax.evaluate.interpreter import Interpreter
from unjax.ir import Atom, Block, Const, Eqn

_NEIGHBOURS = 3
_MOST_EXPOSED_BYTES = 1 << 30
_MOST_ITERATIONS = 1000
_TURNS = {
    "cond": "branch {} of the cond",
    "scan": "iteration {} of the scan",
    "while": "iteration {} of the while loop",
}


class Culprit(NamedTuple):
    primitive: str
    place: str
    detail: str
    within: tuple[str, ...] = ()  # Innermost first, such as "iteration 3 of the scan".


def first_difference(
    subject: Subject, leaves: Sequence[Array], tolerance: float
) -> tuple[int, str] | None:
    """The position of the first result that differs, and how it does."""
    got, expected = subject.got(leaves), subject.expected(leaves)
    neighbours: list[list[Array]] = []
    for position, (x, y) in enumerate(zip(got, expected, strict=True)):
        if difference(x, y, tolerance):
            neighbours = neighbours or [
                subject.expected(nudged(leaves, n)) for n in range(_NEIGHBOURS)
            ]
            if detail := difference(x, y, tolerance, [results[position] for results in neighbours]):
                return position, detail
    return None


def find_culprit(subject: Subject, leaves: Sequence[Array], tolerance: float) -> Culprit | None:
    """Runs both sides with every intermediate value as a result."""
    block, steps = subject.body, _exposed(subject)
    probe = subject.part(block, steps)
    found = first_difference(probe, leaves, tolerance)
    if found is None or found[0] >= len(steps):
        return None
    step = steps[found[0]]
    culprit = Culprit(step.primitive, step.place, found[1])
    values: dict[Atom, Array] = dict(zip([x.value for x in steps], probe.expected(leaves)))
    values.update(zip(block.params, leaves))
    eqn = next((eqn for eqn in block.eqns if step.value in eqn.outputs), None)
    if eqn is None or not all(isinstance(x, Const) or x in values for x in eqn.inputs):
        return culprit
    replay = _Replay(subject, tolerance)
    with contextlib.suppress(UnjaxError):
        replay.step(eqn, [x.value if isinstance(x, Const) else values[x] for x in eqn.inputs])
    inner = replay.culprit
    return inner._replace(place=inner.place or step.place) if inner else culprit


def _exposed(subject: Subject) -> list[Step]:
    """The intermediate arrays, in order, less the largest if they would not fit in memory."""
    used = subject.body.use_counts()
    steps = [x for x in subject.steps() if x.value in used and not x.value.type.ref]
    sizes = {
        at: x.value.type.nbytes for at, x in enumerate(steps) if x.value.type.dtype.kind != "t"
    }
    total = sum(sizes.values())
    for position in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total > _MOST_EXPOSED_BYTES:
            total -= sizes.pop(position)
    return [steps[position] for position in sizes]


class _Replay(Interpreter[Array]):
    """Runs an equation on the reference, and compares each body that it enters.

    It ends with an `UnjaxError` once it has a culprit, or cannot go on: the target need not take a
    body by itself.
    """

    def __init__(self, subject: Subject, tolerance: float) -> None:
        super().__init__()
        self._part, self._tolerance, self._entered = cache(subject.part), tolerance, 0
        self.culprit: Culprit | None = None

    def compute(self, eqn: Eqn, operands: Sequence[Array]) -> Sequence[Array]:
        raise UnjaxError("there is no body to look into")

    def enter(
        self, eqn: Eqn, block: Block, args: Sequence[Array], turn: int | None
    ) -> Sequence[Array]:
        body, tolerance = self._part(block), self._tolerance
        inner = first_difference(body, args, tolerance) and find_culprit(body, args, tolerance)
        if inner:
            label = [_TURNS[eqn.op].format(turn)] if eqn.op in _TURNS else []
            self.culprit = inner._replace(within=(*inner.within, *label))
        self._entered += block is not eqn.attrs.get("cond")
        if inner or self._entered > _MOST_ITERATIONS:
            raise UnjaxError("the search is over")
        return body.expected(args)[: len(block.results)]
