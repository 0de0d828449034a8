"""A target's code as lines that are tied to equations, and why the other equations have none."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from unjax.ir.links import Link, Links, Removal
from unjax.ops.control import CALLS
from unjax.targets.record import Output, Target
from unjax.tools.explain.lines import coloured, link_headings
from unjax.tools.explain.listing import Row, Runs, as_runs


def code_pane(
    target: Target, output: Output, links: Sequence[Link], rows: Sequence[Row]
) -> dict[str, Any]:
    """`output` is that of a program with these links."""
    lines = coloured(output.text, target.language)
    idle = _in_unused_calls(links, output, rows)
    for at, (computes, calls) in output.lines.items():
        inside = {y for x in computes for y in range(x.row + 1, x.end)}
        lines[at].own, lines[at].around = rows_of(computes) - idle, (rows_of(calls) | inside) - idle
    link_headings(lines)
    computed = set[int]().union(*(line.own for line in lines))
    return {
        "error": "",
        "lines": [line.data(at + 1) for at, line in enumerate(lines)],
        "removed": _removed(links, computed, len(rows)),
    }


def refusal(error: Exception) -> dict[str, Any]:
    return {"error": str(error), "lines": [], "removed": {}}


def rows_of(links: Links) -> set[int]:
    return {link.row for link in links}


def _in_unused_calls(links: Sequence[Link], output: Output, rows: Sequence[Row]) -> set[int]:
    """The lines of a shared function have the links of all its calls, though some were dropped."""
    written = set[Link]().union(*(line.computes for line in output.lines.values()))
    unused = (x for x in links if x.removal is Removal.UNUSED and x not in written)
    return {at for x in unused if rows[x.row].op in CALLS for at in range(x.row + 1, x.end)}


def _removed(links: Sequence[Link], computed: set[int], count: int) -> dict[str, Runs]:
    """By the reason that a pass gave. A call or a loop stays if anything inside it does."""
    before = list(accumulate((at in computed for at in range(count)), initial=0))
    found = defaultdict(list)
    for link in links:
        if link.removal and before[link.row] == before[link.end]:
            found[link.removal.value].append(link.row)
    return {reason: as_runs(rows) for reason, rows in found.items()}
