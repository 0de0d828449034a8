"""Measures the time of each nest, in a build of its own that reads the clock between them."""

import ctypes
import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Function
from unjax.loops.explain import Nest
from unjax.loops.ir.statements import Repeat, Statement
from unjax.loops.schedule import Schedule
from unjax.targets.c import Built, build_function, callable_of
from unjax.targets.c.interface import Interface
from unjax.targets.c.printer import Printer
from unjax.targets.c.runtime import instances
from unjax.targets.record import Options

_SECONDS = 0.3  # It runs again and again for this long.
_MOST_RUNS = 200


def time_nests(
    function: Function, plan: Schedule, nests: Sequence[Nest], arrays: Sequence[Any]
) -> list[float]:
    """The seconds that one call spends in each nest. Those of tiles share their loop's time."""
    loops = list(dict.fromkeys(nest.tiles for nest in nests if nest.tiles))
    groups = [*(nest.statements for nest in nests), *([loop] for loop in loops)]
    laps = {s: at for at, statements in enumerate(groups, 1) for s in statements}
    built = build_function(function, plan, partial(_TimingPrinter, laps))
    seconds = _least_times(function, built, len(groups), arrays)
    for loop, elapsed in zip(loops, seconds[len(nests) :]):
        inside = [at for at, nest in enumerate(nests) if nest.tiles is loop]
        seconds[inside] *= elapsed / (seconds[inside].sum() or 1)
    return [float(x) for x in seconds[: len(nests)]]


def _least_times(
    function: Function, built: Built, count: int, arrays: Sequence[Any]
) -> NDArray[np.float64]:
    """Of each lap, over many runs: other work on the machine can only make one longer."""
    run, library = callable_of(function, built), built.library
    seconds, turns = (
        np.ctypeslib.as_array((ctypes.c_double * (count + 1)).in_dll(library, name))[1:]
        for name in ("unjax_lap_seconds", "unjax_lap_counts")
    )
    library.unjax_lap_cost.restype = ctypes.c_double
    overhead, least = library.unjax_lap_cost(), np.full(count, np.inf)
    deadline = time.monotonic() + _SECONDS
    for _ in range(_MOST_RUNS):
        seconds[:] = turns[:] = 0
        run(*(np.array(x) if y.ref else x for x, y in zip(arrays, function.body.param_types)))
        least = np.minimum(least, np.maximum(seconds - overhead * turns, 0))
        if time.monotonic() > deadline:
            break
    return least


class _TimingPrinter(Printer):
    def __init__(
        self, laps: Mapping[Statement, int], interface: Interface, options: Options
    ) -> None:
        super().__init__(interface, options)
        self._laps = laps
        tiles = (s.body for s in laps if isinstance(s, Repeat) and s.threads)
        self._clocked = [interface.schedule.body, *tiles]  # A clock stops at the end of each.

    def definitions(self, prefix: str = "") -> str:
        (clock,) = instances("laps.h", ())
        count = max(self._laps.values(), default=0) + 1
        return f"#define UNJAX_LAPS {count}\n{clock}\n{super().definitions(prefix)}"

    def in_turn(self, body: Sequence[Statement]) -> Iterator[Statement]:
        running = None
        for statement in body:
            lap = self._laps.get(statement)
            if lap not in (None, running):
                self._start(lap)
            running = lap
            yield statement
        if any(body is x for x in self._clocked):
            self._start(0)

    def _start(self, lap: int | None) -> None:
        self.line(f"unjax_lap({int(self._in_tiles)}, {lap});")
