"""Finds the marked equations of a jaxpr, and joins those that `grad` made of one call.

    y, saved = f_forward(x); z = g(y); dx = f_backward(saved, 1.0)
    ->   y, dx = {f_forward; f_backward}(x, 1.0); z = g(y)

Compiled as one function, the halves fuse, and what one saved for the other need not be stored.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend import core


class Mark(str):
    """The name of a `jit` that is to run as C. Each decorated function has its own."""

    has_warned = False


class Group(NamedTuple):
    mark: Mark
    eqns: tuple[Any, ...]
    operands: tuple[Any, ...]
    results: tuple[Any, ...]


def mark_of(eqn: Any) -> Mark | None:
    name = eqn.params.get("name")
    return name if isinstance(name, Mark) else None


def grouped(jaxpr: Any) -> Iterator[Any]:
    """The equations in an order that can run, with a `Group` in place of the marked ones."""
    steps: list[list[Any]] = []
    makers: dict[Any, list[Any]] = {}  # The step of each result of a marked equation.
    for eqn in jaxpr.eqns:
        steps.append(step := [eqn])
        if mark_of(eqn) is None:
            continue
        for earlier in {id(y): y for x in _operands(step) if (y := makers.get(x))}.values():
            if _are_of_one_call(earlier, step):
                _join(steps, earlier, step)
        makers |= dict.fromkeys(_results(step), step)
    uses = _uses(jaxpr)
    for step in steps:
        mark = mark_of(step[0])
        yield step[0] if mark is None else _group(mark, step, uses)


def is_collective(eqn: Any) -> bool:
    """Whether it reaches other shards, at any depth, and has no other effect."""
    return {type(effect).__name__ for effect in eqn.effects} == {"NamedAxisEffect"}


def between_collectives(mark: Mark, jaxpr: Any) -> Iterator[Any]:
    """The collectives, and as few `Group`s of the other equations as their order allows."""
    stages: dict[int, list[Any]] = {}  # Collectives have the odd ones.
    ready: dict[Any, int] = {}
    for eqn in jaxpr.eqns:
        stage = max((ready.get(x, 0) for x in _operands([eqn])), default=0)
        stages.setdefault(stage + is_collective(eqn), []).append(eqn)
        ready |= dict.fromkeys(eqn.outvars, stage + 2 * is_collective(eqn))
    uses = _uses(jaxpr)
    for stage, eqns in sorted(stages.items()):
        yield from eqns if stage % 2 else [_group(mark, eqns, uses)]


def _uses(jaxpr: Any) -> Counter[Any]:
    return Counter([*_operands(jaxpr.eqns), *_variables(jaxpr.outvars)])


def _variables(atoms: Iterable[Any]) -> list[Any]:
    return [x for x in atoms if not isinstance(x, core.Literal)]


def _operands(eqns: Sequence[Any]) -> list[Any]:
    return _variables(x for eqn in eqns for x in eqn.invars)


def _results(eqns: Sequence[Any]) -> list[Any]:
    return [x for eqn in eqns for x in eqn.outvars]


def _are_of_one_call(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """No code may come twice, or a Python loop of calls would become one long function."""
    eqns = [*first, *second]
    is_distinct = len({id(eqn.params["jaxpr"]) for eqn in eqns}) == len(eqns)
    return is_distinct and mark_of(first[0]) is mark_of(second[0])


def _join(steps: list[list[Any]], first: list[Any], second: list[Any]) -> None:
    """Moves `first` down into `second`, and what needs it after them, if nothing is in the way."""
    start, end = (_position(steps, x) for x in (first, second))
    tainted, before, after = set(_results(first)), [], []
    for step in steps[start + 1 : end]:
        if tainted.isdisjoint(_operands(step)):
            before.append(step)
        else:
            after.append(step)
            tainted.update(_results(step))
    late = tainted.difference(_results(first))
    moved = [eqn for step in (first, second, *after) for eqn in step]
    if late.isdisjoint(_operands(second)) and not any(eqn.effects for eqn in moved):
        second[:0] = first
        steps[start : end + 1] = [*before, second, *after]


def _position(steps: Sequence[Any], step: Any) -> int:
    return next(at for at in reversed(range(len(steps))) if steps[at] is step)


def _group(mark: Mark, eqns: Sequence[Any], uses: Counter[Any]) -> Group:
    made, uses_inside = _results(eqns), Counter(_operands(eqns))
    inside = set(made)
    atoms = (x for eqn in eqns for x in eqn.invars)
    operands = {id(x): x for x in atoms if isinstance(x, core.Literal) or x not in inside}
    results = tuple(x for x in made if uses[x] > uses_inside[x])
    return Group(mark, tuple(eqns), tuple(operands.values()), results)
