"""Numbers the equations, so that a line of generated code can be traced back to them."""

import dataclasses
from collections.abc import Sequence

from unjax.ir import Block, Eqn, Function, Origin, Var


class _Line(int):
    """A line number that knows its equation. Passes keep an origin when they replace all else."""

    equation: int


def bodies_of(eqn: Eqn) -> list[tuple[str, Block]]:
    """The blocks of an equation by name, without its derivative rules."""
    named = [(key, value) for key, value in eqn.attrs.items() if isinstance(value, Block)]
    return named + [(f"branch {at}", x) for at, x in enumerate(eqn.attrs.get("branches", ()))]


class Numbering:
    """`function` is a copy of the given one, which every target writes in the same words."""

    def __init__(self, function: Function) -> None:
        self.eqns: list[Eqn] = []
        self.number: dict[Eqn, int] = {}
        self._by_result: dict[Var, int] = {}
        self._copies: dict[Block, Block] = {}
        self.function = dataclasses.replace(function, body=self._copy(function.body))

    def find(self, origin: Origin, results: Sequence[Var]) -> int | None:
        """The number of the equation that another one was made from."""
        known = (self._by_result[var] for var in results if var in self._by_result)
        return next(known, origin.line.equation if isinstance(origin.line, _Line) else None)

    def _copy(self, block: Block) -> Block:
        if block not in self._copies:
            self._copies[block] = Block(
                block.params, tuple(map(self._add, block.eqns)), block.results
            )
        return self._copies[block]

    def _add(self, eqn: Eqn) -> Eqn:
        attrs = {key: self._copy(x) if isinstance(x, Block) else x for key, x in eqn.attrs.items()}
        if "branches" in attrs:
            attrs["branches"] = tuple(map(self._copy, eqn.attrs["branches"]))
        number, origin = len(self.eqns), eqn.origin
        if origin.line is not None:
            line = _Line(origin.line)
            line.equation, origin = number, origin._replace(line=line)
        copy = Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, origin)
        self.eqns.append(copy)
        self.number[copy] = number
        self._by_result.update(dict.fromkeys(eqn.outputs, number))
        return copy
