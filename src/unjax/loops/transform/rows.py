"""Works on a block of 16 rows at once, one in each lane of a vector.

This helps where a single row cannot be vectorised, because it is short or must run in order.

    for i: for j in 0..9: y[i] += x[i, j]
    ->   for block: for j in 0..9: for row in 0..15: y[16 * block + row] += x[16 * block + row, j]

That is the deep form. In the shallow form each row still runs its inner loops by itself, and only
the statements between those loops are vectorised across rows.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from typing import Literal

from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir import index, scalar
from unjax.loops.ir.cost import Cost, work
from unjax.loops.ir.expr import INDEX, Buffer, Expr, strides_of
from unjax.loops.ir.statements import Loop, Statement, Store
from unjax.loops.ir.uses import accesses, all_written, substituted
from unjax.loops.ir.walks import everything, local_buffers, loops_in
from unjax.loops.transform.partials import Partials, carried_by


def batch_rows(body: list[Statement], cost: Cost, outermost: bool = True) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if not isinstance(s, Loop) or s.is_innermost:
            result.append(s)
        elif _is_legal(s, tuning.LANES, outermost) and (reach := _reach_that_pays(s, cost)):
            result += _Batching(s, deep=reach == "deep").statements()
        else:
            s.body = batch_rows(s.body, cost, outermost=False)
            result.append(s)
    return result


def _is_legal(loop: Loop, width: int, outermost: bool) -> bool:
    """Rows may run side by side, and fill a block. Only an outermost loop gets partial results."""
    full = loop.variable.likely_extent >= width
    return loop.order != "fixed" and full and (outermost or not carried_by(loop))


def _reach_that_pays(loop: Loop, cost: Cost) -> Literal["shallow", "deep"] | None:
    """Whether the loop over a block's rows is best put inside the inner loops too, or nowhere."""
    owned = local_buffers([loop])
    if sum(likely(buffer.nbytes) for buffer in owned) * tuning.LANES > tuning.MOST_BLOCK_BYTES:
        return None
    estimate = _Estimate(cost, frozenset(owned))
    plain = [s for s in loop.body if not isinstance(s, Loop)]
    inner = sum(estimate.along(s) for s in loop.body if isinstance(s, Loop))
    now = work(plain, cost) + inner
    shallow = estimate.across(plain, loop.variable) + inner
    deep = estimate.across(loop.body, loop.variable)
    totals = sum(likely(s.targets[0].buffer.size) for s in carried_by(loop))
    deep += totals * tuning.FOLD_COST / loop.variable.likely_extent
    if min(shallow, deep) > tuning.BATCHED_TIME_SHARE * now:
        return None
    return "deep" if deep <= shallow else "shallow"


def _gap(access: Expr, v: Expr) -> int:
    """How many vectors an access touches for one vector of `v`, at most; 0 if it is contiguous."""
    slope = index.likely_slope(index.offset_of(access), v)
    return tuning.LANES if slope is None else min(abs(slope), tuning.LANES) * (abs(slope) > 1)


class _Estimate:
    """The time of one row, where an operation takes as long on a vector as on a scalar."""

    def __init__(self, cost: Cost, owned: frozenset[Buffer]) -> None:
        self._cost = cost
        self._owned = owned

    def _vector(self, plain: Sequence[Statement], v: Expr, needed: Expr | None = None) -> float:
        """One vector along `v`. An access with gaps goes element by element."""
        gaps = [
            _gap(access, v)
            for access in accesses(plain)
            if access.buffer not in self._owned and (needed is None or needed in access.needs)
        ]
        return work(plain, self._cost) + tuning.GAP_COST * sum(gaps)

    def along(self, loop: Loop) -> float:
        """The time of an inner loop that is vectorised along the row, if it can be."""
        plain, count = (
            [s for s in loop.body if not isinstance(s, Loop)],
            loop.variable.likely_extent,
        )
        serial = loop.order == "fixed" or (loop.order == "regroup" and count < tuning.LANES)
        if serial or not loop.is_innermost:
            inner = sum(self.along(s) for s in loop.body if isinstance(s, Loop))
            return count * (work(plain, self._cost) + inner + serial)
        vectors, rest = divmod(count, tuning.LANES)
        vectors += (rest >> 2).bit_count() + rest % 4
        folds = len(carried_by(loop)) * tuning.FOLD_COST
        return vectors * self._vector(plain, loop.variable) + folds + tuning.LOOP_COST

    def across(self, body: Sequence[Statement], v: Expr, inside: Expr | None = None) -> float:
        """The time for one row, if the statements are vectorised across the rows `v`."""
        plain = [s for s in body if not isinstance(s, Loop)]
        loops = [s for s in body if isinstance(s, Loop)]
        inner = sum(s.variable.likely_extent * self.across(s.body, v, s.variable) for s in loops)
        return inner + self._vector(plain, v, inside) / tuning.LANES


def _with_lanes(buffer: Buffer, axis: int, innermost: bool) -> Buffer:
    """A copy of a one-row buffer with room for a block of rows, along `axis`."""
    stored = [a for a, stride in enumerate(buffer.strides) if stride != 0]
    stored.sort(key=lambda a: -likely(buffer.strides[a]))
    shape = (*buffer.shape[:axis], tuning.LANES, *buffer.shape[axis + 1 :])
    strides = strides_of(shape, [*stored, axis] if innermost else [axis, *stored])
    return replace(buffer, shape=shape, strides=strides)


class _Batching:
    def __init__(self, loop: Loop, deep: bool) -> None:
        self._loop = loop
        self._deep = deep
        self._pool = loop.variable.pool
        self._lane = self._pool.symbol(INDEX, "row", (0, tuning.LANES - 1))
        self._owned = local_buffers([loop])
        moved = set(everything(loop.body) if deep else loop.body)
        self._carried = [s for s in carried_by(loop) if s in moved]
        self._partials = Partials(self._carried, self._lane, interleaved=True)

    def statements(self) -> list[Statement]:
        loop, v, pool = self._loop, self._loop.variable, self._pool
        for s in self._carried:
            s.targets = tuple(self._partials.element(t.buffer, t.args) for t in s.targets)
        body, locals = self._with_lane_axes()
        whole, rest = divmod(v.extent, tuning.LANES)
        block = pool.symbol(INDEX, "block", (0, whole - 1)) if whole != 1 else pool.index(0)

        def blocks(variable: Expr, start: Expr, width: int) -> Loop:
            row = pool.symbol(INDEX, "row", (0, width - 1)) if width != 1 else pool.index(0)
            copies = substituted(body, scalar.Substitution({v: start + row, self._lane: row}))
            return replace(loop, variable=variable, body=self._sunk(copies, row), locals=locals)

        main = blocks(block, block * tuning.LANES + v.low, tuning.LANES)
        tail = [blocks(pool.index(0), pool.index(v.high + 1 - rest), rest)] if rest != 0 else []
        return [*self._partials.start(), main, *tail, *self._partials.join()]

    def _with_lane_axes(self) -> tuple[list[Statement], tuple[Buffer, ...]]:
        """Each row of a block gets its own part of the locals, and of what is loaded with gaps."""
        loop, v = self._loop, self._loop.variable
        moving = all_written(loop.body) | {s.variable for s in loops_in(loop.body)}
        change, columns, staged = scalar.Substitution({}), list[Buffer](), list[Statement]()
        axes: dict[Buffer, int] = {}
        widened: dict[Buffer, Buffer] = {}
        for access in accesses(everything(loop.body)):
            buffer = access.buffer
            if buffer in self._owned:
                if buffer not in axes:
                    axes[buffer] = list(zip(access.args, buffer.strides)).index((v, 0))
                    widened[buffer] = _with_lanes(buffer, axes[buffer], innermost=self._deep)
                at = index.replaced([change(i) for i in access.args], axes[buffer], self._lane)
                change.replace(access, scalar.load(self._pool, widened[buffer], at))
            elif self._deep and access.needs.isdisjoint(moving) and _gap(access, v):
                columns.append(Buffer(buffer.dtype, (tuning.LANES,), (1,), name="column"))
                copy = scalar.load(self._pool, columns[-1], [self._lane])
                staged.append(Store(copy, access))
                change.replace(access, copy)
        locals = (*(widened.get(buffer, buffer) for buffer in loop.locals), *columns)
        return [*staged, *substituted(loop.body, change, widened)], locals

    def _sunk(self, body: list[Statement], row: Expr) -> list[Statement]:
        """Puts the loop over the rows of a block inside the body, as far as it is to go."""
        result: list[Statement] = []
        for is_loop, group in groupby(body, lambda s: isinstance(s, Loop)):
            run = list(group)
            if not is_loop:
                result.append(Loop(row, run))
            elif self._deep:
                loops = [s for s in run if isinstance(s, Loop)]
                result += [replace(s, body=self._sunk(s.body, row), order="fixed") for s in loops]
            else:
                result.append(Loop(row, run, self._loop.order))
        return result
