"""Describes matrix products whose operands lie anywhere in memory, for a target's routine."""

import math
from typing import NamedTuple

from unjax.ir import DType

# Points in memory: a count and a step for each axis, the slowest first.
Lattice = tuple[tuple[int, int], ...]
PACKED_ROW_BYTES = 256  # A packed factor has room for its columns in multiples of this.


class Product(NamedTuple):
    """For each set, `result[row, column]` sums `left[row, term] * right[term, column]`."""

    dtype: DType
    columns: int
    left_sets: Lattice
    left_rows: Lattice
    left_terms: Lattice
    right_sets: Lattice
    right_down: int  # The step between terms. It and the next are 0 if the factor is packed.
    right_across: int
    result_sets: Lattice
    result_down: int  # The result's columns are neighbours.

    @property
    def packed_columns(self) -> int:
        width = PACKED_ROW_BYTES // self.dtype.numpy.itemsize
        return (self.columns + width - 1) // width * width


def count_of(lattice: Lattice) -> int:
    return math.prod(count for count, _ in lattice)


def joined(lattice: Lattice) -> Lattice:
    """The same points in the same order, with as few axes as will do."""
    axes: list[tuple[int, int]] = []
    for count, step in lattice:
        if axes and axes[-1][1] == count * step:
            count *= axes.pop()[0]
        axes.append((count, step))
    return tuple(axes) or ((1, 0),)
