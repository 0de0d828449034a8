"""The user's source, or the printed jaxpr, as lines that are tied to equations."""

import ast
import linecache
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from unjax.analysis.places import call_stack
from unjax.read.loaded import Loaded
from unjax.tools.explain.lines import TextLine, coloured, link_headings
from unjax.tools.explain.listing import Row

_CONTEXT = 4  # Lines shown around those that have equations.
_BINDER = re.compile(r"(\w+):\S+(?=.* = )")

_ByLine = dict[int, set[int]]


def source_files(loaded: Loaded, rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each file's name and its relevant lines."""
    if loaded.live is None:
        # No file is read for a text: it could name any, and the page is made to be passed on.
        lines = _printed(loaded.text or "", rows)
        return [_file("printed jaxpr", lines, range(len(lines)))] if lines else []
    own, around = (defaultdict[str, _ByLine](lambda: defaultdict(set)) for _ in range(2))
    for at, row in enumerate(rows):
        if row.eqn is not None and row.origin.file and row.origin.line:
            own[row.origin.file][row.origin.line].add(at)
        for call in call_stack(row.route):
            if call.line:
                around[call.file][call.line].add(at)
    return [_python(path, own[path], around[path]) for path in dict.fromkeys([*around, *own])]


def _file(name: str, lines: Sequence[TextLine], shown: Iterable[int]) -> dict[str, Any]:
    return {"name": name, "lines": [lines[at].data(at + 1) for at in shown]}


def _python(path: str, own: _ByLine, around: _ByLine) -> dict[str, Any]:
    text, numbers = "".join(linecache.getlines(path)), own.keys() | around.keys()
    lines = coloured(text, "python")
    lines += [TextLine() for _ in range(max(numbers) - len(lines))]  # The file may be gone.
    for number in numbers:
        lines[number - 1].own, lines[number - 1].around = own[number], around[number]
    near = {number - 1 + step for number in numbers for step in range(-_CONTEXT, _CONTEXT + 1)}
    for span in _statements(text):
        whole = set[int]().union(*(lines[at].own | lines[at].around for at in span))
        for at in span if whole else ():
            lines[at].around |= set() if lines[at].own else whole
            near.add(at)
    link_headings(lines)
    return _file(os.path.basename(path), lines, sorted(near.intersection(range(len(lines)))))


def _statements(text: str) -> list[range]:
    """The lines, from 0, of each simple statement that has several."""
    with suppress(SyntaxError, ValueError):  # It may be a cell of a notebook.
        nodes = (x for x in ast.walk(ast.parse(text)) if isinstance(x, ast.stmt))
        spans = (range(x.lineno - 1, x.end_lineno or 0) for x in nodes if not hasattr(x, "body"))
        return [span for span in spans if len(span) > 1]
    return []


def _printed(text: str, rows: Sequence[Row]) -> list[TextLine]:
    lines = coloured(text, "text") if text else []
    # Where a comment gives the user's line, the origin has that. Then the result's name finds it.
    binding = {x: at for at, line in enumerate(lines) for x in _BINDER.findall(line.text)}
    found: dict[int | None, int | None] = {}
    for at, row in enumerate(rows):
        origin, named = row.origin, (binding.get(x) for x in _BINDER.findall(f"{row.head} = "))
        by_name = next((x for x in named if x is not None), found.get(row.parent))
        position = found[at] = origin.line - 1 if origin.line and not origin.file else by_name
        if row.eqn is not None and position is not None and position < len(lines):
            lines[position].own.add(at)
    opened: list[TextLine] = []  # The equations whose parameters may go on in the next line.
    for line in lines:
        closes = line.text.lstrip().startswith("]")
        while opened and opened[-1].indent >= line.indent + closes:
            opened.pop()
        if line.own:
            opened.append(line)
        elif opened:
            line.around = {y for x in opened[-1].own for y in range(x, rows[x].end)}
    return lines
