"""Builds IR from a parsed jaxpr: resolves names, types literals, and checks printed types."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from unjax.errors import IllTypedError, UnjaxError
from unjax.ir import Atom, Block, DType, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.spec import require, require_types
from unjax.ops.table import has_effects
from unjax.read.raw import Body, RawEqn, Struct
from unjax.read.text import dimensions, literals
from unjax.read.text.closures import pass_down
from unjax.read.text.context import Built, Text
from unjax.read.text.scope import Scope
from unjax.read.text.survey import Missing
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

# A translation expects parameters as JAX makes them, and a text can hold anything.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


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
        return [self._text.type(x.type) for x in (*self.leading, *self.jaxpr.params)]

    @cached_property
    def result_types(self) -> Sequence[Type | None]:
        jaxpr = self.jaxpr
        binders = jaxpr.constvars + jaxpr.params + [b for e in jaxpr.equations for b in e.binders]
        types = {binder.name: binder.type for binder in binders}
        printed = [x.type if isinstance(x, Literal) else types[x] for x in jaxpr.results]
        return [self._text.type(type) for type in printed]

    def build(self, types: Sequence[Type]) -> Block:
        stated = self.param_types
        require(
            len(types) == len(stated), f"a jaxpr takes {len(stated)} operands, not {len(types)}"
        )
        taken = tuple(printed or given for printed, given in zip(stated, types))
        require_types(types, taken, "the operands")
        expected = tuple(x and x.plain() for x in self.expected)
        key = self.jaxpr, self.leading, taken, expected, *self._text.reading.axis_sizes.items()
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
        self._scope = Scope(text)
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
                raise self._text.error(equation.offset, error) from error.__cause__
        try:
            results = [self._result(index, x) for index, x in enumerate(jaxpr.results)]
        except IllTypedError as error:
            raise self._text.error(jaxpr.results_offset, error) from None
        block = self._builder.finish(self._params, [value for value, _ in results])
        return Built(block, [doubt for _, doubt in results])

    def _equation(self, equation: Equation) -> None:
        scope, start = self._scope, len(self._builder.eqns)
        operands, doubt = scope.resolve(equation, partial(self._fits, equation))
        raw, bodies = self._raw(equation, operands)
        if doubt is None and scope.doubts:
            doubt = scope.doubt_about(raw.inputs)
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
        declared = [text.type(binder.type) for binder in equation.binders]
        bodies: list[TextBody] = []
        params = dict(equation.params)
        leading = text.survey.missing_inside(equation) if equation.nested else ()
        if equation.nested or text.sizes:
            for key, value in params.items():
                expected = () if key in ("cond_jaxpr", "update_jaxpr") else declared
                params[key] = self._parameter(key, value, (leading, expected), bodies)
        raw = RawEqn(equation.primitive, (), params, declared, equation.origin)
        raw.inputs = self._inputs(raw, operands)
        if equation.steps is not None:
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
            return self._text.type(value)
        if type(value) is tuple:
            return tuple(self._parameter(key, item, setting, bodies) for item in value)
        if sizes and "name" not in key and (size := dimensions.of_value(value, sizes)) is not None:
            return size
        if isinstance(value, Struct):
            fields = {k: self._parameter(key, v, setting, bodies) for k, v in value.fields.items()}
            return Struct(value.name, self._parameter(key, value.args, setting, bodies), fields)
        return value

    def _inputs(self, raw: RawEqn, operands: Sequence[Atom | Literal]) -> list[Atom]:
        inputs: list[Atom] = []
        types: list[Type | None] = []
        for position, operand in enumerate(operands):
            if not isinstance(operand, Literal):
                inputs.append(operand)
            elif operand.type is not None:
                inputs.append(self._literal(operand, ()))
            else:
                types = types or [self._text.type(x.type) for x in operands]
                inputs.append(self._literal(operand, literals.suggestions(raw, position, types)))
        return inputs

    def _literal(self, literal: Literal, suggested: Iterable[DType | None]) -> Atom:
        if literal.text == ELIDED_ARRAY:
            return self._missing[literal]
        type = self._text.type(literal.type)
        if type is None:
            type = Type(literals.choose_dtype(literal.text, suggested, self._text.x64))
        elif type.shape or type.ref:
            raise IllTypedError(f"a literal cannot be of type {type}")
        return literals.constant(literal.text, type.dtype)

    def _add_views(self, raw: RawEqn, equation: Equation) -> None:
        variable = partial(self._scope.only, offset=equation.offset)
        access = read_access(raw.inputs[0].type, equation.steps or (), variable)
        raw.inputs, raw.params["views"] = [*raw.inputs, *access.operands], access.views
        if access.may_be_strided:
            self._text.reading.warn(
                "JAX does not print the step of a slice of a reference; assuming that each is 1."
            )

    def _result(self, position: int, operand: Operand) -> tuple[Atom, int | None]:
        stated = self._body.expected
        expected = stated[position] if position < len(stated) else None
        if not isinstance(operand, Literal):
            return self._scope.result(operand, expected, self._body.jaxpr.results_offset)
        require(operand.text != UNIT or expected is None, f"a result of type {expected} is missing")
        value = self._literal(operand, [expected and expected.dtype])
        if expected is None and operand.type is None and value.type.dtype.kind != "b":
            self._text.reading.warn(
                f"the text prints no type for the result {operand.text[:40]}; "
                f"assuming {value.type.dtype}."
            )
        return value, None


def _name_of(binder: Missing) -> str | None:
    if not isinstance(binder, Binder):
        return "constant"
    return None if binder.name in (DROPPED, UNIT) else binder.name
