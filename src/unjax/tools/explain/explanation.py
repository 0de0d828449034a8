"""Gathers what is known of a program, for a terminal or for a page."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from unjax.calling import as_arguments
from unjax.calling.leaves import sizes_of
from unjax.calling.samples import sample_sizes
from unjax.files import require_replaceable, write_files
from unjax.ir.bulk_work import bulk_work
from unjax.ir.sizes.named import described
from unjax.ops.at_sizes import at_sizes
from unjax.program import Program, leaves_of, loaded_of
from unjax.read.loaded import Loaded
from unjax.tools.explain import page, tables
from unjax.tools.explain.contents import contents
from unjax.tools.explain.costs import Costs, amount, duration, total
from unjax.tools.explain.listing import Listing
from unjax.tools.explain.nan_path import NanPath, find_path
from unjax.tools.explain.profile import Profile

_MOST_SUMMARISED = 8


def explain(program: Program, /, *args: Any, **kwargs: Any) -> "Explanation":
    """What a program computes and costs. With arguments, also its time as C and a NaN's path."""
    loaded, arrays = loaded_of(program), None
    if args or kwargs:
        arrays = as_arguments(loaded.function(), leaves_of(program, args, kwargs))
    return Explanation(loaded, arrays)


class Explanation:
    """It prints as a short summary, and shows as a page in a notebook."""

    def __init__(self, loaded: Loaded, arrays: Sequence[Any] | None) -> None:
        self._loaded, self._arrays, costs = loaded, arrays, Costs()
        with bulk_work():
            function = self._function = loaded.function()
            self._listing = Listing(function, is_text=loaded.text is not None)
            self._sizes = (
                sample_sizes(function.named_sizes())[0]
                if arrays is None
                else sizes_of(function, arrays)
            )
            # The listing and the code keep the symbolic sizes. Costs and values need numbers.
            sized = at_sizes(function, self._sizes) if self._sizes else function
            self._profile = Profile(self._listing, sized.body, costs)
            self._by_primitive = costs.by_primitive(sized.body)
        self._nan = NanPath()
        if arrays is not None:
            self._nan = find_path(loaded.at_sizes(self._sizes), sized, self._listing, arrays)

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
        table = tables.primitives(self._by_primitive, self._listing.rows)
        shown = (cells for cells, _ in table.entries[:_MOST_SUMMARISED])
        cells = [table.columns, *([x if isinstance(x, str) else x[0] for x in y] for y in shown)]
        width = max(len(row[0]) for row in cells)
        lines = [f"  {op:{width}}" + "".join(f"{x:>10}" for x in rest) for op, *rest in cells]
        if (hidden := len(table.entries) - _MOST_SUMMARISED) > 0:
            lines.append(f"  and {hidden} more")
        figures = ", ".join(f"{value} {label}" for value, label in self._figures())
        placing = sorted(
            {str(x[0]) for x, _ in tables.metadata(self._listing.rows).entries} - {"scope"}
        )
        extras = [table.note, placing and f"It also has: {', '.join(placing)}.", self._nan.summary]
        return "\n\n".join(
            [f"{self._function.name}: {figures}", "\n".join(lines), *(str(x) for x in extras if x)]
        )

    def _figures(self) -> list[tuple[str, str]]:
        cost = total(self._by_primitive.values())
        count = sum(row.eqn is not None for row in self._listing.rows)
        at = f", all for {described(self._sizes)}" * bool(self._sizes)
        seconds = self._profile.all_seconds
        return [
            (f"{count:,}", "equation" if count == 1 else "equations"),
            (amount(cost.flops), "FLOPs"),
            (amount(cost.bytes, "B"), "read and written"),
            (amount(self._profile.peak_bytes, "B"), "peak memory" + at),
            *[(duration(seconds), "as C")] * bool(seconds),
        ]

    @cached_property
    def _page(self) -> str:
        name, rows = self._function.name, self._listing.rows
        with bulk_work():
            data = contents(self._loaded, self._listing, self._profile, self._arrays)
            data["tables"]["primitives"] = tables.primitives(self._by_primitive, rows)._asdict()
            files = {x.call.file for row in rows if row.eqn for x in row.eqn.origin.stack}
            nan = self._nan.data(filter(None, files.union(row.origin.file or "" for row in rows)))
            return page.render(name, data | {"figures": self._figures(), "nan": nan})
