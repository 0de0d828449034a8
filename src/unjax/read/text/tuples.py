"""Removes the tuples that jaxprs had in early 2019.

    c = pack a b; (d e) = id c; f = add d e   ->   f = add a b

A call could take and give tuples, so its body is copied into its caller. A parameter or a result
that is later unpacked is replaced by its parts.
"""

from dataclasses import dataclass, replace

from unjax.read.text.limits import MAX_EXPANDED_EQUATIONS
from unjax.read.text.places import error_at
from unjax.read.text.syntax import UNIT, Binder, Equation, Jaxpr, Literal, Operand, PrintedType

_CALLS = ("xla_call", "call")
_REMEDY = "Only calls can pass the tuples of 2019. Print the jaxpr with a later JAX"


@dataclass(eq=False)
class _Value:
    """An array, until it turns out to have parts."""

    operand: Operand
    offset: int
    parts: list["_Value"] | None = None
    type: PrintedType | None = None


def without_tuples(text: str, main: Jaxpr) -> Jaxpr:
    return _Flattening(text).jaxpr(main, is_main=True)


class _Flattening:
    def __init__(self, text: str) -> None:
        self._text = text
        self._counts: dict[str, int] = {}
        self._budget = MAX_EXPANDED_EQUATIONS
        self._kept: list[tuple[Equation, list[_Value], list[_Value]]] = []

    def jaxpr(self, jaxpr: Jaxpr, is_main: bool = False) -> Jaxpr:
        constvars, params = self._fresh(jaxpr.constvars), self._fresh(jaxpr.params)
        results = self._body(jaxpr, constvars + params)
        if not is_main:
            self._require_arrays([*constvars, *params, *results], jaxpr.offset)
        for equation, _, operands in self._kept:
            self._require_arrays(operands, equation.offset)
        return replace(
            jaxpr,
            constvars=self._binders(constvars),
            params=self._binders(params),
            equations=[
                replace(x, binders=self._binders(made), operands=[y.operand for y in operands])
                for x, made, operands in self._kept
            ],
            results=[x.operand for x in self._leaves(results)],
        )

    def _body(self, jaxpr: Jaxpr, arguments: list[_Value]) -> list[_Value]:
        scope = {x.name: value for x, value in zip(jaxpr.constvars + jaxpr.params, arguments)}

        def values(operands: list[Operand]) -> list[_Value]:
            return [_Value(x, x.offset) if isinstance(x, Literal) else scope[x] for x in operands]

        for equation in jaxpr.equations:
            results = self._equation(equation, values(equation.operands))
            scope.update(zip([binder.name for binder in equation.binders], results))
        return values(jaxpr.results)

    def _equation(self, equation: Equation, operands: list[_Value]) -> list[_Value]:
        self._spend(1 + len(operands), equation.offset)
        if equation.primitive == "pack":
            results = [_Value(UNIT, equation.offset, operands)]
        elif equation.primitive == "id":
            results = operands
        elif equation.primitive in _CALLS and [x.name for x in equation.nested] == [None]:
            body = equation.nested[0].jaxpr
            self._require_count(len(operands), len(body.constvars + body.params), equation)
            results = self._body(body, operands)
        else:
            for nested in equation.nested:
                if nested.name is None:  # Shared jaxprs came years after tuples went.
                    nested.target = _Flattening(self._text).jaxpr(nested.jaxpr)
            results = self._fresh(equation.binders)
            self._kept.append((equation, results, operands))
            return results
        if equation.opens_tuple:
            self._require_count(len(results), 1, equation)
            results = self._opened(results[0], equation.binders)
        self._require_count(len(results), len(equation.binders), equation)
        return results

    def _opened(self, value: _Value, binders: list[Binder]) -> list[_Value]:
        if isinstance(value.operand, Literal):
            return []  # The unit is the empty tuple, and a number has no parts.
        if value.parts is None:
            value.parts = self._fresh(binders)
        return value.parts

    def _fresh(self, binders: list[Binder]) -> list[_Value]:
        """Values with names of their own: a call's body uses the same ones as its caller."""
        values = []
        for name, type, offset in binders:
            count = self._counts[name] = self._counts.get(name, 0) + 1
            values.append(_Value(name if count == 1 else f"{name} {count}", offset, type=type))
        return values

    def _leaves(self, values: list[_Value]) -> list[_Value]:
        leaves, pending = [], values[::-1]
        while pending:
            value = pending.pop()
            self._spend(1, value.offset)
            if value.parts is None:
                leaves.append(value)
            else:
                pending += value.parts[::-1]
        return leaves

    def _binders(self, values: list[_Value]) -> list[Binder]:
        return [Binder(str(x.operand), x.type, x.offset) for x in self._leaves(values)]

    def _spend(self, steps: int, offset: int) -> None:
        self._budget -= steps
        if self._budget < 0:
            cause = f"the tuples expand past the limit of {MAX_EXPANDED_EQUATIONS:,} values"
            raise error_at(self._text, offset, cause)

    def _require_arrays(self, values: list[_Value], offset: int) -> None:
        if any(value.parts is not None for value in values):
            raise error_at(self._text, offset, "a tuple stands where an array is needed", _REMEDY)

    def _require_count(self, count: int, wanted: int, equation: Equation) -> None:
        if count != wanted:
            cause = f"{equation.primitive} has {count} values here, not {wanted}"
            raise error_at(self._text, equation.offset, cause, "Print the jaxpr again")
