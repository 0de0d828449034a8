"""Whether two blocks compute the same thing in the same way, derivative rules included."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.passes import simplify
from unjax.targets.jax.library.calls import is_scalar_constant

_DEFINITIONS = ("custom_jvp_call", "custom_vjp_call", "custom_vmap_call")
Labels = tuple[int, ...]  # Of the functions that are being defined, from the outside in.


def normalized(block: Block) -> Block:
    """Without calls, weak types' conversions and the casts that a shard_map adds."""
    return simplify(rewrite(block, _without_cast))


def _without_cast(_: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    return eqn.inputs if eqn.op == "pcast" and eqn.attrs["to"] == "varying" else None


class Shapes:
    """Numbers blocks by their data flow.

    Unlike `Fingerprints` it ignores the order of equations, the names of functions, and which
    labels a reader happened to give them. It is for blocks without effects.
    """

    def __init__(self) -> None:
        self._numbers: dict[Any, int] = {}
        self._blocks: dict[tuple[Block, Labels], int] = {}

    def of(self, block: Block, labels: Labels = ()) -> int:
        if (block, labels) not in self._blocks:
            values: dict[Atom, Any] = {x: ("param", at) for at, x in enumerate(block.params)}
            for eqn in block.eqns:
                operands = tuple(values.get(x, x) for x in eqn.inputs)
                key = eqn.op, operands, self._attrs(eqn, labels), eqn.origin.context
                number = self._number(key)
                values.update((x, (number, at)) for at, x in enumerate(eqn.outputs))
            types = tuple(param.type.plain() for param in block.params)
            results = tuple(values.get(x, x) for x in block.results)
            self._blocks[block, labels] = self._number((types, results))
        return self._blocks[block, labels]

    def _number(self, key: Any) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _attrs(self, eqn: Eqn, labels: Labels) -> Any:
        attrs = eqn.attrs
        if eqn.op in _DEFINITIONS:
            label = attrs["label"]
            if attrs["rules"]:
                labels = (*labels, label)
            role = labels.index(label) if label in labels else ("outside", label)
            attrs = {**attrs, "name": None, "label": role}
        return self._attr(tuple(attrs.values()), labels)

    def _attr(self, value: Any, labels: Labels) -> Any:
        if isinstance(value, Block):
            return Block, self.of(value, labels)
        return tuple(self._attr(x, labels) for x in value) if isinstance(value, tuple) else value


def arithmetic(block: Block) -> set[Any]:
    """What a block computes, apart from its integers: 64-bit mode widens many indices."""
    found: set[Any] = set()
    for eqn in block.walk():
        if eqn.op == "random_bits":
            found.add(tuple(eqn.attrs.values()))
        elif any(x.type.dtype.is_inexact for x in eqn.outputs) and not eqn.blocks():
            inexact = [x for x in eqn.inputs if x.type.dtype.is_inexact]
            operands = tuple(x if is_scalar_constant(x) else x.type.plain() for x in inexact)
            found.add((eqn.op, operands, tuple(x.type.plain() for x in eqn.outputs)))
    return found
