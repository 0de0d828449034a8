"""Decides which products with a Jacobian give its nonzeros.

Columns that share no row get one *colour*, and one forward pass gives them all. Rows are coloured
likewise for reverse passes. A matrix with dense rows and dense columns needs some of each.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csc_array

Mode = Literal["forward", "reverse"]
Integers = NDArray[np.integer[Any]]
_UNCOLOURED = -1
_COST = {"forward": 2, "reverse": 3}  # A reverse pass also stores what it goes back through.


class Sweep(NamedTuple):
    """One pass for each colour. Laid end to end, their results hold some of the nonzeros."""

    mode: Mode
    colours: Integers  # Of each column, or each row; -1 for one that no pass needs.
    passes: int
    entries: Integers  # Which of the wanted entries it gives,
    places: Integers  # and where each is in its results.


def plan(
    pattern: csc_array, rows: Integers, columns: Integers, modes: Sequence[Mode]
) -> list[Sweep]:
    """The cheapest way found to get the entries at `rows` and `columns`."""
    best: list[Sweep] = []
    least = np.inf
    for in_reverse in _divisions(rows, modes):
        parts: dict[Mode, Integers] = {
            "forward": np.flatnonzero(~in_reverse),
            "reverse": np.flatnonzero(in_reverse),
        }
        lines = {"forward": rows, "reverse": columns}
        fewest = {x: np.bincount(lines[x][at]).max(initial=0) for x, at in parts.items()}
        if sum(_COST[mode] * count for mode, count in fewest.items()) < least:
            sweeps = [_sweep(x, pattern, rows, columns, at) for x, at in parts.items() if len(at)]
            if (cost := sum(_COST[x.mode] * x.passes for x in sweeps)) < least:
                best, least = sweeps, cost
    return best


def _divisions(rows: Integers, modes: Sequence[Mode]) -> Iterator[Any]:
    """Choices of the entries to get in reverse: none, all, or those of the fullest rows."""
    for mode in modes:
        yield np.full(len(rows), mode == "reverse")
    in_row = np.bincount(rows)[rows]
    counts = np.unique(in_row)
    if len(modes) > 1 and len(counts) > 1:
        yield in_row > counts[np.argmax(counts[1:] / counts[:-1])]


def _sweep(
    mode: Mode, pattern: csc_array, rows: Integers, columns: Integers, entries: Integers
) -> Sweep:
    rows, columns = rows[entries], columns[entries]
    if mode == "reverse":
        pattern, rows, columns = csc_array(pattern.T), columns, rows
    wanted = csc_array(coo_array((np.ones(len(rows), bool), (rows, columns)), pattern.shape))
    natural = np.flatnonzero(np.diff(wanted.indptr))
    colours = _greedy(pattern, wanted, natural)
    if colours.max() >= np.bincount(rows).max():  # The fullest row does not prove it the best.
        fullest_first = natural[np.argsort(-np.diff(pattern.indptr)[natural], kind="stable")]
        colours = min(colours, _greedy(pattern, wanted, fullest_first), key=np.max)
    places = colours[columns] * pattern.shape[0] + rows
    return Sweep(mode, colours, int(colours.max()) + 1, entries, places)


def _greedy(pattern: csc_array, wanted: csc_array, order: Integers) -> Integers:
    """Gives each column the first colour under which no wanted entry is added to another."""
    colours = np.full(pattern.shape[1], _UNCOLOURED)
    # For each row, a bit for each colour that has an entry there, and that has a wanted one.
    present, reserved = [0] * pattern.shape[0], [0] * pattern.shape[0]
    lists = [(x.indices.tolist(), x.indptr.tolist()) for x in (pattern, wanted)]
    for column in order.tolist():
        rows, own = (at[starts[column] : starts[column + 1]] for at, starts in lists)
        taken = 0
        for row in rows:
            taken |= reserved[row]
        for row in own:
            taken |= present[row]
        bit = ~taken & (taken + 1)
        colours[column] = bit.bit_length() - 1
        for row in rows:
            present[row] |= bit
        for row in own:
            reserved[row] |= bit
    return colours
