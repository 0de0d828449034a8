"""Searches for a NaN, and finds every row on the way from it to a result that has one."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from unjax.analysis.places import shown_path
from unjax.errors import UnjaxError
from unjax.ir import Eqn, Function
from unjax.ops.collective import COLLECTIVES
from unjax.passes.pipelines import for_nan_search
from unjax.read.loaded import Loaded
from unjax.tools.explain.linking import with_one_link_each
from unjax.tools.explain.listing import Listing, Row, as_runs
from unjax.tools.nan.marks import Site
from unjax.tools.nan.search import Found, search
from unjax.tools.nan.tracer import Tracer, steppable

_CLEAN = "No result has a NaN for these arguments."
# No arithmetic shows what these give. They have a NaN if they get one.
_PASSING = {"takes", "return", *(op.name for op in COLLECTIVES)}


class NanPath(NamedTuple):
    summary: str = ""  # For a terminal.
    headline: str = ""
    details: Sequence[tuple[str, str]] = ()
    rows: Sequence[int] = ()
    birth: int | None = None
    is_clean: bool = False

    def data(self, files: Iterable[str]) -> dict[str, Any]:
        """Without the folders of these files, which say little and may be private."""
        names = {shown: os.path.basename(x) for x in sorted(files) for shown in (x, shown_path(x))}

        def short(text: str) -> str:
            for path, name in names.items():
                text = text.replace(path, name)
            return text

        details = [(label, short(text)) for label, text in self.details]
        shown = {"headline": short(self.headline), "details": details}
        return shown | {"path": as_runs(self.rows), "birth": self.birth, "isClean": self.is_clean}


def find_path(
    loaded: Loaded, function: Function, listing: Listing, arrays: Sequence[Any]
) -> NanPath:
    """`loaded` and `function` have the sizes of the arrays."""
    function = with_one_link_each(function, listing)
    try:
        found = search(loaded, function, arrays, False)
    except UnjaxError as error:
        stopped = f"The search for a NaN stopped: {error}"
        return NanPath(stopped, stopped)
    if found is None:
        return NanPath(_CLEAN, _CLEAN, is_clean=True)
    fault, source = found.fault, found.fault.source()
    # What the search followed has the infinity behind the NaN, and ways through references.
    rows = _rows_of([*(source.path() if source else ()), *fault.path()])
    rows |= _on_the_way(listing, rows | _rows_with_nans(found, function, listing, arrays))
    labels, site = function.leaf_labels(), fault.birth.site
    given = [at for at, label in enumerate(labels) if label == fault.birth.argument]
    birth = max(_rows_of([site]) if site else given, default=None)
    report = found.report
    return NanPath(str(report), report.headline, report.details, sorted(rows), birth)


def _rows_of(sites: Iterable[Site]) -> set[int]:
    """With the calls and loops around them."""
    return {link.row for site in sites for x in site.stack() for link in x.eqn.origin.links}


def _has_nan(value: Any) -> bool:
    array = np.asarray(value)
    return array.dtype.fields is None and bool((array != array).any())


def _rows_with_nans(
    found: Found, function: Function, listing: Listing, arrays: Sequence[Any]
) -> set[int]:
    """Runs the program once more, in the way in which the NaN appeared."""
    rows = {at for at, array in enumerate(arrays) if _has_nan(array)}

    def watched(eqn: Eqn, operands: Sequence[Any]) -> Sequence[Any]:
        results = found.arithmetic(eqn, operands)
        if any(map(_has_nan, results)):
            rows.update(link.row for link in eqn.origin.links)
        return results

    block = steppable(for_nan_search(function.body) if found.as_compiled else function.body)
    results = Tracer(watched).follow(block, arrays, function.leaf_labels())
    return rows | {at for at, x in zip(listing.results, results) if _has_nan(x.value)}


def _on_the_way(listing: Listing, spoiled: set[int]) -> set[int]:
    """Of the rows that have a NaN, those that hand it on to a result."""
    rows, reached = listing.rows, set[int]()
    pending = [at for at in listing.results if at in spoiled]
    while pending:
        at = pending.pop()
        if at not in reached and (at in spoiled or _is_passing(rows, at)):
            reached.add(at)
            pending += _before(rows, at)
    path = reached & spoiled
    for at in sorted(reached - spoiled, key=lambda at: (rows[at].end, -at)):
        if not path.isdisjoint(_before(rows, at)):
            path.add(at)
    return path


def _is_passing(rows: Sequence[Row], at: int) -> bool:
    return rows[at].end > at + 1 or rows[at].op in _PASSING


def _before(rows: Sequence[Row], at: int) -> list[int]:
    """The rows from which a value comes into this one, across the borders of blocks."""
    row = rows[at]
    if row.bodies:
        return [x for x in range(at + 1, row.end) if rows[x].parent == at and _gives(rows[x])]
    if row.eqn is None and row.end > at + 1:
        return [row.end - 1]
    if row.op == "takes" and row.eqn is None:
        while not row.bodies and row.parent is not None:
            row = rows[row.parent]
    return row.needs


def _gives(row: Row) -> bool:
    """Whether it is the `return` of a block, or the heading of one of several."""
    return row.eqn is None and row.op != "takes"
