"""The tables of the page. Each entry is its cells, and the rows of the listing that it is about."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Eqn, Origin
from unjax.ops.collective import OPS as PLACING
from unjax.targets import c
from unjax.tools.explain.costs import Cost, amount
from unjax.tools.explain.listing import Row
from unjax.tools.explain.numbering import Numbering

_PLACING = frozenset(op.name for op in PLACING) - {"pcast"}
_MOST_NAMED = 8


class Table(NamedTuple):
    columns: Sequence[str]
    entries: Sequence[tuple[Sequence[str], Sequence[int]]]
    note: str = ""


def short_place(origin: Origin) -> str:
    """Without the folders, which say little and may be private."""
    return origin._replace(file=origin.file and os.path.basename(origin.file)).place


def primitives(costs: dict[str, Cost], rows: Sequence[Row]) -> Table:
    found: dict[str, list[int]] = {}
    for at, row in enumerate(rows):
        if row.eqn is not None:
            found.setdefault(row.eqn.op, []).append(at)
    entries = [
        ((op, amount(cost.runs), amount(cost.flops), amount(cost.bytes, "B")), found.get(op, []))
        for op, cost in sorted(costs.items(), key=lambda item: (-item[1].flops, -item[1].bytes))
    ]
    note = "A while loop counts as one iteration." if "while" in costs else ""
    return Table(("Primitive", "Runs", "FLOPs", "Bytes"), entries, note)


def collectives(rows: Sequence[Row]) -> Table:
    entries: list[tuple[Sequence[str], Sequence[int]]] = []
    tagged: dict[tuple[str, str], list[int]] = {}
    for at, row in enumerate(rows):
        if row.eqn is not None and row.eqn.op in _PLACING:
            size = amount(sum(x.type.nbytes for x in row.eqn.inputs), "B")
            entries.append(((row.op, row.settings[1:-1], size, short_place(row.origin)), [at]))
        for setting in _settings(row.eqn) if row.eqn is not None else ():
            tagged.setdefault(setting, []).append(at)
    entries += [((*key, "", short_place(rows[at[0]].origin)), at) for key, at in tagged.items()]
    note = "" if entries else "The program has no collectives, shardings or metadata."
    return Table(("What", "Settings", "Bytes", "Place"), entries, note)


def _settings(eqn: Eqn) -> list[tuple[str, str]]:
    context = eqn.origin.context
    if context is None:
        return []
    found = [("metadata", f"{key}={value}") for key, value in context.metadata]
    found += [("named_scope", "/".join(context.scopes))] * bool(context.scopes)
    return found + ([("compute_on", context.compute_on)] if context.compute_on else [])


def fusion(numbering: Numbering, rows: Sequence[Row]) -> Table:
    columns = ("Loop nest", "Runs as", "Computes")
    try:
        plan = c.explain(numbering.function)
    except UnjaxError as error:
        return Table(columns, [], str(error))
    listed: dict[Any, list[int]] = {}
    for at, row in enumerate(rows):
        if row.eqn is not None:
            listed.setdefault(numbering.number[row.eqn], []).append(at)
    entries = []
    for group in plan.groups:
        numbers = {numbering.find(eqn.origin, eqn.outputs) for eqn in group.eqns}
        manner = ["threads"] * group.threaded + ["SIMD"] * group.vectorised
        cells = (
            " x ".join(map(str, group.extents)),
            ", ".join(manner) or "plain",
            _named(group.eqns),
        )
        entries.append((cells, sorted(at for x in numbers for at in listed.get(x, ()))))
    workspace = amount(plan.workspace_bytes, "B")
    note = f"{len(entries)} loop nests, and {workspace} of workspace for what they do not fuse."
    return Table(columns, entries, note)


def _named(eqns: Iterable[Eqn]) -> str:
    ops = list(dict.fromkeys(eqn.op for eqn in eqns))
    return ", ".join(ops[:_MOST_NAMED]) + ", …" * (len(ops) > _MOST_NAMED)
