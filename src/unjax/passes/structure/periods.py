"""Finds the stretches of a sequence that repeat: the 2 and the 7 of `x a b a b a b a y`."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_ITERATIONS = 3
_LONGEST_PERIOD = 4096
_MOST_MULTIPLE = 4  # Of a period. Operands may alternate where the operations do not.
_BASE = np.uint64(0x9E3779B97F4A7C15)


class Stretch(NamedTuple):
    start: int
    stop: int
    period: int

    @property
    def count(self) -> int:  # type: ignore[override]
        return (self.stop - self.start) // self.period


def periodic_stretches(tokens: Sequence[int]) -> list[Stretch]:
    """All the maximal ones with enough whole periods, shortest period first.

    Cut into pieces of its period, such a stretch has two equal pieces side by side wherever the
    cuts fall. So only n / period pairs are compared for each period, by their hashes.
    """
    if len(set(tokens)) > len(tokens) - FEWEST_ITERATIONS + 1:
        return []
    values = np.array(tokens, np.int64)
    # Scrambled, since a polynomial in small numbers has many collisions modulo a power of two.
    scrambled = np.random.default_rng(0).integers(0, 1 << 63, values.max() + 1, np.uint64)[values]
    powers = np.cumprod(np.full(len(values) + 1, _BASE))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(scrambled * powers[:-1])])
    shortest = np.zeros(len(values), np.int64)  # The period of the longest stretch that is there.
    reach = np.zeros(len(values), np.int64)  # And where that stops.
    found = []
    for period in range(1, min(len(values) // FEWEST_ITERATIONS, _LONGEST_PERIOD) + 1):
        hashes = np.diff(sums[::period])
        pairs = np.flatnonzero(hashes[1:] == hashes[:-1] * powers[period - 1]) * period
        is_within = reach[pairs] >= pairs + 2 * period
        pairs = pairs[~is_within | (period <= _MOST_MULTIPLE * shortest[pairs])]
        for stretch in _extended(values, pairs, period):
            found.append(stretch)
            span = slice(stretch.start, stretch.stop)
            further = reach[span] < stretch.stop
            shortest[span][further], reach[span][further] = period, stretch.stop
    return found


def _extended(values: NDArray[np.int64], pairs: NDArray[np.intp], period: int) -> Iterator[Stretch]:
    if not len(pairs):
        return
    breaks = np.flatnonzero(np.diff(pairs) != period)
    for first, last in zip(pairs[np.r_[0, breaks + 1]].tolist(), pairs[np.r_[breaks, -1]].tolist()):
        low, high = max(first - period, 0), min(last + 2 * period, len(values) - period)
        differing = np.flatnonzero(values[low:high] != values[low + period : high + period]) + low
        edges = [low - 1, *differing.tolist(), high]
        for before, after in pairwise(edges):
            stretch = Stretch(before + 1, after + period, period)
            if stretch.count >= FEWEST_ITERATIONS:
                yield stretch
