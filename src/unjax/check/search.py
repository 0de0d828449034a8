"""Finds the first equation whose result differs, inside calls, branches and loops too."""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from unjax.check.closeness import Array, difference, nudged
from unjax.check.subjects import Step, Subject
from unjax.errors import UnjaxError
from unjax.ir import Const
from unjax.ops.control import split_at

_NEIGHBOURS = 3
_MOST_EXPOSED_BYTES = 1 << 30
_MOST_ITERATIONS = 1000
_CALLS = (
    "jit",
    "call",
    "closed_call",
    "eval_jaxpr",
    "remat2",
    "custom_jvp_call",
    "custom_vjp_call",
)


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
    owners = _exposed(subject.steps())
    probe = subject.returning(list(owners))
    found = first_difference(probe, leaves, tolerance)
    if found is None or found[0] >= len(owners):
        return None
    step = list(owners.values())[found[0]]
    values = dict(zip(subject.variables()[0], leaves)) | dict(zip(owners, probe.expected(leaves)))
    culprit = Culprit(step.primitive, step.place, found[1])
    if not all(isinstance(x, Const) or x in values for x in step.inputs):
        return culprit
    operands = [x.value if isinstance(x, Const) else values[x] for x in step.inputs]
    try:
        for body, args, label in _runs(step, operands):
            if first_difference(body, args, tolerance) and (
                inner := find_culprit(body, args, tolerance)
            ):
                return inner._replace(place=inner.place or step.place, within=inner.within + label)
    except UnjaxError:
        pass  # A body need not be a program that the target takes by itself.
    return culprit


def _exposed(steps: Sequence[Step]) -> dict[Hashable, Step]:
    """The intermediate values, in order, less the largest if they would not fit in memory."""
    sizes = {x: type.nbytes for step in steps for x, type in step.outputs.items()}
    total = sum(sizes.values())
    for variable in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if total > _MOST_EXPOSED_BYTES:
            total -= sizes.pop(variable)
    return {x: step for step in steps for x in step.outputs if x in sizes}


_Run = tuple[Subject, Sequence[Array], tuple[str, ...]]


def _runs(step: Step, operands: Sequence[Array]) -> Iterator[_Run]:
    """Each time that the equation runs a body, with the arguments that the reference gives it."""
    if step.primitive in _CALLS:
        yield step.bodies()[0], operands, ()
    elif step.primitive == "cond":
        branches = step.bodies()
        taken = min(max(int(operands[0]), 0), len(branches) - 1)
        yield branches[taken], operands[1:], (f"branch {taken} of the cond",)
    elif step.primitive == "scan":
        yield from _scan_runs(step, operands)
    elif step.primitive == "while":
        yield from _while_runs(step, operands)


def _scan_runs(step: Step, operands: Sequence[Array]) -> Iterator[_Run]:
    settings, (body,) = step.settings, step.bodies()
    consts, carry, xs = split_at(operands, settings["num_consts"], settings["num_carry"])
    order = range(settings["length"])[:: -1 if settings["reverse"] else 1]
    for iteration in order[:_MOST_ITERATIONS]:
        args = [*consts, *carry, *(x[iteration, ...] for x in xs)]
        yield body, args, (f"iteration {iteration} of the scan",)
        carry = body.expected(args)[: len(carry)]


def _while_runs(step: Step, operands: Sequence[Array]) -> Iterator[_Run]:
    settings, (cond, body) = step.settings, step.bodies()
    for_cond, for_body, carry = split_at(
        operands, settings["cond_nconsts"], settings["body_nconsts"]
    )
    for iteration in range(_MOST_ITERATIONS):
        label = (f"iteration {iteration} of the while loop",)
        yield cond, [*for_cond, *carry], label
        if not cond.expected([*for_cond, *carry])[0].all():
            return
        yield body, [*for_body, *carry], label
        carry = body.expected([*for_body, *carry])
