"""Finds bounds on integer values, which let passes drop the wrap and the clamp of an index.

i = iota(8); j = i + 1   gives   0 <= i <= 7 and 1 <= j <= 8
"""

import operator
from collections.abc import Callable, Mapping, Sequence

from unjax.analysis.counters import loop_counters
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.spec import Trait
from unjax.ops.table import having

Range = tuple[int, int]  # Both ends included.

_KEEP_BOUNDS = having(Trait.REARRANGES | Trait.SELECTS) | {"reduce_max", "reduce_min"}
_JOINS = having(Trait.JOINS)
_MONOTONE_BETWEEN_CORNERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": max,
    "min": min,
}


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
        return low <= least and greatest <= high

    def visit(self, eqn: Eqn) -> None:
        for position, output in enumerate(eqn.outputs):
            if output.type.dtype.kind in "iu" and (bounds := self._bounds(eqn, position)):
                low, high = output.type.dtype.limits
                if low <= bounds[0] <= bounds[1] <= high:  # Otherwise it may have wrapped.
                    self._known[output] = bounds

    def decide(self, comparison: str, x: Atom, y: Atom) -> bool | None:
        """The outcome of comparing two integers, if it is the same for all their values."""
        if comparison in ("gt", "ge"):
            return self.decide("l" + comparison[1], y, x)
        (x_low, x_high), (y_low, y_high) = self.of(x), self.of(y)
        if comparison in ("eq", "ne"):
            return comparison == "ne" if x_high < y_low or y_high < x_low else None
        compare = operator.lt if comparison == "lt" else operator.le
        if compare(x_high, y_low):
            return True
        return None if compare(x_low, y_high) else False

    def _bounds(self, eqn: Eqn, position: int) -> Range | None:
        op, inputs, attrs = eqn.op, eqn.inputs, eqn.attrs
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
        if not inputs or any(x.type.dtype.kind not in "biu" or not x.type.size for x in inputs):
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
        lows, highs = zip(*map(self.of, atoms))
        return min(lows), max(highs)


def _arithmetic(op: str, operands: list[Range]) -> Range | None:
    if op in _MONOTONE_BETWEEN_CORNERS:
        corners = [_MONOTONE_BETWEEN_CORNERS[op](a, b) for a in operands[0] for b in operands[1]]
        return min(corners), max(corners)
    if op == "neg":
        return -operands[0][1], -operands[0][0]
    if op == "clamp":
        floor, x, ceiling = operands
        return min(max(floor[0], x[0]), ceiling[0]), min(max(floor[1], x[1]), ceiling[1])
    if op == "and" and (masks := [high for low, high in operands if low >= 0]):
        return 0, min(masks)
    if op in ("div", "rem") and operands[0][0] >= 0 and operands[1][0] > 0:
        (low, high), (least, greatest) = operands
        return (low // greatest, high // least) if op == "div" else (0, min(high, greatest - 1))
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
            travel = counters[position - first].step * (length - 1)
            low, high = low + min(travel, 0), high + max(travel, 0)
        if param.type.dtype.limits[0] <= low <= high <= param.type.dtype.limits[1]:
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
                least, greatest = known.get(param, (low, high))
                known[param] = min(low, least), max(high, greatest)
    return {param: bounds for param, bounds in known.items() if param not in unbounded}
