"""Finds the jaxprs in a text that also holds prose, and strips margins such as `> ` or `# `."""

import re
from itertools import takewhile
from typing import NamedTuple

from unjax.read.text.places import CUT_REMEDY, TextError, error_at, line_of, printable
from unjax.read.text.scanner import SHARED_LET

_OPENING = re.compile(r"\{\s*lambda\b")
_LET_BEFORE = re.compile(rf"\b{SHARED_LET}\Z")
_LET_END = re.compile(r"\s*+in\b")
_IN_PARAMETER = re.compile(r"=\s*+\Z")  # As in `jaxpr={ lambda`.
_BRACE = re.compile(r"[{}]")
_STRAY_END = re.compile(r"\bin\s*+\([^()\n]{0,2000}\)\s*+\}")
_PREFIX_TOKEN = re.compile(r"\d+|[^\W\d]+|[^\w\s]")
_MARKS = re.compile(r"\s*+(?:[#>|+]|//|E )(?:\s*+[#>]){0,20}+")
# What HTML, Markdown, LaTeX, a table or a string in source code puts at the end of a line.
_SUFFIX = re.compile(r"(?:\s*+(?:<br ?/?>|</\w++>|\\n|[\\|│$¶↵]|\"(?:,| ?\+)?))++\Z", re.I)
_JOINED_PARAMETER = re.compile(r"#\s*+\w++=")
_LONGEST_PREFIX = 300
_LONGEST_SUFFIX = 80
_LISTED = 20


class _Span(NamedTuple):
    """One jaxpr with the shared ones that are printed before it."""

    start: int
    main: int  # Where the last jaxpr of the span opens.
    end: int


def select(text: str, index: int | None) -> tuple[str, int]:
    """The text with the margins of one jaxpr blanked out, and the offset where that one starts."""
    spans = _find(text)
    if not spans:
        raise TextError(
            "the text holds no jaxpr: one starts with `{ lambda`. "
            "Print it with `print(jax.make_jaxpr(f)(*args))`."
        )
    position = 0 if index is None and len(spans) == 1 else index
    if position is None or not 0 <= position < len(spans):
        raise TextError(_listing(text, spans))
    span = spans[position]
    following = spans[position + 1].start if position + 1 < len(spans) else len(text)
    may_be_inner = _IN_PARAMETER.search(text, max(span.start - _LONGEST_PREFIX, 0), span.start)
    if may_be_inner and (stray := _STRAY_END.search(text, span.end, following)):
        cause = "this ends a jaxpr whose beginning is missing"
        raise error_at(text, stray.start(), cause, f"{CUT_REMEDY}, from its first `{{ lambda`")
    return _without_prefixes(_without_suffixes(text, span), span), span.start


def _find(text: str) -> list[_Span]:
    spans: list[_Span] = []
    end, continued = 0, False
    while opening := _OPENING.search(text, end):
        main = opening.start()
        let = _LET_BEFORE.search(text, max(end, main - _LONGEST_PREFIX), main)
        start = spans.pop().start if continued else let.start() if let else main
        end = _closing(text, main)
        spans.append(_Span(start, main, end))
        continued = bool(let and _LET_END.match(text, end))
    return spans


def _closing(text: str, start: int) -> int:
    depth = 0
    for brace in _BRACE.finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def _listing(text: str, spans: list[_Span]) -> str:
    lines = [f"the text holds {len(spans)} jaxpr{'s' * (len(spans) > 1)}:"]
    for index, span in enumerate(spans[:_LISTED]):
        header = " ".join(
            text[span.main : min(span.end, span.main + 70)].partition("\n")[0].split()
        )
        lines.append(f"  {index}: line {line_of(text, span.start)}: {printable(header)}")
    if len(spans) > _LISTED:
        lines.append(f"  and {len(spans) - _LISTED} more")
    return "\n".join([*lines, "Pick one by its number, with `--index N` or `index=N`."])


def _without_suffixes(text: str, span: _Span) -> str:
    """Blanks out markup, if it ends every line. A message in the jaxpr may hold it too."""
    *lines, last = text[span.start : span.end].split("\n")
    backwards = [line.rstrip()[: -_LONGEST_SUFFIX - 1 : -1] for line in lines if line.strip()]
    shared = [column[0] for column in takewhile(lambda x: len(set(x)) == 1, zip(*backwards))]
    suffix = _SUFFIX.search("".join(reversed(shared)))
    if suffix is None:
        return text
    kept = [line.rstrip().removesuffix(suffix[0]).ljust(len(line)) for line in lines]
    return text[: span.start] + "\n".join([*kept, last]) + text[span.end :]


def _without_prefixes(text: str, span: _Span) -> str:
    line_start = text.rfind("\n", 0, span.start) + 1
    lead = text[line_start : span.start][:_LONGEST_PREFIX]
    lines = text[span.start : span.end].split("\n")
    second = next((line for line in lines[1:] if line.strip()), "")
    prefix = _shared_prefix(lead, second) or _margin(lines[1:])
    if prefix is None:
        return text
    for number, line in enumerate(lines):
        if number and (found := prefix.match(line)):
            lines[number] = " " * found.end() + line[found.end() :]
    bare = text[: span.start] + "\n".join(lines) + text[span.end :]
    if "#" in prefix.pattern and (joined := _JOINED_PARAMETER.search(bare, span.start, span.end)):
        cause = "this `#` may start a remark, or a line whose break was lost"
        raise error_at(text, joined.start(), cause, "Delete the remark, or break the line here")
    return bare


def _shared_prefix(lead: str, line: str) -> re.Pattern[str] | None:
    """What a comment, a quotation or a logger put before both lines. Numbers in it may vary."""
    parts, position = [], 0
    for token in _PREFIX_TOKEN.findall(lead):
        part = r"\s*+" + (r"\d++" if token.isdecimal() else re.escape(token))
        part += r"(?![^\W\d])" if token.isalpha() else ""
        found = re.compile(part).match(line, position)
        if found is None:
            break
        parts.append(part)
        position = found.end()
    # A lone word is a prefix only if it is set off: `a` may also be the first variable.
    inside_word = line[position - 1 : position].isalpha() and line[position : position + 1] != " "
    return re.compile("".join(parts)) if parts and not inside_word else None


def _margin(lines: list[str]) -> re.Pattern[str] | None:
    """A mark before every line but the first, which a selection with the mouse often misses."""
    written = [line for line in lines if line.strip()]
    marks = _MARKS.match(written[0]) if written else None
    margin = marks and _shared_prefix(marks[0], written[0])
    return margin if margin and all(map(margin.match, written)) else None
