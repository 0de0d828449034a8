"""Structural equality of blocks."""

from typing import Any

from unjax.ir.nodes import Atom, Block


class Fingerprints:
    """Numbers blocks so that two get the same number if only their names and places differ."""

    def __init__(self) -> None:
        self._numbers: dict[Block, int] = {}
        self._by_structure: dict[tuple[Any, ...], int] = {}

    def of(self, block: Block) -> int:
        if block not in self._numbers:
            structure = self._structure(block)
            self._numbers[block] = self._by_structure.setdefault(structure, len(self._by_structure))
        return self._numbers[block]

    def of_attr(self, value: Any) -> Any:
        if isinstance(value, Block):
            return Block, self.of(value)
        return tuple(map(self.of_attr, value)) if isinstance(value, tuple) else value

    def _structure(self, block: Block) -> tuple[Any, ...]:
        position: dict[Atom, int] = {param: index for index, param in enumerate(block.params)}
        parts: list[Any] = [tuple(param.type._replace(weak=False) for param in block.params)]
        for eqn in block.eqns:
            operands = tuple(position.get(atom, atom) for atom in eqn.inputs)
            attrs = self.of_attr(tuple(eqn.attrs.values()))
            parts.append((eqn.op, operands, attrs, eqn.origin.context))
            for output in eqn.outputs:
                position[output] = len(position)
        parts.append(tuple(position.get(atom, atom) for atom in block.results))
        return tuple(parts)
