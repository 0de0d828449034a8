"""Finds which buffers are in use at the same time, and so cannot share memory.

A set of buffers is a bit mask here.
"""

from collections.abc import Iterable, Iterator

from unjax.loops.ir.expr import Buffer, Expr, Leaf, walk
from unjax.loops.ir.statements import Copy, Leave, Loop, Repeat, Statement, Store, Switch
from unjax.loops.ir.uses import all_written, operands, read, written
from unjax.loops.ir.walks import bodies, loops_in


def bits(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _replaceable(nest: Loop) -> dict[Buffer, list[Buffer]]:
    """For each buffer that a nest stores, those that it may overwrite as it goes.

    Those are the buffers that the nest reads only at the offset that it is about to store.
    """
    followers: dict[Buffer, set[Buffer]] = {}
    for loop in loops_in([nest]):
        stored: dict[Expr, set[Buffer]] = {}
        for s in reversed(loop.body):
            if isinstance(s, Store) and not s.target.buffer.rewritten:
                stored.setdefault(s.target.args[0], set()).add(s.target.buffer)
            for node in walk(operands(s)):
                if node.op == "read":
                    found = stored.get(node.args[0], set())
                    followers[node.buffer] = found & followers.get(node.buffer, found)
    result: dict[Buffer, list[Buffer]] = {}
    for source, targets in followers.items():
        for target in targets:
            result.setdefault(target, []).append(source)
    return result


class Liveness:
    """A buffer lives from the first statement that touches it, or a copy to it, to its last use."""

    def __init__(self, body: list[Statement], buffers: list[Buffer]) -> None:
        self.number = {buffer: position for position, buffer in enumerate(buffers)}
        self.clashes = [0] * len(buffers)  # For each, what is in use while it is written.
        # The same, less the buffers that it could replace element by element.
        self.obstacles = [0] * len(buffers)
        self.live_after: dict[Copy, int] = {}
        self._touched: dict[Statement, int] = {}
        self._born: dict[Statement, int] = {}
        self._entry: dict[Statement, int] = {}
        outputs = self.mask(buffer for buffer in buffers if buffer.role == "output")
        self._find_births(body, 0)
        self._sweep(body, outputs, 0, record=True)

    def mask(self, leaves: Iterable[Leaf]) -> int:
        return sum(
            {1 << self.number[x] for x in leaves if isinstance(x, Buffer) and x in self.number}
        )

    def _touches(self, statement: Statement) -> int:
        if statement not in self._touched:
            mask = self.mask([*read(statement), *written(statement)])
            for inner in bodies(statement):
                for s in inner:
                    mask |= self._touches(s)
            self._touched[statement] = mask
        return self._touched[statement]

    def _find_births(self, body: list[Statement], outside: int) -> None:
        later = [0]
        for statement in reversed(body):
            later.append(later[-1] | self._touches(statement))
        later.pop()
        for statement in body:
            self._born[statement] = self._touches(statement) & ~outside
            others = outside | later.pop()
            if isinstance(statement, Repeat | Switch):
                for inner in bodies(statement):
                    self._find_births(inner, others)
            outside |= self._touches(statement)

    def _sweep(self, body: list[Statement], live: int, at_exit: int, record: bool) -> int:
        """What is live before the statements, given what is after them and after their loop."""
        for s in reversed(body):
            if isinstance(s, Repeat):
                if s not in self._entry:
                    self._entry[s] = self._sweep(s.body, 0, 0, record=False)
                if record:
                    self._sweep(s.body, live | self._entry[s], live, record)
                live |= self._entry[s]
            elif isinstance(s, Switch):
                after, live = live, self.mask(read(s))
                for branch in s.branches:
                    live |= self._sweep(branch, after, at_exit, record)
            else:
                live = self._step(s, live | at_exit if isinstance(s, Leave) else live, record)
            live &= ~self._born[s]
        return live

    def _step(self, s: Statement, live: int, record: bool) -> int:
        touched = self._touches(s)
        if not touched:
            return live
        changed = all_written([s])
        writes = self.mask(changed)
        if record:
            busy = live & ~touched if isinstance(s, Copy) else live | touched
            replaceable = _replaceable(s) if isinstance(s, Loop) else {}
            for buffer in changed:
                if isinstance(buffer, Buffer) and buffer in self.number:
                    spared = self.mask(replaceable.get(buffer, ())) & ~live & ~writes
                    self.clashes[self.number[buffer]] |= busy
                    self.obstacles[self.number[buffer]] |= busy & ~spared
        if not isinstance(s, Copy):
            return live | touched
        if record:
            self.live_after[s] = live
        return (live | touched) & ~writes
