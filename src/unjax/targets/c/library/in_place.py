"""Proves that a function's code stays right when a result has the memory of an argument.

It does if no element of the argument is read after that of the result has been written.

    t = x[0]; y[0] = x[1]; y[1] = t      safe
    for i: y[i] = 2 * x[i]               safe
    for i: y[i] = x[n - 1 - i]           not safe
"""

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise

from unjax.ir.sizes import at_most, likely
from unjax.loops.ir.expr import Buffer, Expr, Pool, walk
from unjax.loops.ir.statements import (
    Call,
    Copy,
    Let,
    Loop,
    Pointer,
    Repeat,
    Routine,
    Statement,
    Store,
    Switch,
)
from unjax.loops.ir.uses import operands, read, written
from unjax.loops.ir.walks import blocks, everything
from unjax.loops.schedule import Schedule
from unjax.targets.c.outlining import has_nests_apart

Offsets = set[int | None]  # None is one that is not a constant.


@dataclass
class _Uses:
    """What a statement and those inside it do, by the buffer whose storage it is."""

    reads: dict[Buffer, Offsets] = field(default_factory=dict)
    writes: dict[Buffer, Offsets] = field(default_factory=dict)


class InPlace:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule = schedule
        # A nest that is a function of its own has `restrict` on all of its pointers.
        self._has_nests_apart = has_nests_apart(schedule)
        self._uses: dict[Statement, _Uses] = {}
        lets = (s for s in everything(schedule.body) if isinstance(s, Let))
        self._affine = {s.symbol: s.value for s in lets if s.value.op == "affine"}

    def is_safe(self, result: Buffer, argument: Buffer) -> bool:
        if result in self._schedule.memory.swapped or self._home(result) is not result:
            return False
        return self._keeps_order(self._schedule.body, result, argument, set())

    def skip_idle_copies(self, safe: Container[tuple[Buffer, Buffer]]) -> None:
        """A copy from an argument to a result then costs nothing where the two are one."""
        for statements, _ in blocks(self._schedule.body):
            for at, s in enumerate(statements):
                if isinstance(s, Copy) and (self._home(s.target), self._home(s.source)) in safe:
                    routine = Routine(0, partial(_copy_unless_same, s.target.nbytes))
                    source, sizes = Pointer(s.source, Pool().index(0)), (s.target.size,) * 2
                    statements[at] = Call(routine, (source,), (s.target,), None, sizes)

    def _home(self, buffer: Buffer) -> Buffer:
        return self._schedule.memory.home.get(buffer, buffer)

    def _keeps_order(
        self, body: Sequence[Statement], result: Buffer, argument: Buffer, done: Offsets
    ) -> bool:
        """`done` has the elements of the result that are written, and gains those of this body."""
        for s in body:
            uses = self._uses_of(s)
            reads, writes = uses.reads.get(argument, set()), uses.writes.get(result, set())
            if reads and done and (None in reads or None in done or reads & done):
                return False
            if reads and writes and isinstance(s, Copy):
                continue  # It changes nothing.
            if reads and writes and not self._reads_first(s, result, argument, done):
                return False
            done |= writes
        return True

    def _reads_first(self, s: Statement, result: Buffer, argument: Buffer, done: Offsets) -> bool:
        if isinstance(s, Switch):
            return all(self._keeps_order(x, result, argument, set(done)) for x in s.branches)
        if isinstance(s, Loop) and not self._has_nests_apart:
            return self._is_elementwise([s], result, argument)
        return isinstance(s, Store)

    def _is_elementwise(self, loops: list[Loop], result: Buffer, argument: Buffer) -> bool:
        """Whether each iteration reads just the element that it then writes, and no other does."""
        uses = ((s, self._uses_of(s)) for s in loops[-1].body)
        *before, last = [s for s, x in uses if argument in x.reads or result in x.writes]
        if isinstance(last, Loop) and not before:
            return self._is_elementwise([*loops, last], result, argument)
        if not isinstance(last, Store) or self._home(last.target.buffer) is not result:
            return False
        if not all(
            isinstance(s, Let | Store) and result not in self._uses[s].writes for s in before
        ):
            return False
        (offset,) = last.target.args
        loads = walk((x for s in (*before, last) for x in operands(s)), [argument])
        is_own = all(x.args[0] is offset for x in loads if x.attr is argument)
        return is_own and self._is_distinct(offset, loops)

    def _is_distinct(self, offset: Expr, loops: Sequence[Loop]) -> bool:
        """Whether the offset differs in every iteration. Threads only divide the loop inside."""
        steps: dict[Expr, int] = {}
        for step, term in self._terms(offset):
            steps[term] = steps.get(term, 0) + step
        divides = [x.threads and y.span is not None for x, y in pairwise(loops)] + [False]
        variables = {x.variable for x, is_chunk in zip(loops, divides) if not is_chunk}
        if steps.keys() != {x for x in variables if x.op == "symbol"}:
            return False
        reach = 0
        for variable, step in sorted(steps.items(), key=lambda pair: likely(pair[1])):
            if not at_most(reach + 1, step):
                return False
            reach += step * (variable.extent - 1)
        return True

    def _terms(self, index: Expr) -> Iterator[tuple[int, Expr]]:
        for step, term in index.terms()[0]:
            inner = self._terms(self._affine[term]) if term in self._affine else [(1, term)]
            yield from ((step * factor, x) for factor, x in inner)

    def _uses_of(self, statement: Statement) -> _Uses:
        if statement in self._uses:
            return self._uses[statement]
        uses = self._uses[statement] = _Uses()
        for s in everything([statement]):
            is_plain = isinstance(s, Let | Store)
            loads = [x for x in walk(operands(s)) if isinstance(x.attr, Buffer)] * is_plain
            for load in loads:
                uses.reads.setdefault(self._home(load.buffer), set()).add(_offset(load))
            chosen = [x for y in s.choices.values() for x in y] if isinstance(s, Repeat) else []
            for buffer in (*chosen, *(() if is_plain else read(s))):
                if isinstance(buffer, Buffer):
                    uses.reads.setdefault(self._home(buffer), set()).add(None)
            for buffer in written(s):
                if isinstance(buffer, Buffer):
                    offset = _offset(s.target) if isinstance(s, Store) else None
                    uses.writes.setdefault(self._home(buffer), set()).add(offset)
        return uses


def _offset(load: Expr) -> int | None:
    return load.args[0].known if load.op == "read" and load.args else None


def _copy_unless_same(
    nbytes: int, inputs: Sequence[str], outputs: Sequence[str], _: str, size: Callable[[int], str]
) -> list[str]:
    (source,), (target,) = inputs, outputs
    return [f"if ({target} != {source}) memcpy({target}, {source}, {size(nbytes)});"]
