"""Merges loops over the same range, from the outside in, so that data is used while in the cache.

for i: t[i] = exp(x[i]); for i: y[i] = t[i] + 1   ->   for i: t[i] = exp(x[i]); y[i] = t[i] + 1
"""

from dataclasses import dataclass

from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir.cost import Cost, cost_of, work
from unjax.loops.ir.expr import Buffer, Leaf
from unjax.loops.ir.statements import Copy, Fail, Leave, Loop, Repeat, Statement, Switch
from unjax.loops.ir.uses import accesses, all_written, axes_indexed_by, expressions, read
from unjax.loops.ir.walks import bodies, everything


@dataclass(slots=True, eq=False)
class _Item:
    """A statement, with what fusion needs to know of it."""

    statement: Statement
    reads: set[Leaf]
    writes: set[Leaf]
    aligned: dict[Buffer, set[int]]  # For a loop, the axes that its variable always indexes.
    work: int = 0  # Of one iteration.
    size: int = 0  # Of its code.
    innermost: bool = False

    def must_precede(self, later: "_Item") -> bool:
        return bool(self.conflicts(later))

    def conflicts(self, later: "_Item") -> set[Leaf]:
        return self.writes & later.reads | self.writes & later.writes | self.reads & later.writes


def _describe(statement: Statement, cost: Cost) -> _Item:
    inside = list(everything([statement]))
    item = _Item(statement, set().union(*map(read, inside)), all_written([statement]), {})
    if isinstance(statement, Copy):
        # The copy can only take over its source's memory if it stays behind all its readers.
        item.writes.add(statement.source)
    if isinstance(statement, Loop):
        for access in accesses(inside):
            axes = axes_indexed_by(access, statement.variable)
            item.aligned[access.buffer] = axes & item.aligned.get(access.buffer, axes)
        item.work, item.innermost = work(statement.body, cost), statement.is_innermost
        item.size = cost_of(expressions([statement]), cost) + len(inside)
    return item


def fuse(body: list[Statement], cost: Cost) -> list[Statement]:
    done: list[Statement] = []
    items: list[_Item] = []
    for statement in body:
        if isinstance(statement, Repeat | Switch | Leave | Fail):
            done += [*(item.statement for item in items), statement]
            items = []
        else:
            items.append(_describe(statement, cost))
            _merge_last(items)
    done += [item.statement for item in items]
    for statement in done:
        for inner in bodies(statement):
            inner[:] = fuse(inner, cost) if len(inner) > 1 or any(map(bodies, inner)) else inner
    return done


def _merge_last(items: list[_Item]) -> None:
    """Merges the last loop with as many earlier ones as it can."""
    position: int | None = len(items) - 1
    while position is not None and isinstance(items[position].statement, Loop):
        position = _merge_backwards(items, position)


def _merge_backwards(items: list[_Item], position: int) -> int | None:
    """Merges a loop into the nearest earlier one that suits, and gives that one's new position.

    Of the statements in between, those that the later loop needs go before both; the rest after.
    """
    second, before, after = items[position], list[_Item](), list[_Item]()
    needed = _Item(second.statement, set(), set(), {})
    for candidate in reversed(range(max(position - tuning.FUSION_REACH, 0), position)):
        first = items[candidate]
        if first.must_precede(needed):
            before.append(first)
        elif _is_legal(first, second) and _pays(first, second):
            items[candidate : position + 1] = [*before[::-1], _merged(first, second), *after[::-1]]
            return candidate + len(before)
        else:
            (before if first.must_precede(second) else after).append(first)
        if before and before[-1] is first:
            needed.reads |= first.reads
            needed.writes |= first.writes
    return None


def _is_legal(first: _Item, second: _Item) -> bool:
    """Both run alike, and index each buffer that passes between them by just their variable."""
    a, b = first.statement, second.statement
    if not (isinstance(a, Loop) and isinstance(b, Loop) and a.variable is b.variable):
        return False
    return (a.order == "fixed") == (b.order == "fixed") and all(
        isinstance(leaf, Buffer) and first.aligned[leaf] & second.aligned[leaf]
        for leaf in first.conflicts(second)
    )


def _pays(first: _Item, second: _Item) -> bool:
    """They share an array, and the merged loop is not too long to compile."""
    largest = tuning.LARGEST_FUSED_BODY if first.innermost else tuning.LARGEST_FUSED_NEST
    if first.size + second.size > largest:
        return False
    waiting = (first.writes | second.writes) - first.reads - second.reads
    huge = [x for x in waiting if _is_huge_temporary(x)]
    if len(huge) > tuning.MOST_HUGE_STORES and not first.must_precede(second):
        return False
    if first.innermost == second.innermost:
        common = first.aligned.keys() & second.aligned.keys()
        return any(likely(buffer.size) > 1 for buffer in common)
    # A vectorised loop follows the rows that it depends on, so that later rows can follow too.
    small = second.innermost and second.work * tuning.LOST_VECTOR <= first.work
    return small and first.must_precede(second)


def _is_huge_temporary(leaf: Leaf) -> bool:
    if not isinstance(leaf, Buffer):
        return False
    return leaf.role == "temporary" and likely(leaf.nbytes) >= tuning.HUGE_BYTES


def _merged(first: _Item, second: _Item) -> _Item:
    a, b = first.statement, second.statement
    assert isinstance(a, Loop) and isinstance(b, Loop)
    a.body += b.body
    a.values += b.values
    a.order = b.order if a.order == "any" else a.order
    for buffer, axes in second.aligned.items():
        first.aligned[buffer] = axes & first.aligned.get(buffer, axes)
    first.reads |= second.reads
    first.writes |= second.writes
    first.work += second.work
    first.size += second.size
    return first
