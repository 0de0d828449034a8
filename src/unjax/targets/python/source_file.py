"""The text of one generated module: docstring, imports, constants, functions and helpers."""

import re
import sys
from collections.abc import Sequence
from typing import Any

from unjax.errors import Problem
from unjax.ir import Function
from unjax.ir.compare import Fingerprints
from unjax.source.expr import Name
from unjax.source.layout import Page
from unjax.source.link import Import, runtime
from unjax.source.statements import Docstring, Statement
from unjax.targets.python.constants import Constants, NumpyConstants
from unjax.targets.python.links import Tracker
from unjax.targets.python.namespace import Namespace
from unjax.targets.record import Options


class SourceFile(Namespace):
    keeps_constants: type[Constants] = NumpyConstants

    def __init__(self, function: Function, options: Options, in_memory: bool = False) -> None:
        super().__init__(function, options, in_memory)
        self.live: dict[str, Any] = {}  # Set in the module after it has run, if it is in memory.
        self.problems: list[Problem] = []
        self.fingerprints = Fingerprints()
        self.tracker = Tracker() if any(x.origin.links for x in function.body.eqns) else None
        self.constants = self.keeps_constants(self)
        self.preamble: list[Statement] = []  # Constants and hooks, above the functions.
        self.definitions: list[Statement] = []
        self.epilogue: list[Statement] = []  # Below the helpers, so that the program comes first.
        self.features: set[str] = set()  # The optional parts of helpers that it needs.
        self.checker: Name | None = None  # The helper that checks the arguments.
        self.size_checkers: set[Name] = set()

    def header(self, title: str, imported: Sequence[str]) -> list[str]:
        """The module's docstring, given its first sentence and the packages that it imports."""
        return [title]

    def render(self) -> Page:
        code = Page(self.options.locations)
        code.write([*self.constants.statements(), *self.preamble, *self.definitions])
        end = Page()
        end.write(self.epilogue)
        mentioned = _names_in("\n".join(code.lines + end.lines))
        wanted = [name for name in self._helpers if self._aliases[name] in mentioned]
        helpers, imports = runtime(self.target, frozenset(self.features)).closure(wanted)
        imports = {
            key: x for key, x in self._imports.items() if self._aliases[key] in mentioned
        } | imports
        sources = [helper.source(self._spelled_by_helpers) for helper in helpers]
        spelled = {self._spelled_by_helpers(name): source for name, source in imports.items()}

        page = Page()
        inner = re.findall(r"^ +(?:from|import) (\w+)", "\n".join(sources), re.M)
        packages = {source.module.split(".")[0] for source in spelled.values()}.union(inner)
        title = f"{self.function.name}, as written by unjax."
        page.write([Docstring(self.header(title, sorted(packages - sys.stdlib_module_names)))])
        page.lines += ["", *_import_lines(spelled), ""]
        # A helper that a decorator or a constant calls must be defined by then.
        early = _names_in(_top_level(code.lines)) & {self._aliases[name] for name in wanted}
        helper_lines = "\n\n\n".join(sources).split("\n") if sources else []
        if early:
            page.lines += ["", *helper_lines, "", ""]
        elif code.lines[0].startswith(("def ", "@")):
            page.lines.append("")
        page.computes = {len(page.lines) + at: eqns for at, eqns in code.computes.items()}
        page.lines += code.lines + (["", "", *helper_lines] if sources and not early else [])
        page.lines += ["", "", *end.lines] if self.epilogue else []
        return page

    def _spelled_by_helpers(self, name: str) -> str:
        """A name that only helpers use must still differ from those made for the program."""
        if name not in self._aliases:
            self._aliases[name] = (
                self.global_name(name + "_").text if name in self._globals else name
            )
        return self._aliases[name]


_STRING_OR_COMMENT = re.compile(r'""".*?"""|"(?:[^"\\\n]|\\.)*"|#[^\n]*', re.S)


def _names_in(code: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])[^\W\d]\w*(?![\w=])", _STRING_OR_COMMENT.sub("", code)))


def _top_level(lines: Sequence[str]) -> str:
    """The lines that run on import, as opposed to those in the body of a function."""
    kept, in_function = [], False
    for line in lines:
        if line and line[0] not in " )":
            in_function = line.startswith("def ")
        if not in_function:
            kept.append(line)
    return "\n".join(kept)


def _import_lines(imports: dict[str, Import]) -> list[str]:
    """In the groups and the order that linters expect."""
    groups: dict[bool, list[str]] = {True: [], False: []}
    members: dict[str, int] = {}
    for name, source in sorted(imports.items(), key=lambda x: _import_order(x[1])):
        if source == ("builtins", name):
            continue
        group = groups[source.module.split(".")[0] in sys.stdlib_module_names]
        if name == source.member and source.module in members:
            group[members[source.module]] += f", {name}"
            continue
        if name == source.member:
            members[source.module] = len(group)
        group.append(source.line(name))
    return [*groups[True], *[""] * all(groups.values()), *groups[False]]


def _import_order(source: Import) -> tuple[Any, ...]:
    member = source.member or ""
    is_constant = member.isupper() and len(member) > 1
    return (
        bool(member),
        source.module.lower(),
        not is_constant,
        member[:1].islower(),
        member.lower(),
    )
