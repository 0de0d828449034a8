"""Gives each lane or chunk of a reduction an accumulator of its own, and joins those afterwards.

s += x   ->   p[:] = 0; p[part] += x; for part: s += p[part]
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from unjax.loops.ir import scalar
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.nest import nest
from unjax.loops.ir.statements import Accumulate, Loop, Statement, Store
from unjax.loops.ir.walks import everything, local_buffers


def carried_by(loop: Loop) -> list[Accumulate]:
    """The accumulations, at any depth, to which several iterations of a loop contribute."""
    owned = set(local_buffers([loop]))
    return [
        s
        for s in everything(loop.body if loop.order == "regroup" else [])
        if isinstance(s, Accumulate)
        and loop.variable not in s.targets[0].needs
        and s.targets[0].buffer not in owned
    ]


class Partials:
    """One copy of each accumulator for each value of `part`, along a new first axis."""

    def __init__(self, carried: Iterable[Accumulate], part: Expr, interleaved: bool) -> None:
        self._part = part
        self._reducers = {tuple(t.buffer for t in s.targets): s.reducer for s in carried}
        self.buffers = {
            total: self._widened(total, interleaved) for group in self._reducers for total in group
        }

    def _widened(self, total: Buffer, interleaved: bool) -> Buffer:
        count = self._part.extent
        spread = (1, *(stride * count for stride in total.strides))
        return replace(
            total,
            shape=(count, *total.shape),
            strides=spread if interleaved else (total.size, *total.strides),
            name=f"{total.name}_{'lanes' if interleaved else 'parts'}",
            reason=f"it holds a partial result for each {'lane' if interleaved else 'chunk'}",
        )

    def element(self, total: Buffer, at: Sequence[Expr]) -> Expr:
        return scalar.load(self._part.pool, self.buffers[total], (self._part, *at))

    def start(self) -> list[Statement]:
        statements: list[Statement] = []
        for totals, reducer in self._reducers.items():
            axes = self._part.pool.axes(totals[0].shape)
            places = [self.element(total, axes) for total in totals]
            statements += nest([*axes, self._part], list(map(Store, places, reducer.identity)))
        return statements

    def join(self, span: tuple[Expr, Expr] | None = None) -> list[Statement]:
        """Merges them, or those in `span`, into the accumulators, always in the same order."""
        statements: list[Statement] = []
        pool = self._part.pool
        for totals, reducer in self._reducers.items():
            axes = pool.axes(totals[0].shape)
            targets = tuple(scalar.load(pool, total, axes) for total in totals)
            values = tuple(self.element(total, axes) for total in totals)
            step = Accumulate(targets, values, reducer.merging())
            statements += nest([self._part, *axes], [step], orders={self._part: "fixed"})
            if isinstance(outermost := statements[-1], Loop):
                outermost.span = span
        return statements
