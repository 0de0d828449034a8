"""Symbolic dimensions, such as `n` or `floordiv(b^2 + 1, 2)`, evaluated for given sizes."""

import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from unjax.read.raw import Struct
from unjax.read.text.limits import MAX_ELEMENTS, MAX_VALUE_NESTING, MAX_WORD

_TOKEN = re.compile(r"\w+|\S", re.ASCII)
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "max": max,
    "min": min,
}


def symbols(expression: str) -> set[str]:
    return set(filter(str.isidentifier, _TOKEN.findall(expression))) - _FUNCTIONS.keys()


def of_value(value: Any, sizes: Mapping[str, int]) -> int | None:
    """The size that a parameter spells. The parser takes `floordiv(b, 2)` for a call."""
    if isinstance(value, Struct) and value.name in _FUNCTIONS and len(value.args) == 2:
        left, right = (of_value(argument, sizes) for argument in value.args)
        return evaluate(f"{value.name}({left}, {right})", sizes)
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
    return value if tokens == [""] and abs(value) <= MAX_ELEMENTS else None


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
            term *= _power(tokens, sizes)
        total += term if sign == "+" else -term
        sign = _take(tokens, "+", "-")
    return total


def _power(tokens: list[str], sizes: Mapping[str, int]) -> int:
    base = _factor(tokens, sizes)
    exponent = _factor(tokens, sizes) if _take(tokens, "^") else 1
    if not 0 <= exponent <= 64 or abs(base) > MAX_ELEMENTS:
        raise ValueError(exponent)
    return int(base**exponent)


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
