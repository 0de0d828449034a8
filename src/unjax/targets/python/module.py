"""One generated module: its imports, constants, functions and helpers."""

import builtins
import re
import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from unjax.errors import Problem
from unjax.ir import DType, Function
from unjax.ir.compare import Fingerprints
from unjax.ir.dtypes import C128, F64
from unjax.source import literals
from unjax.source.expr import Constant, Expr, Name, dict_of, list_of, tuple_of
from unjax.source.layout import Page
from unjax.source.link import Import, runtime
from unjax.source.names import Namer, parameter_names
from unjax.source.statements import Docstring, Statement
from unjax.targets.base import Options
from unjax.targets.python.constants import Constants
from unjax.targets.python.dialect import Dialect

T = TypeVar("T")

_IMPORTS = {
    "jax": Import("jax"),
    "jnp": Import("jax.numpy"),
    "lax": Import("jax", "lax"),
    "np": Import("numpy"),
    "ml_dtypes": Import("ml_dtypes"),
    "partial": Import("functools", "partial"),
    "Path": Import("pathlib", "Path"),
    "b64decode": Import("base64", "b64decode"),
}
_BUILTINS = frozenset(name for name in dir(builtins) if name[0] != "_") - {"credits", "license"}
# Never given to a variable, as the output often needs them. Lint objects to the last three.
_RESERVED = (*_IMPORTS, "range", "len", "int", "bool", "print", "_", "l", "O", "I")


class Module:
    def __init__(
        self, function: Function, options: Options, dialect: Dialect, in_memory: bool = False
    ) -> None:
        self.function, self.options, self.dialect = function, options, dialect
        self.in_memory = in_memory  # It will be run here, and can be handed live objects.
        self.live: dict[str, Any] = {}  # Set in the module after it has run, if it is in memory.
        self.x64 = False  # Whether 64-bit types are the default ones where it runs.
        self.warnings: list[str] = []
        self.problems: list[Problem] = []
        self.fingerprints = Fingerprints()
        self.constants = Constants(self)
        self.preamble: list[Statement] = []  # Constants and hooks, above the functions.
        self.definitions: list[Statement] = []
        self.epilogue: list[Statement] = []  # Below the helpers, so that the program comes first.
        self.checker: Name | None = None  # The helper that checks the arguments.
        self._shared: dict[Hashable, Any] = {}
        self._paths: dict[str, Expr] = {}
        self._globals = {function.name}
        self._scopes = [Namer(parameter_names(function))]
        self._imports: dict[str, Import] = {}
        self._helpers: list[str] = []
        self._aliases: dict[str, str] = {}  # Outside names, as this module spells them.

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def new_scope(self, taken: Sequence[str] = ()) -> Namer:
        """The namer of a new top-level function."""
        self._scopes.append(Namer([*_RESERVED, *taken], outer=self._globals))
        return self._scopes[-1]

    def global_name(self, hint: str, default: str = "function") -> Name:
        """A new name at the top of the module, which hides nothing and which nothing hides."""
        namer = Namer([*_RESERVED, *_BUILTINS], outer=self._globals)
        name = namer.fresh(hint, default)
        while any(name in scope for scope in self._scopes):
            name = namer.fresh(hint, default)
        self._globals.add(name)
        return Name(name)

    def once(self, key: Hashable, define: Callable[[], T]) -> T:
        """What `define` gave the first time that this key was asked for."""
        if key not in self._shared:
            self._shared[key] = define()
        return cast(T, self._shared[key])

    def lib(self, path: str) -> Expr:
        """A built-in or a member of a usual module, such as "range" or "jax.nn.relu"."""
        if path not in self._paths:
            root, *attributes = path.split(".")
            source = _IMPORTS[root] if root not in _BUILTINS else Import("builtins", root)
            expr: Expr = self.imported(source, root)
            for attribute in attributes:
                expr = expr.attr(attribute)
            self._paths[path] = expr
        return self._paths[path]

    def imported(self, source: Import, name: str | None = None) -> Name:
        """Imports anything else, such as `Import("jax.sharding", "PartitionSpec"), "P"`."""
        for part in (*source.module.split("."), source.member or "_"):
            Name(part)  # Refuses anything but an identifier.
        name = name or source.member or source.module
        if self._imports.setdefault(name, source) != source:
            return self.imported(source, name + "_")
        return self._outside(name)

    def helper(self, name: str) -> Name:
        """A helper of this target's runtime, which will be copied into the module."""
        if name not in runtime(self.dialect.name):
            raise LookupError(f"the {self.dialect.name} runtime has no helper {name}")
        if name not in self._helpers:
            self._helpers.append(name)
        return self._outside(name)

    def _outside(self, name: str) -> Name:
        if name not in self._aliases:
            given = self.function.name, *parameter_names(self.function)
            used = name in self._globals or any(name in scope for scope in self._scopes)
            hidden = name in given or (used and name not in _RESERVED)
            self._aliases[name] = self.global_name(name + "_").text if hidden else name
            self._globals.add(self._aliases[name])
        return Name(self._aliases[name])

    def special(self, name: str) -> Expr:
        return self.lib(name if name == "complex" else f"{self.dialect.arrays}.{name}")

    def literal(self, value: Any) -> Expr:
        """A plain Python value or a DType, at any depth of tuples, lists and dictionaries."""
        if isinstance(value, Expr):
            return value
        if isinstance(value, DType):
            return self.dialect.dtype(self, value)
        if isinstance(value, tuple | list):
            return (list_of if isinstance(value, list) else tuple_of)(map(self.literal, value))
        if isinstance(value, dict):
            return dict_of((self.literal(key), self.literal(x)) for key, x in value.items())
        if isinstance(value, float | complex):
            dtype = F64 if isinstance(value, float) else C128
            return literals.number(np.asarray(value)[()], dtype, self.special)
        return Constant(value)

    def render(self) -> Page:
        code = Page(self.options.locations)
        code.write([*self.constants.statements(), *self.preamble, *self.definitions])
        end = Page()
        end.write(self.epilogue)
        mentioned = _names_in("\n".join(code.lines + end.lines))
        wanted = [name for name in self._helpers if self._aliases[name] in mentioned]
        helpers, imports = runtime(self.dialect.name).closure(wanted)
        imports = {
            key: x for key, x in self._imports.items() if self._aliases[key] in mentioned
        } | imports
        sources = [helper.source(self._spelled_by_helpers) for helper in helpers]
        spelled = {self._spelled_by_helpers(name): source for name, source in imports.items()}

        page = Page()
        inner = re.findall(r"^ +(?:from|import) (\w+)", "\n".join(sources), re.M)
        packages = {source.module.split(".")[0] for source in spelled.values()}.union(inner)
        header = self.dialect.header(self, sorted(packages - sys.stdlib_module_names))
        page.write([Docstring([f"{self.function.name}, as written by unjax.", *header])])
        page.lines += ["", *_import_lines(spelled), ""]
        # A helper that a decorator or a constant calls must be defined by then.
        early = _names_in(_top_level(code.lines)) & {self._aliases[name] for name in wanted}
        helper_lines = "\n\n\n".join(sources).split("\n") if sources else []
        if early:
            page.lines += ["", *helper_lines, "", ""]
        elif code.lines[0].startswith(("def ", "@")):
            page.lines.append("")
        page.sources = {len(page.lines) + at: eqns for at, eqns in code.sources.items()}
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
