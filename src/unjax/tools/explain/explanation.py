"""Gathers what is known of a program, for a terminal or for a page."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from unjax.calling import as_arguments
from unjax.calling.leaves import sizes_of
from unjax.calling.samples import sample_sizes
from unjax.errors import UnjaxError
from unjax.files import require_replaceable, write_files
from unjax.ir.bulk_work import bulk_work
from unjax.ir.sizes.named import described
from unjax.ops.at_sizes import at_sizes
from unjax.program import Program, leaves_of, loaded_of
from unjax.read.loaded import Loaded
from unjax.targets.record import TARGETS
from unjax.tools.explain import page, panes, tables
from unjax.tools.explain.costs import Costs, amount, total
from unjax.tools.explain.listing import Listing, Row
from unjax.tools.explain.numbering import Numbering
from unjax.tools.nan.marks import Site
from unjax.tools.nan.search import Found, search

_MOST_SUMMARISED = 8


def explain(program: Program, /, *args: Any, **kwargs: Any) -> "Explanation":
    """What a program computes and costs. Given arguments, it also shows the path of a NaN."""
    loaded, arrays = loaded_of(program), None
    if args or kwargs:
        arrays = as_arguments(loaded.function(), leaves_of(program, args, kwargs))
    return Explanation(loaded, arrays)


class Explanation:
    """It prints as a short summary, and shows as a page in a notebook."""

    def __init__(self, loaded: Loaded, arrays: Sequence[Any] | None) -> None:
        self._loaded, self._costs = loaded, Costs()
        with bulk_work():
            self._numbering = Numbering(loaded.function())
            self._function = self._numbering.function
            self._rows = Listing(self._numbering).rows
            function = self._function
            self._sizes = (
                sample_sizes(function.named_sizes())[0]
                if arrays is None
                else sizes_of(function, arrays)
            )
            # The listing and the code keep the symbolic sizes. Costs and values need numbers.
            self._sized = at_sizes(function, self._sizes) if self._sizes else function
            self._twins = dict(zip(function.body.walk(), self._sized.body.walk()))
        self._nan: Found | None = None
        self._nan_text = ""
        try:
            if arrays is not None:
                self._nan = search(loaded.at_sizes(self._sizes), self._sized, arrays, False)
        except UnjaxError as error:
            self._nan_text = f"The search for a NaN stopped: {error}"
        if self._nan is not None:
            self._nan_text = str(self._nan.report)

    def html(self) -> str:
        """One page that needs no other file and no network."""
        return self._page

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the page."""
        file = Path(path)
        require_replaceable([file], file, self._loaded.source_files())
        write_files({file: self._page})

    def _repr_html_(self) -> str:
        return page.framed(self._page)

    def __repr__(self) -> str:
        table = self._primitives()
        cells = [table.columns, *(cells for cells, _ in table.entries[:_MOST_SUMMARISED])]
        width = max(len(row[0]) for row in cells)
        lines = [f"  {op:{width}}" + "".join(f"{x:>10}" for x in rest) for op, *rest in cells]
        if (hidden := len(table.entries) - _MOST_SUMMARISED) > 0:
            lines.append(f"  and {hidden} more")
        figures = ", ".join(f"{value} {label}" for value, label in self._figures())
        placing = sorted({cells[0] for cells, _ in tables.collectives(self._rows).entries})
        extras = [table.note, placing and f"It also has: {', '.join(placing)}.", self._nan_text]
        return "\n\n".join(
            [f"{self._function.name}: {figures}", "\n".join(lines), *(str(x) for x in extras if x)]
        )

    def _primitives(self) -> tables.Table:
        return tables.primitives(self._costs.by_primitive(self._sized.body), self._rows)

    def _live_bytes(self) -> list[int]:
        body = self._sized.body
        arguments = sum(type.nbytes for type in body.param_types)
        return [arguments + live for live in self._costs.live_bytes(body)] or [arguments]

    def _figures(self) -> list[tuple[str, str]]:
        cost = total(self._costs.by_primitive(self._sized.body).values())
        count = sum(row.eqn is not None for row in self._rows)
        at = f", all for {described(self._sizes)}" * bool(self._sizes)
        return [
            (f"{count:,}", "equation" if count == 1 else "equations"),
            (amount(cost.flops), "FLOPs"),
            (amount(cost.bytes, "B"), "read and written"),
            (amount(max(self._live_bytes()), "B"), "peak memory" + at),
        ]

    @cached_property
    def _page(self) -> str:
        with bulk_work():
            return page.render(self._function.name, self._data())

    def _data(self) -> dict[str, Any]:
        rows, live = self._rows, self._live_bytes()
        outermost = [at for at, row in enumerate(rows) if row.eqn and row.parent is None]
        peak = max(live) or 1
        return {
            "name": self._function.name,
            "figures": self._figures(),
            "rows": list(map(self._row, rows)),
            "files": panes.source_files(self._loaded, rows),
            "targets": {name: target.title for name, target in TARGETS.items()},
            "code": {
                x: panes.generated_code(self._loaded, self._numbering, TARGETS[x]) for x in TARGETS
            },
            "tables": {
                "primitives": self._primitives()._asdict(),
                "collectives": tables.collectives(rows)._asdict(),
                "fusion": tables.fusion(self._numbering, rows)._asdict(),
            },
            "memory": [[at, round(x / peak, 4), amount(x, "B")] for at, x in zip(outermost, live)],
            "nan": self._nan_path(),
        }

    def _row(self, row: Row) -> dict[str, Any]:
        shown = {key: getattr(row, key) for key in ("parent", "end", "needs", "op", "label")}
        shown |= {key: getattr(row, key) for key in ("head", "settings", "operands")}
        if row.eqn is not None:
            cost = self._costs.of(self._twins[row.eqn])
            shown["equation"] = self._numbering.number[row.eqn]
            shown["cost"] = f"{amount(cost.flops)} FLOPs, {amount(cost.bytes, 'B')}"
            shown["own"] = row.eqn.origin.line is not None
        return shown | {"place": tables.short_place(row.origin), "backward": row.origin.backward}

    def _nan_path(self) -> dict[str, Any]:
        files = sorted({row.origin.file for row in self._rows if row.origin.file})

        def short(text: str) -> str:
            return reduce(lambda text, x: text.replace(x, os.path.basename(x)), files, text)

        if self._nan is None:
            return {"headline": short(self._nan_text), "details": [], "path": [], "birth": []}
        fault = self._nan.fault
        source = fault.source()
        path = [*(source.path() if source else ()), *fault.path()]
        birth = self._rows_of([fault.birth.site] if fault.birth.site else [])
        return {
            "headline": short(self._nan.report.headline),
            "details": [(label, short(text)) for label, text in self._nan.report.details],
            "path": self._rows_of(path),
            "birth": birth[-1:],
        }

    def _rows_of(self, sites: Iterable[Site]) -> list[int]:
        """With the rows around them. Only calls among these count as those of a shared function."""
        eqns = {around.eqn for site in sites for around in site.stack()}
        numbers = {self._numbering.find(eqn.origin, eqn.outputs) for eqn in eqns}
        found, at = [], 0
        while at < len(self._rows):
            row = self._rows[at]
            involved = row.eqn is not None and self._numbering.number[row.eqn] in numbers
            found += [at] * involved
            at = at + 1 if involved or row.eqn is None else row.end
        return found
