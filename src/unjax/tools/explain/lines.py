"""Text for a pane: coloured lines, each with the rows that it computes or leads to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pygments.lexers import get_lexer_by_name
from pygments.token import Token

from unjax.tools.explain.listing import as_runs

_STYLES = {
    Token.Keyword: "keyword",
    Token.Operator.Word: "keyword",
    Token.Name.Decorator: "keyword",
    Token.Name.Function: "function",
    Token.String: "string",
    Token.Number: "number",
    Token.Comment: "comment",
}


@dataclass(slots=True)
class TextLine:
    spans: list[str] = field(default_factory=list)  # A style, its text, the next style, and so on.
    own: set[int] = field(default_factory=set)
    around: set[int] = field(default_factory=set)  # It calls them, heads them or goes on with them.

    @property
    def text(self) -> str:
        return "".join(self.spans[1::2])

    @property
    def code(self) -> str:
        pairs = zip(self.spans[::2], self.spans[1::2])
        return "".join(text for style, text in pairs if style not in ("string", "comment")).strip()

    @property
    def indent(self) -> int:
        return len(self.text) - len(self.text.lstrip())

    def data(self, number: int) -> list[Any]:
        return [number, self.spans, as_runs(self.own), as_runs(self.around - self.own)]


def coloured(text: str, language: str) -> list[TextLine]:
    lines = [TextLine()]
    for token, value in get_lexer_by_name(language, stripnl=False).get_tokens(text):
        style = next((name for kind, name in _STYLES.items() if token in kind), "")
        for count, part in enumerate(value.split("\n")):
            if count:
                lines.append(TextLine())
            spans = lines[-1].spans
            if part and spans[-2:-1] == [style]:
                spans[-1] += part
            elif part:
                spans += [style, part]
    return lines[:-1]


def link_headings(lines: Sequence[TextLine]) -> None:
    """A line that opens a block, as a `def` or a `for` does, leads to all that is inside it."""
    below: list[tuple[int, set[int]]] = []  # By their indentation, the rows of the later lines.
    for whole in reversed(list(_unwrapped(lines))):
        inside, indent = set[int](), whole[0].indent
        while below and below[-1][0] > indent:
            inside |= below.pop()[1]
        for line in whole if whole[-1].code.endswith((":", "{")) else ():
            line.around |= inside
        below.append((indent, inside.union(*(line.own | line.around for line in whole))))


def _unwrapped(lines: Sequence[TextLine]) -> Iterator[list[TextLine]]:
    """The lines that have code, each with those that go on inside its parentheses."""
    whole, depth = [], 0
    for line in lines:
        if code := line.code:
            whole.append(line)
            depth += code.count("(") - code.count(")")
        if whole and depth <= 0:
            yield whole
            whole, depth = [], 0
