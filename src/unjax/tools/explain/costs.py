"""Estimates of arithmetic, traffic and memory, for the equations as written and without fusion."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.sizes import Size
from unjax.ops.elementwise import POINTWISE
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS
from unjax.tools.nan.shards import MAPS, shard_count

_FREE = ("select_n", "convert_element_type", "real", "imag", "complex")
_ONE_PER_OPERAND = (*REDUCTIONS, *CUMULATIVE, "reduce", "argmax", "argmin", "psum", "pmax", "pmin")
# The leading term for a square matrix, as a multiple of n cubed.
_CUBIC = {
    "cholesky": 1 / 3,
    "lu": 2 / 3,
    "geqrf": 4 / 3,
    "qr": 8 / 3,
    "eigh": 9,
    "svd": 21,
    "eig": 25,
}


class Cost(NamedTuple):
    runs: int = 0
    flops: int = 0
    bytes: int = 0  # Read and written.

    def plus(self, other: "Cost", times: int = 1) -> "Cost":
        return Cost(*(mine + times * theirs for mine, theirs in zip(self, other)))


def total(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(sum, zip(*costs)))


def flops(eqn: Eqn) -> int:
    """Each elementwise function counts as one operation, whatever it takes to compute."""
    op, attrs = eqn.op, eqn.attrs
    if not eqn.outputs or not eqn.inputs or not eqn.inputs[0].type.dtype.is_inexact:
        return 0
    first, last, result = eqn.inputs[0].type, eqn.inputs[-1].type, eqn.outputs[0].type
    if op in POINTWISE:
        return 0 if op in _FREE else result.size
    if op in ("dot_general", "ragged_dot_general"):
        return 2 * result.size * math.prod(first.shape[axis] for axis in attrs["lhs_contracting"])
    if op == "conv_general_dilated":
        return 2 * result.size * last.size // max(last.shape[attrs["rhs_spec"][0]], 1)
    if op == "fft":
        length = math.prod(attrs["fft_lengths"])
        return round(5 * max(first.size, result.size) * math.log2(length or 1))
    if op in _CUBIC:
        return round(_CUBIC[op] * first.size * min(first.shape[-2:]))
    if op == "triangular_solve":
        return last.size * first.shape[-1]
    if "window_dimensions" in attrs:
        return min(first.size, result.size) * math.prod(attrs["window_dimensions"])
    if op == "scatter":
        return 0 if attrs["combine"] == "set" else last.size
    return first.size if op in _ONE_PER_OPERAND else 0


def _bytes(atoms: Iterable[Atom]) -> int:
    return sum(atom.type.nbytes for atom in atoms if not atom.type.ref)


class Costs:
    def __init__(self) -> None:
        self._tables: dict[Block, dict[str, Cost]] = {}
        self._profiles: dict[Block, list[int]] = {}

    def by_primitive(self, block: Block) -> dict[str, Cost]:
        if block not in self._tables:
            table = self._tables[block] = {}
            for eqn in block.eqns:
                _add(table, self._of(eqn), 1)
        return self._tables[block]

    def of(self, eqn: Eqn) -> Cost:
        return total(self._of(eqn).values())

    def _of(self, eqn: Eqn) -> dict[str, Cost]:
        bodies, times = self.running(eqn)
        own = Cost(1) if bodies else Cost(1, flops(eqn), _bytes((*eqn.inputs, *eqn.outputs)))
        table = {eqn.primitive: own}
        for body in bodies:
            _add(table, self.by_primitive(body), times)
        return table

    def running(self, eqn: Eqn) -> tuple[Sequence[Block], int]:
        """The blocks that run, and how often: a `while` once, and a `cond`'s dearest branch."""
        attrs = eqn.attrs
        if "branches" in attrs:
            return [max(attrs["branches"], key=self._weight)], 1
        if eqn.op in ("while", "custom_linear_solve"):
            return [attrs[key] for key in ("cond", "body", "solve") if key in attrs], 1
        if "bodies" in attrs:
            return attrs["bodies"], attrs["cores"]
        if "body" not in attrs or eqn.op in ("reduce", "reduce_window"):
            return [], 1
        times = (
            shard_count(eqn) if eqn.op in MAPS else math.prod(filter(None, attrs.get("grid", ())))
        )
        return [attrs["body"]], attrs.get("length", times)

    def _weight(self, block: Block) -> tuple[int, ...]:
        return total(self.by_primitive(block).values())[1:]

    def peak_inside(self, eqn: Eqn) -> int:
        return max((x for body in self.running(eqn)[0] for x in self.live_bytes(body)), default=0)

    def live_bytes(self, block: Block) -> list[int]:
        """While each equation runs, the size of the values that are still needed, bar arguments."""
        if block not in self._profiles:
            last = {
                x: at for at, eqn in enumerate(block.eqns) for x in eqn.inputs if type(x) is Var
            }
            last |= {x: len(block.eqns) for x in block.results if type(x) is Var}
            freed, live, profile = [0] * (len(block.eqns) + 1), 0, []
            for at, eqn in enumerate(block.eqns):
                made, inside = _bytes(eqn.outputs), self.peak_inside(eqn)
                # A call's results are among its own values, but a loop stacks its results apart.
                profile.append(live + (made + inside if eqn.op == "scan" else max(made, inside)))
                for var in eqn.outputs:
                    freed[last.get(var, at)] += _bytes([var])
                live += made - freed[at]
            self._profiles[block] = profile
        return self._profiles[block]


def _add(table: dict[str, Cost], more: dict[str, Cost], times: int) -> None:
    for op, cost in more.items():
        table[op] = table.get(op, Cost()).plus(cost, times)


def amount(value: int, unit: str = "") -> str:
    """Three digits and a prefix, as in "1.25 MB"."""
    if isinstance(value, Size):
        return f"{value} {unit}".strip()
    if value >= 10**21:
        return f"over 1e21 {unit}".strip()
    step = next(step for step in range(8) if value < 999.5 * 1000**step)
    return f"{value / 1000**step:.3g} {' kMGTPEZ'[step].strip()}{unit}".strip()


def duration(seconds: float) -> str:
    """As in "1.25 ms"."""
    units = (("s", 1), ("ms", 1e-3), ("\N{MICRO SIGN}s", 1e-6), ("ns", 1e-9))
    unit, size = next((x for x in units if seconds >= 0.9995 * x[1]), units[-1])
    return f"{seconds / size:.3g} {unit}" if 1e-9 <= seconds < 999 else f"{seconds:.0f} s"
