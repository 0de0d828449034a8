"""Tests whether two blocks are the same, by giving equal blocks equal numbers."""

from typing import Any

from unjax.ir.nodes import Atom, Attrs, Block

Labels = tuple[int, ...]  # Of the functions with rules that are being defined, from the outside in.


class Fingerprints:
    """Two blocks get the same number if they differ only in the names and places of their values.

    `by_data_flow` compares blocks from different readings, which must have no effects. It also
    ignores the order of equations, and the names and labels of functions with derivative rules.
    """

    def __init__(self, by_data_flow: bool = False) -> None:
        self._by_data_flow = by_data_flow
        self._blocks: dict[tuple[Block, Labels], int] = {}
        self._numbers: dict[Any, int] = {}

    def of(self, block: Block, labels: Labels = ()) -> int:
        if (block, labels) not in self._blocks:
            self._blocks[block, labels] = self._number(self._structure(block, labels))
        return self._blocks[block, labels]

    def of_attr(self, value: Any, labels: Labels = ()) -> Any:
        if isinstance(value, Block):
            return Block, self.of(value, labels)
        return (
            tuple([self.of_attr(x, labels) for x in value]) if isinstance(value, tuple) else value
        )

    def _number(self, structure: Any) -> int:
        return self._numbers.setdefault(structure, len(self._numbers))

    def _structure(self, block: Block, labels: Labels) -> tuple[Any, ...]:
        values: dict[Atom, Any] = {param: at for at, param in enumerate(block.params)}
        sequence: list[Any] = []
        for eqn in block.eqns:
            operands = tuple([values.get(x, x) for x in eqn.inputs])
            step = eqn.op, operands, self._attrs(eqn.attrs, labels), eqn.origin.context
            number = self._number(step) if self._by_data_flow else len(sequence)
            sequence += [] if self._by_data_flow else [step]
            values.update((x, (number, at)) for at, x in enumerate(eqn.outputs))
        types = [
            x.plain() if self._by_data_flow else x._replace(weak=False) for x in block.param_types
        ]
        return tuple(types), tuple(sequence), tuple([values.get(x, x) for x in block.results])

    def _attrs(self, attrs: Attrs, labels: Labels) -> Any:
        if self._by_data_flow and "label" in attrs:
            label = attrs["label"]
            labels = (*labels, label) if attrs["rules"] else labels
            role = labels.index(label) if label in labels else ("outside", label)
            attrs = {**attrs, "name": None, "label": role}
        return self.of_attr(tuple(attrs.values()), labels)
