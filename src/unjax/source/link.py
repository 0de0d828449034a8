"""Copies runtime helpers into generated code, with whatever they use and nothing else.

A statement below a comment such as `# Only for: integers` is left out unless that is needed.
"""

import ast
import builtins
import re
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import resources
from typing import NamedTuple

from unjax.source.layout import INDENT, WIDTH

# The comment, and the statement with its more deeply indented lines.
_OPTIONAL = re.compile(r"^( +)# Only for: (.+)\n(.+\n(?:\1 .+\n)*)", re.M)


class Import(NamedTuple):
    """`import module [as name]`, or `from module import member [as name]`."""

    module: str
    member: str | None = None

    def line(self, name: str) -> str:
        head = f"from {self.module} import " if self.member else "import "
        subject = self.member or self.module
        return head + subject + (f" as {name}" if name != subject else "")


@dataclass(frozen=True)
class Helper:
    """A function, class or constant at the top of a runtime file."""

    name: str
    file: "_File"
    node: ast.stmt

    @cached_property
    def free_names(self) -> list[ast.Name]:
        """Where it refers to something outside itself, annotations aside."""
        nodes = list(_walk_code(self.node))
        local = {node.arg for node in nodes if isinstance(node, ast.arg)}
        local |= {(x.asname or x.name).split(".")[0] for x in nodes if isinstance(x, ast.alias)}
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local |= {name.id for name in names if not isinstance(name.ctx, ast.Load)} - {self.name}
        if isinstance(self.node, ast.FunctionDef):
            local |= {x.name for x in nodes[1:] if isinstance(x, ast.FunctionDef | ast.ClassDef)}
        return [name for name in names if name.id not in local]

    def source(self, rename: Callable[[str], str]) -> str:
        """Its text without annotations, and with outside names as `rename` gives them."""
        edits = [(*_span(name), rename(name.id)) for name in self.free_names]
        for node in _walk_code(self.node):
            if isinstance(node, ast.FunctionDef):
                edits.append(self._plain_header(node, rename))
            elif isinstance(node, ast.AnnAssign) and node.value is not None:
                edits.append((_span(node.target)[1], _span(node.annotation)[1], ""))
        lines = [line.encode() for line in self.file.lines]
        outermost = [x for x in edits if not any(y[0] < x[0] < y[1] for y in edits)]
        for (row, column), (last_row, last_column), text in sorted(outermost, reverse=True):
            joined = lines[row][:column] + text.encode() + lines[last_row][last_column:]
            lines[row : last_row + 1] = [joined] + [b"\0"] * (last_row - row)
        first = min(x.lineno for x in (self.node, *getattr(self.node, "decorator_list", ()))) - 1
        while first and re.match(rb"# (?!fmt:)", lines[first - 1]):
            first -= 1
        kept = [line.decode() for line in lines[first : self.node.end_lineno] if line != b"\0"]
        text = re.sub(r" *# type: ignore\S*", "", "\n".join(kept))
        return re.sub(rf"^class {self.name}\b", f"class {rename(self.name)}", text, flags=re.M)

    def _plain_header(self, node: ast.FunctionDef, rename: Callable[[str], str]) -> "_Edit":
        args = ast.parse(f"def f({ast.unparse(node.args)}): ...").body[0].args  # type: ignore[attr-defined]
        outside = {name.id for name in self.free_names}
        for part in ast.walk(args):
            if isinstance(part, ast.arg):
                part.annotation = None
            elif isinstance(part, ast.Name) and part.id in outside:
                part.id = rename(part.id)
        name, listed = rename(node.name) if node is self.node else node.name, ast.unparse(args)
        listed = listed if '"' in listed else listed.replace("'", '"')
        header, margin = f"def {name}({listed})", " " * node.col_offset
        if len(margin + header) >= WIDTH:
            rows = [listed] if len(margin + INDENT + listed) <= WIDTH else listed.split(", ")
            inside = ",\n".join(margin + INDENT + row for row in rows)
            header = f"def {name}(\n{inside}\n{margin})"
        assert node.returns is not None, "runtime helpers are fully annotated"
        return _span(node)[0], _span(node.returns)[1], header


_Position = tuple[int, int]
_Edit = tuple[_Position, _Position, str]


def _span(node: ast.expr | ast.stmt) -> tuple[_Position, _Position]:
    assert node.end_lineno is not None and node.end_col_offset is not None
    return (node.lineno - 1, node.col_offset), (node.end_lineno - 1, node.end_col_offset)


def _walk_code(node: ast.AST) -> Iterator[ast.AST]:
    """Every node that is run. The fields of a named tuple keep their annotations, so these are."""
    yield node
    skipped = [getattr(node, "returns", None)]
    if isinstance(node, ast.arg) or (isinstance(node, ast.AnnAssign) and node.value is not None):
        skipped.append(node.annotation)
    for child in ast.iter_child_nodes(node):
        if child not in skipped:
            yield from _walk_code(child)


class _File:
    """A runtime file. It is parsed only if one of its helpers is wanted."""

    def __init__(self, text: str, features: Container[str]) -> None:
        self.lines = _OPTIONAL.sub(lambda x: x[3] * (x[2] in features), text).split("\n")
        self.names = [
            first or second
            for first, second in re.findall(r"^(?:(?:def|class) (\w+)|(\w+)(?::| =))", text, re.M)
        ]

    @cached_property
    def _body(self) -> list[ast.stmt]:
        return ast.parse("\n".join(self.lines)).body

    @cached_property
    def helpers(self) -> dict[str, Helper]:
        found = {}
        for node in self._body:
            target = (
                node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", node)
            )
            if name := getattr(target, "name", None) or getattr(target, "id", None):
                found[name] = Helper(name, self, node)
        return found

    @cached_property
    def imports(self) -> dict[str, Import]:
        found: dict[str, Import] = {}
        for node in self._body:
            if isinstance(node, ast.Import):
                found |= {(x.asname or x.name): Import(x.name) for x in node.names}
            elif isinstance(node, ast.ImportFrom) and not (node.module or "").startswith("unjax"):
                found |= {
                    (x.asname or x.name): Import(node.module or "", x.name) for x in node.names
                }
        return found


class Runtime:
    """The helpers in `unjax.runtime` and in one package under it. Their names are unique."""

    def __init__(self, package: str, features: Container[str]) -> None:
        common = resources.files("unjax.runtime")
        entries = (*common.iterdir(), *(common / package).iterdir())
        paths = sorted((x for x in entries if x.name.endswith(".py")), key=lambda x: x.name)
        files = [_File(path.read_text(encoding="utf-8"), features) for path in paths]
        self._files = {name: file for file in files for name in file.names}

    def __contains__(self, name: str) -> bool:
        return name in self._files

    def closure(self, names: Iterable[str]) -> tuple[list[Helper], dict[str, Import]]:
        """These helpers and all that they use, each after what it uses, and their imports."""
        helpers: dict[str, Helper] = {}
        imports: dict[str, Import] = {}
        started = set()

        def visit(name: str) -> None:
            if name in started:
                return
            started.add(name)
            helper = self._files[name].helpers[name]
            for used in (node.id for node in helper.free_names):
                if used in helper.file.imports:
                    imports[used] = helper.file.imports[used]
                elif used in self._files:
                    visit(used)
                elif hasattr(builtins, used) and not used.startswith("__"):
                    imports[used] = Import("builtins", used)
            helpers[name] = helper

        for name in names:
            visit(name)
        return list(helpers.values()), imports


@cache
def runtime(package: str, features: frozenset[str] = frozenset()) -> Runtime:
    return Runtime(package, features)
