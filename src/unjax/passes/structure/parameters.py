"""Finds which of a Python function's parameters each operand of its call was.

No frame is alive by now, but the bytecode shows which parameters an instruction reads. An operand
is taken for one of those that the first instruction to use it reads.
"""

from collections.abc import Iterator, Mapping, Sequence, Set
from itertools import groupby
from typing import Any

from unjax.ir import Atom, Eqn, Var
from unjax.ops.elementwise import POINTWISE
from unjax.source.hints import hint_for


class Signatures:
    """All calls of a function take their operands in one order, which the first call decides."""

    def __init__(self, leaves: Set[Var]) -> None:
        self._leaves = leaves
        self._given: dict[tuple[str, Var], str] = {}  # To a forward half, by the function's name.
        self._known: dict[Any, list[tuple[int, str]]] = {}

    def of(
        self, eqns: Sequence[Eqn], operands: Sequence[Var], depth: int, producers: Mapping[Var, Eqn]
    ) -> list[tuple[Var, str]]:
        """The operands in that order, with names. `depth` is that of the call among the frames."""
        call = eqns[0].origin.frames[depth].call
        key = call.file, call.name, call.backward, *(x.type.dtype for x in operands)
        if key not in self._known:
            sources = [producers.get(x) for x in operands]
            is_gradient = [bool(call.backward and x and x.origin.backward) for x in sources]
            if call.backward:
                names = {
                    x: self._given[call.name, x] for x in operands if (call.name, x) in self._given
                }
            else:
                names = _names(call.parameters, eqns, operands, depth, self._leaves)

            def position(at: int) -> tuple[bool, bool, int]:
                name = names.get(operands[at])
                place = (*call.parameters, name).index(name)
                return operands[at] not in self._leaves, is_gradient[at], place

            def name(at: int) -> str:
                own = operand_name(operands[at], sources[at], call.backward)
                return names.get(operands[at], own)

            self._known[key] = [(at, name(at)) for at in sorted(range(len(operands)), key=position)]
        named = [(operands[at], name) for at, name in self._known[key]]
        self._given.update(((call.name, x), name) for x, name in named if not call.backward)
        return named


def operand_name(operand: Var, source: Eqn | None, backward: bool) -> str:
    is_gradient = backward and source and source.origin.backward and operand.type.dtype.is_inexact
    return "grad" if is_gradient else hint_for(operand, source)


def _names(
    signature: Sequence[str],
    eqns: Sequence[Eqn],
    operands: Sequence[Var],
    depth: int,
    leaves: Set[Var],
) -> dict[Var, str]:
    found = {x: x.name for x in operands if x.name in signature and x.name}
    waiting = set(operands) - found.keys()
    for frame, group in groupby(eqns, lambda eqn: eqn.origin.frames[depth]):
        instruction = list(group)
        inputs = _inputs(instruction)
        new = [x for x in dict.fromkeys(inputs) if type(x) is Var and x in waiting]
        waiting.difference_update(new)
        free = [name for name in frame.reads if name in signature and name not in found.values()]
        if len(new) != len(free):
            new = [x for x in new if x not in leaves]
        for var, name in _matched(instruction[-1], inputs, new, free):
            if name not in found.values():
                found[var] = name
    if len(operands) == 1 and not found and leaves.isdisjoint(operands):
        found.update(zip(operands, (name for name in signature if name != "self")))
    return found


def _inputs(instruction: Sequence[Eqn]) -> list[Atom]:
    """What an instruction reads, in the order of its last equation's operands."""
    sources: dict[Atom, list[Atom]] = {}
    inputs: list[Atom] = []
    for eqn in instruction:
        parts = (sources.get(x, [x]) if type(x) is Var else [x] for x in eqn.inputs)
        inputs = list(dict.fromkeys(x for part in parts for x in part))
        sources.update(dict.fromkeys(eqn.outputs, inputs))
    return inputs


def _matched(
    last: Eqn, inputs: Sequence[Atom], new: Sequence[Var], free: Sequence[str]
) -> Iterator[tuple[Var, str]]:
    if last.op == "call":
        given = zip(last.inputs, last.attrs["body"].params)
        passed = {x: param.name for x, param in given if x in new and param.name in free}
        yield from ((x, passed[x]) for x in new if x in passed)
        new, free = (
            [x for x in new if x not in passed],
            [x for x in free if x not in passed.values()],
        )
    if len(new) == len(free):
        yield from zip(new, free)
    elif len(new) == 1 and free:
        is_right = last.op in POINTWISE and len(inputs) > 1 and inputs[-1] is new[0]
        yield new[0], free[-1 if is_right else 0]
