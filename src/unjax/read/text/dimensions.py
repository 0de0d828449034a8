"""Reads JAX's symbolic dimensions, such as `floordiv(b^2 + 1, 2)`, given each name's size."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

from unjax.errors import ArgumentError
from unjax.ir.sizes import Scope, Size, maximum, minimum, scope_of, variable
from unjax.read.raw import Struct
from unjax.read.text.limits import MAX_ELEMENTS, MAX_RANK, MAX_VALUE_NESTING, MAX_WORD
from unjax.read.text.places import quoted

_MOST_TERMS = 100
_TOKEN = re.compile(r"\w+|\S", re.ASCII)
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": maximum,
    "min": minimum,
}


def symbols(expression: str) -> set[str]:
    return set(filter(str.isidentifier, _TOKEN.findall(expression))) - _FUNCTIONS.keys()


def of_value(value: Any, sizes: Mapping[str, int]) -> int | None:
    """The size that a parameter spells. The parser takes `floordiv(b, 2)` for a call."""
    if isinstance(value, Struct) and value.name in _FUNCTIONS and len(value.args) == 2:
        left, right = (of_value(argument, sizes) for argument in value.args)
        known = {"x": left, "y": right}
        return evaluate(f"{value.name}(x, y)", {k: x for k, x in known.items() if x is not None})
    return evaluate(str(value), sizes) if type(value) in (str, int) else None


def evaluate(expression: str, sizes: Mapping[str, int]) -> int | None:
    """The value, or None if the text is no expression in the known symbols."""
    if len(expression) > MAX_WORD or expression.count("(") > MAX_VALUE_NESTING:
        return None
    tokens = ["", *reversed(_TOKEN.findall(expression))]
    try:
        value = _sum(tokens, sizes)
    except (ValueError, ZeroDivisionError):
        return None
    return value if tokens == [""] and _is_modest(value) else None


def _is_modest(size: int) -> bool:
    if not isinstance(size, Size):
        return abs(size) <= MAX_ELEMENTS
    return len(size.terms) <= _MOST_TERMS and all(
        len(factors) <= MAX_RANK and abs(count) <= MAX_ELEMENTS for factors, count in size.terms
    )


def _product(x: int, y: int) -> int:
    if not _is_modest(x) or not _is_modest(y):
        raise ValueError(x)
    return x * y


def _take(tokens: list[str], *marks: str) -> str:
    return tokens.pop() if tokens[-1] in marks else ""


def _expect(tokens: list[str], mark: str) -> None:
    if not _take(tokens, mark):
        raise ValueError(mark)


def _sum(tokens: list[str], sizes: Mapping[str, int]) -> int:
    total, sign = 0, _take(tokens, "-") or "+"
    while sign:
        term = _power(tokens, sizes)
        while _take(tokens, "*"):
            term = _product(term, _power(tokens, sizes))
        total += term if sign == "+" else -term
        sign = _take(tokens, "+", "-")
    return total


def _power(tokens: list[str], sizes: Mapping[str, int]) -> int:
    base = _factor(tokens, sizes)
    exponent = _factor(tokens, sizes) if _take(tokens, "^") else 1
    if isinstance(exponent, Size) or not 0 <= exponent <= 64:
        raise ValueError(exponent)
    return reduce(_product, [base] * exponent) if exponent else 1


def _factor(tokens: list[str], sizes: Mapping[str, int]) -> int:
    token = tokens.pop() if tokens[-1] else ""
    if token in _FUNCTIONS and _take(tokens, "("):
        left = _sum(tokens, sizes)
        _expect(tokens, ",")
        value = _FUNCTIONS[token](left, _sum(tokens, sizes))
    elif token == "(":
        value = _sum(tokens, sizes)
    else:
        return sizes[token] if token in sizes else int(token)
    _expect(tokens, ")")
    return value


def in_scope(expression: str, scope: Scope) -> int | None:
    """The size, in which each name stands for itself."""
    return evaluate(expression, {name: variable(name, scope) for name in symbols(expression)})


def scope_with(constraints: Iterable[str]) -> Scope:
    """Each is written as for `jax.export.symbolic_shape`, such as `t <= 512`."""
    margins: list[int] = []
    for constraint in constraints:
        parts = re.split("([<>=])=", constraint)
        x, y = (in_scope(side, scope_of(())) for side in (parts[0], parts[-1]))
        if len(parts) != 3 or x is None or y is None:
            raise ArgumentError(
                f"{quoted(constraint)} is not a constraint on sizes. Write one as `length <= 512`, "
                "with <=, >= or ==."
            )
        margins += {"<": [y - x], ">": [x - y], "=": [x - y, y - x]}[parts[1]]
    if any(not isinstance(x, Size) and x < 0 for x in margins):
        raise ArgumentError("a constraint on sizes is never true. Leave it out.")
    return scope_of(tuple(dict.fromkeys(x.terms for x in margins if isinstance(x, Size))))
