"""The user's source and the generated code, as coloured lines that are tied to equations."""

import linecache
import os
from collections.abc import Iterable, Sequence
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token

from unjax.errors import UnjaxError
from unjax.read.loaded import Loaded
from unjax.targets.record import Options, Target
from unjax.tools.explain.listing import Row
from unjax.tools.explain.numbering import Numbering, bodies_of

_STYLES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Decorator: "keyword",
    Token.Name.Function: "function",
    Token.String: "string",
    Token.Number: "number",
    Token.Comment: "comment",
}
_CONTEXT = 4  # Lines shown around those that have equations.


def coloured(text: str, language: str) -> list[list[str]]:
    """For each line: a style, its text, the next style, and so on."""
    lines: list[list[str]] = [[]]
    for token, value in get_lexer_by_name(language, stripnl=False).get_tokens(text):
        style = next((name for kind, name in _STYLES.items() if token in kind), "")
        for count, part in enumerate(value.split("\n")):
            if count:
                lines.append([])
            if part and lines[-1][-2:-1] == [style]:
                lines[-1][-1] += part
            elif part:
                lines[-1] += [style, part]
    return lines[:-1]


def source_files(loaded: Loaded, rows: Sequence[Row]) -> list[dict[str, Any]]:
    """Each file's relevant lines, as a number, the coloured text and the rows that it made."""
    made: dict[str | None, dict[int, list[int]]] = {}
    for at, row in enumerate(rows):
        if row.origin.line is not None and row.eqn is not None:
            made.setdefault(row.origin.file, {}).setdefault(int(row.origin.line), []).append(at)
    if loaded.live is None:
        # No file is read for a text: it could name any, and the page is made to be passed on.
        lines = coloured(loaded.text or "", "text")
        return [_file("printed jaxpr", lines, range(1, len(lines) + 1), made.get(None, {}))]
    files = []
    for path, by_line in made.items():
        lines = coloured("".join(linecache.getlines(path or "")), "python")
        near = {line + step for line in by_line for step in range(-_CONTEXT, _CONTEXT + 1)}
        lines += [[]] * (max(by_line) - len(lines))  # The file may be gone.
        shown = sorted(near.intersection(range(1, len(lines) + 1)))
        files.append(_file(os.path.basename(path or ""), lines, shown, by_line))
    return files


def _file(
    name: str, lines: list[list[str]], shown: Iterable[int], rows: dict[int, list[int]]
) -> dict[str, Any]:
    return {"name": name, "lines": [[at, lines[at - 1], rows.get(at, [])] for at in shown]}


def generated_code(loaded: Loaded, listed: Numbering, target: Target) -> dict[str, Any]:
    """Each line's coloured text and the numbers of its equations, or why there is no code."""
    try:
        function = loaded.function(target.keeps_rules)
        own = listed if function is loaded.function() else Numbering(function)
        output = target.generate(own.function, Options())
    except UnjaxError as error:
        return {"error": str(error), "lines": []}
    numbers = _translation(own, listed)
    spans = coloured(output.text, target.language)
    found = ((own.find(*x) for x in output.lines.get(at + 1, ())) for at in range(len(spans)))
    links = _with_iterations([{numbers[x] for x in row if x in numbers} for row in found], listed)
    return {"error": "", "lines": [[text, sorted(row)] for text, row in zip(spans, links)]}


def _with_iterations(links: list[set[int]], listed: Numbering) -> list[set[int]]:
    """A loop in C is written from one iteration. The same step of the others has its lines."""

    def step(number: int) -> object:
        eqn = listed.eqns[number]
        frames = eqn.origin.frames
        return (frames[-1].place, eqn.op, eqn.origin.backward) if frames else number

    unlinked: dict[object, list[int]] = {}
    for number in set(range(len(listed.eqns))).difference(*links):
        unlinked.setdefault(step(number), []).append(number)
    return [row.union(*(unlinked.get(x, ()) for x in set(map(step, row)))) for row in links]


def _translation(own: Numbering, listed: Numbering) -> dict[Any, int]:
    """The JAX target has its own reading of a program, in which fewer blocks may be shared."""
    numbers: dict[Any, int] = {}
    seen, pending = set(), [(own.function.body, listed.function.body)]
    while pending:
        pair = pending.pop()
        if pair not in seen:
            seen.add(pair)
            for mine, theirs in zip(pair[0].eqns, pair[1].eqns):
                numbers.setdefault(own.number[mine], listed.number[theirs])
                pending += [(a, b) for (_, a), (_, b) in zip(bodies_of(mine), bodies_of(theirs))]
    return numbers
