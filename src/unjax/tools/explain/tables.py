"""The tables of the page. Each entry is its cells, and the rows of the listing that it is about."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from unjax.ir import Origin, shared_length
from unjax.loops.explain import Nest
from unjax.ops.collective import OPS as PLACING
from unjax.tools.explain.costs import Cost, amount, duration
from unjax.tools.explain.generated import rows_of
from unjax.tools.explain.listing import Row, Runs, as_runs
from unjax.tools.explain.profile import Profile

_PLACING = frozenset(op.name for op in PLACING) - {"pcast"}
_MOST_NAMED = 6
_MOST_RANKED = 300  # By each measure.

Cell = str | tuple[str, float]  # With the number by which it is sorted.


class Table(NamedTuple):
    columns: Sequence[str]
    entries: Sequence[tuple[Sequence[Cell], Runs]]
    note: str = ""
    order: int | None = None  # The column by which it is sorted at first.


def short_place(origin: Origin) -> str:
    """Without the folders, which say little and may be private."""
    return origin._replace(file=origin.file and os.path.basename(origin.file)).place


def _amount(value: int, unit: str = "") -> Cell:
    return amount(value, unit), float(min(value, 10**300))


def _grouped(rows: Sequence[Row], keys: Callable[[Row], Iterable[str]]) -> dict[str, list[int]]:
    groups = defaultdict(list)
    for at, row in enumerate(rows):
        for key in keys(row) if row.eqn else ():
            groups[key].append(at)
    return groups


def _layer_titles(rows: Sequence[Row]) -> Callable[[Sequence[str]], str]:
    """If one module holds all the others, their titles do without it."""
    skipped = int(len({row.layer[0] for row in rows if row.layer}) == 1)
    return lambda layer: " / ".join(layer[skipped:] or layer)


def primitives(costs: Mapping[str, Cost], rows: Sequence[Row]) -> Table:
    found = _grouped(rows, lambda row: [row.route[-1].op])
    entries = [
        ((op, _amount(x.runs), _amount(x.flops), _amount(x.bytes, "B")), as_runs(found.get(op, ())))
        for op, x in sorted(costs.items(), key=lambda item: (-item[1].flops, -item[1].bytes))
    ]
    note = "A while loop counts as one iteration." if "while" in costs else ""
    return Table(("Primitive", "Runs", "FLOPs", "Bytes"), entries, note, 2)


def rankings(rows: Sequence[Row], profile: Profile) -> dict[str, Table]:
    """The layers, the lines and the equations, the costliest first."""
    title = _layer_titles(rows)

    def layers_around(row: Row) -> list[str]:
        return [title(row.layer[: at + 1]) for at in range(len(row.layer))] or ["in no layer"]

    equations = [
        (f"{row.label} {row.head} · {title(row.layer) or short_place(row.origin)}", [at])
        for at, row in enumerate(rows)
        if profile.costs[at].runs or profile.seconds[at]
    ]
    layers = _grouped(rows, layers_around)
    lines = _grouped(rows, lambda row: [short_place(row.origin) or "no line"])
    return {
        "layers": _ranking("Layer", layers.items(), profile),
        "lines": _ranking("Line", lines.items(), profile),
        "equations": _ranking("Equation", equations, profile),
    }


def _ranking(title: str, groups: Iterable[tuple[str, list[int]]], profile: Profile) -> Table:
    def measures(rows: list[int]) -> tuple[int, int, float]:
        costs = [profile.costs[at] for at in rows]
        seconds = sum(profile.seconds[at] for at in rows)
        return sum(x.flops for x in costs), sum(x.bytes for x in costs), seconds

    named = list(groups)
    measured = [measures(rows) for _, rows in named]
    tops = (sorted(range(len(named)), key=lambda at: -x[at]) for x in zip(*measured))
    count = 4 if any(profile.seconds) else 3
    entries = []
    for at in sorted({at for top in tops for at in top[:_MOST_RANKED]}):
        (name, rows), (flops, size, seconds) = named[at], measured[at]
        cells = name, _amount(flops), _amount(size, "B"), (duration(seconds), seconds)
        entries.append((cells[:count], as_runs(rows)))
    note = f"The costliest {len(entries):,} of {len(named):,}." * (len(entries) < len(named))
    return Table(
        (title, "FLOPs", "Bytes", "Time in C")[:count], entries, note, 3 if count > 3 else 1
    )


def nests(found: Sequence[Nest], seconds: Sequence[float], rows: Sequence[Row], note: str) -> Table:
    """`seconds` is empty if they were not timed."""
    entries, title = [], _layer_titles(rows)
    for at, nest in enumerate(found):
        inside = sorted(rows_of(nest.links))
        manner = [nest.kind, *["threads"] * nest.threaded, *["SIMD"] * nest.vectorised]
        shape = "\N{MULTIPLICATION SIGN}".join(map(str, nest.extents))
        cells: list[Cell] = [
            _named([rows[x] for x in inside], title),
            f"{shape} {', '.join(manner)}".strip(),
        ]
        entries.append(
            ([*cells, *((duration(x), x) for x in seconds[at : at + 1])], as_runs(inside))
        )
    columns = ("Computes", "Runs as", *["Time"] * bool(seconds))
    return Table(columns, entries, note, 2 if seconds else None)


def _named(rows: Sequence[Row], title: Callable[[Sequence[str]], str]) -> str:
    """Their primitives, and the layer that has them all."""
    ops, layers = list(dict.fromkeys(row.label for row in rows)), [row.layer for row in rows]
    named = ", ".join(ops[:_MOST_NAMED]) + ", …" * (len(ops) > _MOST_NAMED)
    layer = title(layers[0][: shared_length(layers)]) if rows else ""
    return " · ".join(filter(None, [named, layer])) or "a copy"


def metadata(rows: Sequence[Row]) -> Table:
    entries: list[tuple[Sequence[Cell], Runs]] = []
    tagged = defaultdict(list)
    for at, row in enumerate(rows):
        if row.eqn is not None and row.eqn.op in _PLACING:
            size = amount(sum(x.type.nbytes for x in row.eqn.inputs), "B")
            settings = f"{row.settings[1:-1]}, on {size}".removeprefix(", ")
            entries.append(((row.op, settings, short_place(row.origin)), [at, at + 1]))
        for setting in _settings(row):
            tagged[setting].append(at)
    entries += [((*key, short_place(rows[x[0]].origin)), as_runs(x)) for key, x in tagged.items()]
    note = "" if entries else "The program has no collectives, shardings, scopes or metadata."
    return Table(("What", "Settings", "Place"), entries, note)


def scopes_of(row: Row) -> str:
    """Those that a library opened, such as Flax's."""
    return "/".join(name for eqn in row.route for name in eqn.origin.scope)


def _settings(row: Row) -> list[tuple[str, str]]:
    found = [("scope", scopes_of(row))]
    if context := row.eqn and row.eqn.origin.context:
        found += [("metadata", f"{key}={value}") for key, value in context.metadata]
        found += [("named_scope", "/".join(context.scopes))]
        found += [("compute_on", context.compute_on or "")]
    return [setting for setting in found if setting[1]]
