"""Gathers the rows into the groups of the graph: the model's layers, and the functions it calls.

A group is a run of neighbours, so no edge leaves it and comes back.
"""

import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from unjax.tools.explain.listing import Row, siblings

# More nodes than these, side by side, are gathered by function, by line, and into equal runs.
_MOST_OF_FUNCTIONS, _MOST_OF_LINES, _MOST_UNRELATED = 10, 24, 40
_DEEPEST_CALL = 6

# What a row has in common with the others of its group, and the group's label.
_Key = Callable[[Row], tuple[Hashable, str] | None]


class Node(NamedTuple):
    start: int
    end: int
    label: str
    children: Sequence["Node"] = ()
    is_group: bool = False  # As opposed to a row, which may be a call or a loop with children.

    def data(self) -> dict[str, Any]:
        shown = {"start": self.start, "end": self.end, "label": self.label}
        return shown | {"children": [x.data() for x in self.children], "isGroup": self.is_group}


def graph_of(rows: Sequence[Row], parent: int | None = None) -> list[Node]:
    nodes = [
        Node(at, rows[at].end, rows[at].label, graph_of(rows, at) if rows[at].end > at + 1 else ())
        for at in siblings(rows, parent)
    ]
    return _Grouping(rows).by_layer(nodes, () if parent is None else rows[parent].layer)


def _group(label: str, members: Sequence[Node]) -> Node:
    first, last = members[0], members[-1]
    if len(members) == 1 and first.is_group:
        return first if first.label == label else first._replace(label=f"{label} / {first.label}")
    return Node(first.start, last.end, label, members, is_group=True)


def _path(row: Row) -> tuple[str, ...]:
    """An argument's or a result's containers count as its layers."""
    if row.op not in ("argument", "result") or row.eqn:
        return row.layer
    return tuple(re.findall(r"\w+", row.label))[:-1]


class _Grouping:
    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def by_layer(self, nodes: Sequence[Node], path: tuple[str, ...]) -> list[Node]:
        def key(row: Row) -> tuple[Hashable, str] | None:
            own = _path(row)
            is_inside = len(own) > len(path) and own[: len(path)] == path
            side = row.origin.backward if row.eqn else row.op
            return (side, own[len(path)]) if is_inside else None

        grouped: list[Node] = []
        for label, run in self._runs(nodes, key):
            grouped += [_group(label, self.by_layer(run, (*path, label)))] if label else run
        return self._fewer(grouped, [*map(_callee, range(_DEEPEST_CALL)), _line])

    def _fewer(self, nodes: list[Node], keys: Sequence[_Key]) -> list[Node]:
        """By each key in turn for as long as there are too many, and then into equal runs."""
        if len(nodes) <= (_MOST_OF_FUNCTIONS if len(keys) > 1 else _MOST_OF_LINES):
            return nodes
        if not keys:
            return _in_equal_runs(nodes)
        grouped: list[Node] = []
        for label, run in self._runs(nodes, keys[0]):
            is_part = label and 2 < len(run) < len(nodes) - 2
            grouped += [_group(label, self._fewer(run, keys[1:]))] if is_part else run
        return self._fewer(grouped, keys[1:])

    def _runs(self, nodes: Sequence[Node], key: _Key) -> Iterator[tuple[str, list[Node]]]:
        for found, run in groupby(
            nodes, lambda x: None if x.is_group else key(self._rows[x.start])
        ):
            yield found[1] if found else "", list(run)


def _callee(depth: int) -> _Key:
    """The library's function that the model's code called; at greater depths, what that called."""

    def key(row: Row) -> tuple[Hashable, str] | None:
        calls = [frame.call for frame in row.eqn.origin.stack] if row.eqn else []
        own = [at for at, call in enumerate(calls) if call.owner == "user" or call.is_module]
        named = [call for call in calls[max(own, default=-1) + 1 :] if call.name[:1].isalpha()]
        return (named[depth], f"{named[depth].name}()") if depth < len(named) else None

    return key


def _line(row: Row) -> tuple[Hashable, str] | None:
    origin = row.origin
    if row.eqn is None:
        return row.op, f"{row.op}s"
    return ((origin.place, origin.backward), f"line {origin.line}") if origin.line else None


def _in_equal_runs(nodes: Sequence[Node]) -> list[Node]:
    if len(nodes) <= _MOST_UNRELATED:
        return list(nodes)
    size = math.ceil(len(nodes) / min(_MOST_UNRELATED / 2, math.sqrt(len(nodes))))
    runs = (nodes[at : at + size] for at in range(0, len(nodes), size))
    return [_group(f"{run[0].label} … {run[-1].label}", _in_equal_runs(run)) for run in runs]
