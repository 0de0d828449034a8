"""Finds bounds on integer values, which let passes drop the wrap and the clamp of an index.

i = iota(8); j = i + 1   gives   0 <= i <= 7 and 1 <= j <= 8
"""

import operator
from collections.abc import Callable, Mapping, Sequence

from unjax.analysis.counters import loop_counters
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.sizes import at_most, in_order, is_fixed, maximum, may_be_empty, minimum
from unjax.ops.spec import Trait
from unjax.ops.table import having

Range = tuple[int, int]  # Both ends included.

_KEEP_BOUNDS = having(Trait.REARRANGES | Trait.SELECTS) | {"reduce_max", "reduce_min"}
_JOINS = having(Trait.JOINS)
_MONOTONE_BETWEEN_CORNERS: dict[str, Callable[[int, int], int]] = {
    "mul": operator.mul,
    "max": maximum,
    "min": minimum,
}
_LANDMARKS = (-(2**31), -1, 0, 1, 2**31 - 1)
_UNBOUNDED = 2**64


class Ranges:
    """Bounds for the values of one block. Show it each equation in order."""

    def __init__(self, known: Mapping[Var, Range] | None = None) -> None:
        self._given = known or {}
        self._known: dict[Atom, Range] = {}

    @staticmethod
    def of_block(block: Block, known: Mapping[Var, Range] | None = None) -> "Ranges":
        ranges = Ranges(known)
        for eqn in block.eqns:
            ranges.visit(eqn)
        return ranges

    def of(self, atom: Atom) -> Range:
        """Bounds on every element of an integer or boolean value."""
        if isinstance(atom, Var):
            return self._known.get(atom) or self._given.get(atom) or atom.type.dtype.limits
        if atom.value.size and atom not in self._known:
            self._known[atom] = int(atom.value.min()), int(atom.value.max())
        return self._known.get(atom) or atom.type.dtype.limits

    def assume(self, atom: Atom, bounds: Range) -> None:
        self._known[atom] = bounds

    def within(self, atom: Atom, low: int, high: int) -> bool:
        least, greatest = self.of(atom)
        return at_most(low, least) and at_most(greatest, high)

    def exactly(self, atom: Atom) -> int | None:
        """The value of all its elements, if that is known."""
        low, high = self.of(atom)
        return low if low == high else None

    def visit(self, eqn: Eqn) -> None:
        for position, output in enumerate(eqn.outputs):
            if output.type.dtype.kind in "iu" and (bounds := self._bounds(eqn, position)):
                low, high = output.type.dtype.limits
                fits = at_most(low, bounds[0]) and at_most(bounds[1], high)  # Or it may wrap.
                if eqn.op == "dim_as_value" or (fits and not at_most(bounds[1] + 1, bounds[0])):
                    self._known[output] = bounds

    def decide(self, comparison: str, x: Atom, y: Atom) -> bool | None:
        """The outcome of comparing two integers, if it is the same for all their values."""
        if comparison in ("gt", "ge"):
            return self.decide("l" + comparison[1], y, x)
        (x_low, x_high), (y_low, y_high) = self.of(x), self.of(y)
        if comparison in ("eq", "ne"):
            is_apart = at_most(x_high + 1, y_low) or at_most(y_high + 1, x_low)
            return comparison == "ne" if is_apart else None
        gap = int(comparison == "lt")
        if at_most(x_high + gap, y_low):
            return True
        return False if at_most(y_high + 1, x_low + gap) else None

    def _bounds(self, eqn: Eqn, position: int) -> Range | None:
        op, inputs, attrs = eqn.op, eqn.inputs, eqn.attrs
        if op == "dim_as_value":
            return attrs["dim"], attrs["dim"]
        if op == "iota":
            return 0, attrs["shape"][attrs["dimension"]] - 1
        if op in ("argmax", "argmin"):
            return 0, inputs[0].type.shape[attrs["axes"][0]] - 1
        if op == "top_k" and position == 1:
            return 0, inputs[0].type.shape[attrs["axis"]] - 1
        if op == "lu" and position > 0:
            return 0, inputs[0].type.shape[-2] - 1
        if op == "sort":
            return self.of(inputs[position])
        if not inputs or any(x.type.dtype.kind not in "biu" or 0 in x.type.shape for x in inputs):
            return None
        if op in ("reduce_max", "reduce_min") and may_be_empty(inputs[0].type.shape):
            return None
        if op in _KEEP_BOUNDS or op == "convert_element_type":
            return self.of(inputs[0])
        if op == "gather":
            fill = attrs["fill_value"]
            return self._union(inputs[:1] if fill is None else [inputs[0], fill])
        if op in _JOINS or op == "select_n":
            return self._union(inputs[op == "select_n" :])
        return _arithmetic(op, [self.of(x) for x in inputs])

    def _union(self, atoms: Sequence[Atom]) -> Range:
        return _hull([end for atom in atoms for end in self.of(atom)])


def _hull(values: Sequence[int]) -> Range:
    """Where sizes leave open which value is the least or the greatest, it takes a plain number."""
    if is_fixed(*values):
        return min(values), max(values)
    lows = (x for x in (*values, *_LANDMARKS[::-1]) if all(at_most(x, y) for y in values))
    highs = (x for x in (*values, *_LANDMARKS) if all(at_most(y, x) for y in values))
    return next(lows, -_UNBOUNDED), next(highs, _UNBOUNDED)


def _arithmetic(op: str, operands: list[Range]) -> Range | None:
    if op in ("add", "sub"):
        (low, high), (least, greatest) = operands
        return (low + least, high + greatest) if op == "add" else (low - greatest, high - least)
    if op in _MONOTONE_BETWEEN_CORNERS:
        return _hull(
            [_MONOTONE_BETWEEN_CORNERS[op](a, b) for a in operands[0] for b in operands[1]]
        )
    if op == "neg":
        return -operands[0][1], -operands[0][0]
    if op == "clamp":
        low, high = (minimum(maximum(floor, x), ceiling) for floor, x, ceiling in zip(*operands))
        return low, high
    if op == "and" and (masks := [high for low, high in operands if at_most(0, low)]):
        return 0, minimum(*masks)
    if op in ("div", "rem") and at_most(0, operands[0][0]) and in_order(1, *operands[1]):
        (low, high), (least, greatest) = operands
        return (low // greatest, high // least) if op == "div" else (0, minimum(high, greatest - 1))
    return None


def scan_ranges(eqn: Eqn, outer: Ranges) -> dict[Var, Range]:
    """Bounds on a scan body's parameters: constants, scanned arrays and counters."""
    body, length = eqn.attrs["body"], eqn.attrs["length"]
    first, count = eqn.attrs["num_consts"], eqn.attrs["num_carry"]
    known, counters = {}, loop_counters(eqn, arrays=True)
    for position, (param, operand) in enumerate(zip(body.params, eqn.inputs)):
        if not param.type.dtype.is_integer or param.type.ref:
            continue
        low, high = outer.of(operand)
        if first <= position < first + count:
            if position - first not in counters:
                continue
            step = counters[position - first].step
            low, high = low + min(step, 0) * (length - 1), high + max(step, 0) * (length - 1)
        least, greatest = param.type.dtype.limits
        if length != 0 and at_most(least, low) and at_most(high, greatest):
            known[param] = low, high
    return known


def parameter_ranges(block: Block) -> dict[Var, Range]:
    """Bounds on the parameters of nested scan bodies, which hold wherever a body is used."""
    known: dict[Var, Range] = {}
    unbounded = set(block.params)
    for inner in block.nested():
        ranges = Ranges.of_block(inner) if inner.children() else Ranges()
        for eqn in inner.eqns if inner.children() else ():
            here = scan_ranges(eqn, ranges) if eqn.op == "scan" else {}
            unbounded.update(x for body in eqn.blocks() for x in body.params if x not in here)
            for param, (low, high) in here.items():
                known[param] = _hull([*known[param], low, high]) if param in known else (low, high)
    return {param: bounds for param, bounds in known.items() if param not in unbounded}
