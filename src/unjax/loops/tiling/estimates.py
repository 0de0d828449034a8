"""Estimates the work of equations, and into how many tiles each can go before it gets slower."""

import math
from collections.abc import Iterator
from functools import cache

from unjax.ir import Atom, Eqn
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.lower.context import Backend
from unjax.loops.lower.rules.products import calls_routine, product_sizes
from unjax.loops.tiling.control import CONTROL
from unjax.loops.tiling.splits import FACTORIZATIONS, Split, extent_of, places_of
from unjax.ops.spec import Trait
from unjax.ops.table import having

PRODUCTS = ("dot_general", "conv_general_dilated")
VIEWS = having(Trait.REARRANGES) | {"slice", "rev", "iota", "dynamic_slice"}
# The work for each element of the largest operand. These run on one thread, unless they are tiled.
_SERIAL = {"sort": 200, "top_k": 8, "scatter": 10, "fft": 60}


class Estimates:
    """Work is counted in additions, as in `ir/cost.py`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self.work = cache(self._work)

    def _work(self, eqn: Eqn) -> int:
        size = max((likely(x.type.size) for x in (*eqn.inputs, *eqn.outputs)), default=0)
        if eqn.op in CONTROL:
            inner = [sum(map(self.work, block.eqns)) for block in eqn.blocks()]
            return max(inner) if eqn.op == "cond" else steps_of(eqn) * sum(inner)
        if eqn.op in PRODUCTS:
            count = likely(math.prod(product_sizes(eqn))) * eqn.output.type.dtype.bits // 32
            return count // tuning.PRODUCT_SPEEDUP if calls_routine(eqn) else count
        if eqn.op in FACTORIZATIONS:
            return size * max(likely(eqn.inputs[0].type.shape[-1]), tuning.LANES)
        if eqn.op in ("scatter", "dynamic_update_slice", "gather"):
            part = eqn.output if eqn.op == "gather" else eqn.inputs[1 + (eqn.op == "scatter")]
            size = likely(part.type.size)
        if self._backend.is_elementwise(eqn):
            return size * self._backend.cost(eqn.op, eqn.inputs[-1].type.dtype)
        return 0 if eqn.op in VIEWS else size * _SERIAL.get(eqn.op, 2)

    def parts(self, eqn: Eqn, split: Split, times: int = 1) -> Iterator[tuple[Eqn, Split, int]]:
        """The equation, or else those with the axis inside it, and how often each runs."""
        if eqn.op not in CONTROL:
            yield eqn, split, times
        for inner in split.inner:
            yield from self.parts(*inner, times * steps_of(eqn))

    def most_tiles(self, eqn: Eqn, split: Split, negligible: int) -> int:
        """A part with less work than `negligible` has no say."""
        most, tiled, in_lanes = extent_of(eqn, split), 0, 0
        for part, own, times in self.parts(eqn, split):
            tiled += (work := self.work(part) * times)
            in_lanes += work * _has_only_short_rows(part, own)
            if work >= negligible:
                most = min([most, *_most_for_lines(part, own)])
            if work >= negligible and part.op in PRODUCTS and calls_routine(part):
                most = min(most, _most_for_product(part, own, times > 1))
            if work >= negligible and part.op == "fft":
                rows = part.output.type.size // part.output.type.shape[-1]
                most = min(most, rows // tuning.LANES)
        if in_lanes >= max(negligible, tiled // tuning.MINOR_SHARE):
            most = min(most, extent_of(eqn, split) // tuning.FEWEST_TILE_LANES)
        if eqn.op in CONTROL:  # What lacks the axis is done again for each tile, without vectors.
            repeated = self.work(eqn) - tiled + tuning.SCALAR_WORK * _count_of_others(eqn, split)
            most = min(most, tiled // (tuning.MINOR_SHARE * repeated + 1))
        return most

    def affords_partials(self, eqn: Eqn) -> bool:
        """Whether its result is small enough for each chunk to have a copy."""
        return partials_cost(eqn) * (1 if is_serial(eqn) else tuning.MINOR_SHARE) <= self.work(eqn)


def partials_cost(eqn: Eqn) -> int:
    return passing_cost(eqn.output) * tuning.FEWEST_TILES


def passing_cost(atom: Atom) -> int:
    """The work of storing an array and of reading it later."""
    return atom.type.nbytes * tuning.PASSING_COST


def steps_of(eqn: Eqn) -> int:
    return likely(eqn.attrs.get("length", tuning.LIKELY_STEPS if eqn.op == "while" else 1))


def is_serial(eqn: Eqn) -> bool:
    return eqn.op in _SERIAL or eqn.op in FACTORIZATIONS or eqn.op in CONTROL


def is_seed(eqn: Eqn) -> bool:
    """Whether the fusion of loops stops at it."""
    return is_serial(eqn) or (eqn.op in PRODUCTS and calls_routine(eqn))


def shared_bytes(eqn: Eqn, split: Split) -> int:
    """Of a product's factor that every tile reads whole."""
    pairs = zip(eqn.inputs, split.inputs)
    return sum(x.type.nbytes for x, axis in pairs if axis is None and eqn.op in PRODUCTS)


def _most_for_product(eqn: Eqn, split: Split, in_loop: bool) -> int:
    rows, columns, depth, _ = product_sizes(eqn)
    if split.combine:
        return depth // tuning.FEWEST_TILE_TERMS
    if None not in split.inputs:
        return extent_of(eqn, split)
    fewest = tuning.FEWEST_TILE_ROWS
    if shared_bytes(eqn, split) >= tuning.LARGE_FACTOR_BYTES:
        fewest += fewest // 2
    elif in_loop:  # The factor is packed already.
        fewest //= 2
    return (rows if split.inputs[1] is None else columns) // fewest


def _most_for_lines(eqn: Eqn, split: Split) -> Iterator[int]:
    """A tile that cuts through the rows of an array must take whole cache lines of each."""
    for x, axis in places_of(eqn, split):
        if math.prod(x.type.shape[:axis]) > tuning.TINY_AXIS:
            yield x.type.nbytes // math.prod(x.type.shape[:axis]) // tuning.SHORTEST_TILE_RUN_BYTES


def _has_only_short_rows(eqn: Eqn, split: Split) -> bool:
    """Whether its loops have no other axis to fill their vectors."""
    if eqn.op in FACTORIZATIONS or eqn.op in ("sort", "top_k"):
        return False
    return all(_longest_other(x, axis) < tuning.LONG_LOOP for x, axis in places_of(eqn, split))


def _longest_other(atom: Atom, axis: int) -> int:
    return max((n for at, n in enumerate(atom.type.shape) if at != axis), default=1)


def _count_of_others(eqn: Eqn, split: Split) -> int:
    own = sum(len(block.eqns) for block in eqn.blocks()) - len(split.inner)
    inner = sum(_count_of_others(*x) for x in split.inner if x[0].op in CONTROL)
    return steps_of(eqn) * (own + inner)
