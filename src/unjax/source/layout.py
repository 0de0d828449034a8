"""Prints statements as source, wrapping lines at 100 columns."""

import ast
import os
import textwrap
from collections.abc import Sequence

from unjax.ir import Eqn
from unjax.source.expr import (
    POWER,
    Attribute,
    Binary,
    Bracketed,
    Comprehension,
    Conditional,
    Constant,
    Expr,
    Prefixed,
    bare,
    parenthesized,
    quoted,
)
from unjax.source.statements import (
    ClassDef,
    Comment,
    Compound,
    Computing,
    Docstring,
    FunctionDef,
    Simple,
    Statement,
    UserCode,
)

WIDTH = 100
INDENT = "    "
_SHORT_ITEM = 26  # Items up to this long share lines, as the numbers of an array do.


class Page:
    """Collects lines, and which equations each one computes."""

    def __init__(self, locations: bool = False) -> None:
        self.lines: list[str] = []
        self.computes: dict[int, Sequence[Eqn]] = {}  # By position in `lines`.
        self._locations = locations

    def write(self, statements: Sequence[Statement], indent: str = "") -> None:
        previous: Statement | None = None
        for statement in statements:
            if previous is not None:
                self.lines += [""] * _gap(previous, statement, top=not indent)
            self._statement(statement, indent)
            previous = statement
        if indent and all(isinstance(statement, Comment) for statement in statements):
            self.lines.append(indent + "pass")

    def _statement(self, statement: Statement, indent: str) -> None:
        match statement:
            case Simple():
                self._add(_simple(statement, indent), statement, indent)
            case Compound():
                self._add(_header(statement, indent), statement, indent)
                self.write(statement.body, indent + INDENT)
            case FunctionDef():
                for decorator in statement.decorators:
                    self.lines += wrap(decorator, indent, "@")
                signature = statement.name(*statement.params)
                self._add(wrap(signature, indent, "def ", ":"), statement, indent)
                self.write(statement.body, indent + INDENT)
            case ClassDef():
                self.lines += wrap(statement.name(statement.base), indent, "class ", ":")
                self.write(statement.body, indent + INDENT)
            case Comment():
                self.lines += _comment(statement.text, indent)
            case Docstring():
                self.lines += _docstring(statement.lines, indent)
            case UserCode():
                code = ast.unparse(ast.fix_missing_locations(statement.node))
                self._add([indent + line for line in code.split("\n")], statement, indent)

    def _add(self, lines: list[str], statement: Computing, indent: str) -> None:
        if self._locations and (place := _place(statement.sources)):
            remark = _comment(place, "")
            if len(lines[0]) + len(remark[0]) + 2 <= WIDTH:
                lines[0] += "  " + remark[0]
            else:
                self.lines += _comment(place, indent)
        if statement.computes:
            for offset in range(len(lines)):
                self.computes[len(self.lines) + offset] = statement.computes
        self.lines += lines


def _gap(previous: Statement, following: Statement, top: bool) -> int:
    if isinstance(previous, Comment | Docstring):
        return int(isinstance(previous, Docstring) and (top or _is_method(following)))
    if any(isinstance(x, FunctionDef | ClassDef) for x in (previous, following)):
        return 2 if top else 1
    return int(isinstance(following, Comment) and following.starts_section)


def _is_method(statement: Statement) -> bool:
    return isinstance(statement, FunctionDef) and any(x.text == "self" for x in statement.params)


def _place(sources: Sequence[Eqn]) -> str:
    origin = next((eqn.origin for eqn in reversed(sources) if eqn.origin.line), None)
    if origin is None:
        return ""
    return origin._replace(file=origin.file and os.path.basename(origin.file)).place


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else "?" for c in text)


def _comment(text: str, indent: str) -> list[str]:
    lines = textwrap.wrap(_printable(text), max(WIDTH - len(indent) - 2, 20)) or [""]
    return [f"{indent}# {line}".rstrip() for line in lines]


def _docstring(lines: Sequence[str], indent: str) -> list[str]:
    """Quotes and backslashes are replaced, not escaped, so that wrapping cannot cut an escape."""
    room = max(WIDTH - len(indent) - 6, 20)
    rows: list[str] = []
    for line in lines:
        shown = _printable(line).replace('"', "'").replace("\\", "/")
        margin = " " * (len(line) - len(line.lstrip(" ")))
        rows += textwrap.wrap(shown, room, subsequent_indent=margin + "  " * bool(margin)) or [""]
    if len(rows) == 1:
        return [f'{indent}"""{rows[0]}"""']
    return [f'{indent}"""{rows[0]}', *(row and indent + row for row in rows[1:]), f'{indent}"""']


def _simple(statement: Simple, indent: str) -> list[str]:
    keyword, target, value = statement.keyword, statement.target, statement.value
    if value is None:
        return [indent + keyword]
    head = f"{bare(target)} {keyword} " if target else keyword + " " * bool(keyword)
    line = indent + head + bare(value)
    if len(line) <= WIDTH:
        return [line]
    callee = value.owner if isinstance(value, Bracketed) else None
    opens_here = callee is not None and len(indent + head + callee.text) < WIDTH
    if target is None or opens_here:
        return wrap(value, indent, head)
    return _binding(target, keyword, value, indent)


def _binding(
    target: Expr, keyword: str, value: Expr, indent: str, before: str = "", after: str = ""
) -> list[str]:
    """`target = value` or `target in value`. A long target is opened, to leave the value room."""
    head = f"{before}{bare(target)} {keyword} "
    if len(indent + head) <= WIDTH * 2 // 3:
        return wrap(value, indent, head, after)
    *above, last = _opened(target, indent, before, f" {keyword} ")
    return above + wrap(value, indent, last[len(indent) :], after)


def _header(statement: Compound, indent: str) -> list[str]:
    keyword, heads = statement.keyword, statement.heads
    if keyword == "for":
        return _binding(heads[0], "in", heads[1], indent, "for ", ":")
    if len(heads) == 1:
        return wrap(heads[0], indent, keyword + " ", ":")
    listed = Bracketed(None, "()", heads)
    line = f"{indent}{keyword}{' ' * bool(heads)}{listed.inside}:"
    return [line] if len(line) <= WIDTH else wrap(listed, indent, keyword + " ", ":")


def wrap(expr: Expr, indent: str, before: str = "", after: str = "") -> list[str]:
    """The lines of an expression that stands between two pieces of text."""
    line = indent + before + expr.text + after
    return [line] if len(line) <= WIDTH else _opened(expr, indent, before, after)


def _opened(expr: Expr, indent: str, before: str, after: str) -> list[str]:
    if isinstance(expr, Prefixed):
        return wrap(expr.operand, indent, before + expr.prefix, after)
    if isinstance(expr, Binary | Conditional) or _is_string(expr):
        return _opened(parenthesized(expr), indent, before, after)
    if isinstance(expr, Attribute):
        return wrap(expr.owner, indent, before, f".{expr.name}{after}")
    if not isinstance(expr, Bracketed):
        return [indent + before + expr.text + after]
    opening, closing = expr.brackets[0], expr.brackets[1]
    if expr.owner is None:
        head = [indent + before + opening]
    else:
        tail = f"{opening}{expr.inside}{closing}{after}"
        owner_is_longer = len(expr.owner.text) > len(tail) and not _is_plain(expr.owner)
        if not expr.items or (owner_is_longer and len(indent + tail) < WIDTH // 2):
            return wrap(expr.owner, indent, before, tail)
        head = wrap(expr.owner, indent, before, opening)
    if len(head[-1]) > WIDTH and before.endswith(" ") and before != "def ":
        return [indent + before + "(", *wrap(expr, indent + INDENT), f"{indent}){after}"]
    return [*head, *_items(expr, indent + INDENT), indent + closing + after]


def _is_plain(expr: Expr) -> bool:
    return not any(bracket in expr.text for bracket in "([")


def _is_string(expr: Expr) -> bool:
    return isinstance(expr, Constant) and isinstance(expr.value, str)


def _items(group: Bracketed, indent: str) -> list[str]:
    if len(indent + group.inside) <= WIDTH:
        return [indent + group.inside]
    # Among other items, the pieces of a long string would look like a missing comma.
    is_collection = group.owner is None and (group.brackets != "()" or group.is_tuple)
    if is_collection and any(map(_is_string, group.items)):
        return [line for item in group.items for line in wrap(item, indent, "", ",")]
    if len(group.items) == 1:
        return _inside(group.items[0], indent, "," * group.comma)
    if len(group.items) < 8 or any(len(item.text) > _SHORT_ITEM for item in group.items):
        return [line for item in group.items for line in _inside(item, indent, ",")]
    lines = [indent + group.items[0].text + ","]
    for item in group.items[1:]:
        if len(lines[-1]) + len(item.text) + 2 <= WIDTH:
            lines[-1] += f" {item.text},"
        else:
            lines.append(f"{indent}{item.text},")
    return lines


def _inside(expr: Expr, indent: str, after: str) -> list[str]:
    """The lines of an expression that has brackets around it already."""
    if len(indent + expr.text + after) <= WIDTH:
        return [indent + expr.text + after]
    if isinstance(expr, Constant) and isinstance(expr.value, str):
        *rows, last = [indent + quoted(piece) for piece in _pieces(expr.value, len(indent))]
        return [*rows, last + after]
    if isinstance(expr, Conditional):
        terms = [("", expr.then), ("if ", expr.test), ("else ", expr.otherwise)]
    elif isinstance(expr, Comprehension):
        terms = [("", expr.item), (expr.clause, expr.iterable)]
    elif isinstance(expr, Binary):
        terms = _chain(expr)
    else:
        return wrap(expr, indent, "", after)
    endings = [""] * (len(terms) - 1) + [after]
    return [
        line
        for (before, term), ending in zip(terms, endings)
        for line in wrap(term, indent, before, ending)
    ]


def _chain(expr: Binary) -> list[tuple[str, Expr]]:
    """The operands of a run of operators that bind alike."""
    terms: list[tuple[str, Expr]] = []
    left: Expr = expr
    while isinstance(left, Binary) and left.precedence == expr.precedence:
        terms.append((left.operator + " ", left.right))
        left = left.left
        if expr.precedence == POWER:
            break
    return [("", left), *reversed(terms)]


def _pieces(text: str, margin: int) -> list[str]:
    """A long string in parts that each fit a line, cut after spaces where there are any."""
    room = max(WIDTH - margin - 1, 20)
    pieces, start = [], 0
    while start < len(text):
        end = start + room - 2
        while len(quoted(text[start:end])) > room:
            end -= max((end - start) // 8, 1)
        if end < len(text):
            end = text.rfind(" ", start, end) + 1 or end
        pieces.append(text[start:end])
        start = end
    return pieces or [""]
