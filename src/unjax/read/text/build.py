"""From syntax to IR: names get values, literals get types, and printed types are checked."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from unjax.errors import IllTypedError, UnjaxError
from unjax.ir import Atom, Block, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.spec import require, require_types
from unjax.ops.table import has_effects
from unjax.read.raw import Body, RawEqn, Struct
from unjax.read.reading import Reading
from unjax.read.text import dimensions, literals
from unjax.read.text.closures import pass_down
from unjax.read.text.places import TextError, error_at, line_of
from unjax.read.text.scope import Scope
from unjax.read.text.signature import concrete
from unjax.read.text.survey import Missing, Survey
from unjax.read.text.syntax import (
    DROPPED,
    ELIDED_ARRAY,
    UNIT,
    Binder,
    Equation,
    Jaxpr,
    Literal,
    Nested,
    Operand,
    SymbolicType,
)
from unjax.read.text.types import sized
from unjax.read.text.views import read_access
from unjax.read.translate import translate

_READINGS_TRIED = 64
_LIKE_LITERALS = ("inf", "nan")
_REPRINT = "Print it with `jaxpr.pretty_print(custom_pp_eqn_rules=False)`, which keeps names apart"
# A translation expects parameters as JAX makes them, and a text can hold anything.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Built(NamedTuple):
    block: Block
    doubts: list[int | None]  # For each result; see `Scope`.


@dataclass
class Text:
    """What all the jaxprs of one text have in common."""

    text: str
    survey: Survey
    reading: Reading
    sizes: dict[str, int]  # Of symbolic dimensions.
    x64: bool
    built: dict[tuple[Any, ...], Built] = field(default_factory=dict)

    @contextmanager
    def at(self, offset: int) -> Iterator[None]:
        """Gives a place to a type error."""
        try:
            yield
        except IllTypedError as error:
            raise error_at(self.text, offset, str(error)) from None

    def unclear(self, offset: int) -> TextError:
        cause = "several values share a name here, and the text does not say which one is meant"
        return error_at(self.text, offset, cause, _REPRINT)


class TextBody(Body):
    """A jaxpr that takes the missing values `leading` before its own parameters."""

    def __init__(
        self, text: Text, jaxpr: Jaxpr, leading: Sequence[Missing], expected: Sequence[Type | None]
    ) -> None:
        self._text = text
        self.jaxpr = jaxpr
        self.leading = tuple(leading)
        self.expected = tuple(expected)  # What the caller says about the results.
        self.doubts: list[int | None] = []

    @cached_property
    def param_types(self) -> Sequence[Type | None]:
        return [concrete(x.type, self._text.sizes) for x in (*self.leading, *self.jaxpr.params)]

    @cached_property
    def result_types(self) -> Sequence[Type | None]:
        jaxpr = self.jaxpr
        binders = jaxpr.constvars + jaxpr.params + [b for e in jaxpr.equations for b in e.binders]
        types = {binder.name: binder.type for binder in binders}
        printed = [x.type if isinstance(x, Literal) else types[x] for x in jaxpr.results]
        return [concrete(type, self._text.sizes) for type in printed]

    def build(self, types: Sequence[Type]) -> Block:
        stated = self.param_types
        require(
            len(types) == len(stated), f"a jaxpr takes {len(stated)} operands, not {len(types)}"
        )
        taken = tuple(printed or given for printed, given in zip(stated, types))
        require_types(types, taken, "the operands")
        key = self.jaxpr, self.leading, taken, tuple(x and x.dtype for x in self.expected)
        if key not in self._text.built:
            self._text.built[key] = _Build(self._text, self, taken).run()
        block, self.doubts = self._text.built[key]
        return block


class _Build:
    """Builds one block."""

    def __init__(self, text: Text, body: TextBody, types: Sequence[Type]) -> None:
        self._text = text
        self._body = body
        self._builder = Builder()
        self._scope = Scope()
        self._used_like_literals: set[str] = set()
        binders = (*body.leading, *body.jaxpr.params)
        self._params = [Var(type, _name_of(binder)) for binder, type in zip(binders, types)]
        self._missing = dict(zip(body.leading, self._params))
        for binder in body.jaxpr.constvars:
            self._scope.bind(binder.name, self._missing[binder])
        for binder, param in zip(body.jaxpr.params, self._params[len(body.leading) :]):
            self._scope.bind(binder.name, param)

    def run(self) -> Built:
        jaxpr = self._body.jaxpr
        for equation in jaxpr.equations:
            try:
                self._equation(equation)
            except IllTypedError as error:
                raise error_at(self._text.text, equation.offset, str(error)) from None
        with self._text.at(jaxpr.results_offset):
            results = [self._result(index, x) for index, x in enumerate(jaxpr.results)]
        block = self._builder.finish(self._params, [value for value, _ in results])
        return Built(block, [doubt for _, doubt in results])

    def _equation(self, equation: Equation) -> None:
        scope, start = self._scope, len(self._builder.eqns)
        operands: Sequence[Atom | Literal]
        names = [x for x in equation.operands if type(x) is str]
        if any(name in scope.rivals or name in _LIKE_LITERALS for name in names):
            operands, doubt = self._settle(equation)
        else:
            operands = [scope.values[x] if isinstance(x, str) else x for x in equation.operands]
            doubt = None
        raw, bodies = self._raw(equation, operands)
        if doubt is None and scope.doubts:
            doubt = scope.doubt_about(list(raw.inputs))
        results = self._emit(self._builder, raw)
        for binder, value in zip(equation.binders, results):
            if type(value) is Var and value.name is None and binder.name != DROPPED:
                value.name = binder.name
            scope.bind(binder.name, value)
        if doubt is not None and any(map(has_effects, self._builder.eqns[start:])):
            raise self._text.unclear(doubt)
        if doubt is not None or bodies:
            self._spread_doubt(raw.primitive, results, doubt, bodies)

    def _spread_doubt(
        self, primitive: str, results: Sequence[Atom], doubt: int | None, bodies: list[TextBody]
    ) -> None:
        inner = [offset for body in bodies for offset in body.doubts]
        if primitive != "jit":  # Only the results of a call are those of its body, one for one.
            inner = [next(filter(None, inner), None)] * len(results)
        for value, offset in zip(results, inner):
            if (found := doubt or offset) is not None:
                self._scope.doubts[value] = found

    def _settle(self, equation: Equation) -> tuple[Sequence[Atom | Literal], int | None]:
        """Picks among the values of ambiguous names by trying which of them the types allow."""
        options = [self._options(operand, equation.offset) for operand in equation.operands]
        tried = list(itertools.islice(itertools.product(*options), _READINGS_TRIED + 1))
        fitting = [choice for choice in tried if self._fits(equation, [x for x, _ in choice])]
        chosen = (fitting or tried)[0]
        shared = [i for i, x in enumerate(equation.operands) if x in self._scope.rivals]
        distinct = {tuple(choice[i] for i in shared) for choice in fitting}
        certain = len(distinct) <= 1 and len(tried) <= _READINGS_TRIED
        for operand, (value, _) in zip(equation.operands, chosen):
            if isinstance(operand, str) and not isinstance(value, Literal):
                self._note_use(operand, equation.offset)
        certain = not shared or (certain and all(only for _, only in chosen))
        return [value for value, _ in chosen], None if certain else equation.offset

    def _options(self, operand: Operand, offset: int) -> list[tuple[Atom | Literal, bool]]:
        if isinstance(operand, Literal):
            return [(operand, True)]
        options: list[tuple[Atom | Literal, bool]] = [*self._scope.candidates(operand)]
        if operand in _LIKE_LITERALS and not self._text.survey.has_typed_literals:
            options.append((Literal(operand, None, offset), True))
        return options

    def _note_use(self, name: str, offset: int) -> None:
        """A variable is used at least once, so only a second `inf` or `nan` may be the number."""
        if name in self._used_like_literals:
            self._text.reading.warn(
                f"line {line_of(self._text.text, offset)}: `{name}` is the name of a variable "
                "here, and is read as that, though the number prints in the same way."
            )
            self._used_like_literals.remove(name)
        elif name in _LIKE_LITERALS and not self._text.survey.has_typed_literals:
            self._used_like_literals.add(name)

    def _fits(self, equation: Equation, operands: Sequence[Atom | Literal]) -> bool:
        try:
            self._emit(Builder(), self._raw(equation, operands)[0])
        except IllTypedError:
            return False
        return True

    def _emit(self, builder: Builder, raw: RawEqn) -> Sequence[Atom]:
        primitive, declared = raw.primitive, raw.declared
        try:
            results = translate(builder, raw, self._text.reading)
        except UnjaxError:
            raise
        except _MALFORMED as error:
            raise IllTypedError(f"the parameters or operands do not fit {primitive}") from error
        if len(results) != len(declared):
            raise IllTypedError(f"{primitive} gives {len(results)} results, not {len(declared)}")
        for value, stated in zip(results, declared):
            if stated is None:
                sized(value.type.dtype, value.type.shape)
            elif value.type is not stated and not stated.matches(value.type):
                raise IllTypedError(f"{primitive} gives {value.type} here, not {stated}")
        return results

    def _raw(
        self, equation: Equation, operands: Sequence[Atom | Literal]
    ) -> tuple[RawEqn, list[TextBody]]:
        text = self._text
        declared = [concrete(binder.type, text.sizes) for binder in equation.binders]
        bodies: list[TextBody] = []
        params = dict(equation.params)
        leading = text.survey.missing_inside(equation) if equation.nested else ()
        if equation.nested or text.sizes:
            for key, value in params.items():
                expected = () if key in ("cond_jaxpr", "update_jaxpr") else declared
                params[key] = self._parameter(key, value, (leading, expected), bodies)
        inputs = self._inputs(equation.primitive, params, operands, declared)
        raw = RawEqn(equation.primitive, inputs, params, declared, equation.origin)
        if equation.indices is not None:
            self._add_views(raw, equation)
        if leading:
            pass_down(raw, [self._missing[value] for value in leading])
        return raw, bodies

    def _parameter(
        self,
        key: str,
        value: Any,
        setting: tuple[Sequence[Missing], Sequence[Type | None]],
        bodies: list[TextBody],
    ) -> Any:
        """The value with bodies for its jaxprs, and numbers for its symbolic sizes."""
        sizes = self._text.sizes
        if isinstance(value, Nested):
            bodies.append(TextBody(self._text, value.jaxpr, *setting))
            return bodies[-1]
        if isinstance(value, SymbolicType):
            return concrete(value, sizes)
        if type(value) is tuple:
            return tuple(self._parameter(key, item, setting, bodies) for item in value)
        if sizes and "name" not in key and (size := dimensions.of_value(value, sizes)) is not None:
            return size
        if isinstance(value, Struct):
            fields = {k: self._parameter(key, v, setting, bodies) for k, v in value.fields.items()}
            return Struct(value.name, self._parameter(key, value.args, setting, bodies), fields)
        return value

    def _inputs(
        self,
        primitive: str,
        params: dict[str, Any],
        operands: Sequence[Atom | Literal],
        declared: Sequence[Type | None],
    ) -> list[Atom]:
        inputs: list[Atom] = []
        types: list[Type | None] = []
        for position, operand in enumerate(operands):
            if not isinstance(operand, Literal):
                inputs.append(operand)
            elif operand.type is not None:
                inputs.append(self._typed(operand))
            else:
                types = types or [concrete(x.type, self._text.sizes) for x in operands]
                suggested = literals.suggestions(primitive, params, position, types, declared)
                dtype = literals.choose_dtype(operand.text, suggested, self._text.x64)
                inputs.append(literals.constant(operand.text, dtype))
        return inputs

    def _typed(self, literal: Literal) -> Atom:
        if literal.text == ELIDED_ARRAY:
            return self._missing[literal]
        type = concrete(literal.type, self._text.sizes)
        assert type is not None
        require(not type.shape and not type.ref, f"a literal cannot be of type {type}")
        return literals.constant(literal.text, type.dtype)

    def _add_views(self, raw: RawEqn, equation: Equation) -> None:
        def variable(name: str) -> Atom:
            require(name in self._scope.values, f"the index `{name}` is not defined")
            if name in self._scope.rivals:
                raise self._text.unclear(equation.offset)
            return self._scope.values[name]

        access = read_access(raw.inputs[0].type, equation.indices or (), variable)
        raw.inputs, raw.params["views"] = [*raw.inputs, *access.operands], access.views
        if access.may_be_strided:
            self._text.reading.warn(
                "JAX does not print the step of a slice of a reference; assuming that each is 1."
            )

    def _result(self, position: int, operand: Operand) -> tuple[Atom, int | None]:
        stated = self._body.expected
        expected = stated[position] if position < len(stated) else None
        if isinstance(operand, Literal):
            return self._literal_result(operand, expected), None
        options = self._scope.candidates(operand)
        if expected is not None:
            options = [x for x in options if x[0].type.matches(expected)] or options
        value, only = options[0]
        if only and len(options) == 1:
            return value, self._scope.doubt_about([value])
        return value, self._body.jaxpr.results_offset

    def _literal_result(self, literal: Literal, expected: Type | None) -> Atom:
        if literal.type is not None:
            return self._typed(literal)
        dtype = literals.choose_dtype(literal.text, [expected and expected.dtype], self._text.x64)
        if expected is None and dtype.kind != "b":
            self._text.reading.warn(
                f"the text prints no type for the result {literal.text[:40]}; assuming {dtype}."
            )
        return literals.constant(literal.text, dtype)


def _name_of(binder: Missing) -> str | None:
    if not isinstance(binder, Binder):
        return "constant"
    return None if binder.name in (DROPPED, UNIT) else binder.name
