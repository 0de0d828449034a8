"""Writes the functions that `call` equations call. Like ones share a definition.

Each is written on its own first. The literals in which their texts differ become parameters.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unjax.ir import Block, Const, Eqn
from unjax.source.expr import Constant, Expr, Name
from unjax.source.statements import FunctionDef
from unjax.source.template import Column, Template, merged
from unjax.source.unknowns import Unknowns
from unjax.targets.python.functions import NAMELESS, add_function, written_function
from unjax.targets.python.operands import operands
from unjax.targets.python.writer import Module, Writer

_MOST_EXTRA = 3  # Parameters for literals, and one more for every so many statements:
_STATEMENTS_PER_EXTRA = 4


class _Callee(NamedTuple):
    name: Name
    sizes: Sequence[int]  # Its arguments after the operands.
    literals: Sequence[Expr]  # Its last ones.


class _Version(NamedTuple):
    body: Block
    writer: Writer
    definition: FunctionDef
    template: Template


def call_rule(writer: Writer, eqn: Eqn) -> Expr:
    functions = writer.module.once("functions", lambda: _Functions(writer.module))
    name, sizes, literals = functions.callee(eqn.attrs["name"], eqn.attrs["body"])
    return writer.call(name, *operands(writer, eqn, once=range(len(eqn.inputs))), *sizes, *literals)


class _Functions:
    def __init__(self, module: Module) -> None:
        self._module = module
        self._callees: dict[int, _Callee] = {}
        self._heights: dict[Block, int] = {}
        self._families: dict[tuple[str, int], dict[int, Block]] = {}
        for eqn in module.main.walk():
            if eqn.op == "call":
                self._join(eqn.attrs["name"], eqn.attrs["body"])

    def _join(self, name: str, body: Block) -> tuple[str, int]:
        """No function calls one of its own height, so a family can be written all at once."""
        family = name, self._height(body)
        self._families.setdefault(family, {}).setdefault(self._module.fingerprints.of(body), body)
        return family

    def _height(self, block: Block) -> int:
        if block not in self._heights:
            self._heights[block] = 1 + max(map(self._height, block.children()), default=0)
        return self._heights[block]

    def callee(self, name: str, body: Block) -> _Callee:
        fingerprint = self._module.fingerprints.of(body)
        if fingerprint not in self._callees:
            members = self._families.pop(self._join(name, body))
            alike: dict[object, list[_Version]] = {}
            for version in (
                self._written(x) for key, x in members.items() if key not in self._callees
            ):
                alike.setdefault((version.template.key, len(version.body.params)), []).append(
                    version
                )
            for versions in alike.values():
                if not self._define(name, versions):
                    for same in _by_text(versions):
                        self._define(name, same)
        return self._callees[fingerprint]

    def _written(self, body: Block) -> _Version:
        writer = Writer(self._module, self._module.new_scope(), sections=False, asks=True)
        definition = written_function(writer, NAMELESS, body)
        definition.params = [*definition.params, *writer.asked_sizes.values()]
        template = Template([definition], dict(writer.namer.stems), self._module.constants.names)
        return _Version(body, writer, definition, template)

    def _define(self, hint: str, versions: Sequence[_Version]) -> bool:
        """False if it would take too many parameters."""
        module, first = self._module, versions[0]
        unknowns = Unknowns(first.writer.fresh)
        unknowns.sizes.update(_sizes(versions))
        (definition,) = merged(
            [x.template for x in versions],
            lambda column: unknowns.explain(column, _users_name(column, first.writer)),
        )
        assert isinstance(definition, FunctionDef)
        if unknowns.literal_count > _MOST_EXTRA + len(definition.body) // _STATEMENTS_PER_EXTRA:
            return False
        definition.params = [*definition.params, *unknowns.variables]
        name = add_function(first.writer, hint, definition)
        for at, version in enumerate(versions):
            literals = [each[at] for each in unknowns.variables.values()]
            sizes = list(version.writer.asked_sizes)
            self._callees[module.fingerprints.of(version.body)] = _Callee(name, sizes, literals)
        return True


def _by_text(versions: Sequence[_Version]) -> list[list[_Version]]:
    same: dict[tuple[str, ...], list[_Version]] = {}
    for version in versions:
        same.setdefault(tuple(x.literal.text for x in version.template.holes), []).append(version)
    return list(same.values())


def _sizes(versions: Sequence[_Version]) -> Iterator[tuple[tuple[int, ...], Expr]]:
    """Those that the function can read from its arguments."""
    first = versions[0].definition
    for position, name in reversed(list(enumerate(first.params[: len(versions[0].body.params)]))):
        shapes = [x.body.params[position].type.shape for x in versions]
        if len(set(map(len, shapes))) == 1 and name.text[0] != "_":
            for axis, sizes in enumerate(zip(*shapes)):
                yield sizes, name.attr("shape").index(Constant(axis))


def _users_name(column: Column, writer: Writer) -> str:
    """That of the Python function's one spare parameter in the expression with this number."""
    literal, _, _, statement = column[0]
    for eqn in getattr(statement, "sources", ()):
        numbers = (writer.module.constants.number(x) for x in eqn.inputs if isinstance(x, Const))
        if eqn.origin.frames and any(x and x.text == literal.text for x in numbers):
            frame = eqn.origin.frames[-1]
            spare = [x for x in frame.reads if x in frame.call.parameters and writer.is_unused(x)]
            if len(spare) == 1:
                return str(spare[0])
    return ""
