"""Merges the versions of a `custom_vmap` rule, traced at sample batch sizes, into one function.

x.reshape(2018) at size 1009 and x.reshape(2026) at 1013   ->   x.reshape(2 * axis_size)
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

from unjax.source.expr import Attribute, Binary, Bracketed, Constant, Expr, Prefixed
from unjax.source.statements import Comment, FunctionDef


class _Differs(Exception):
    """The versions differ in more than a multiple of the size."""


def for_any_size(
    versions: Sequence[FunctionDef], sizes: Sequence[int], size: Expr
) -> FunctionDef | None:
    try:
        merged: FunctionDef = _Merger(sizes, size).merge(versions)
    except _Differs:
        return None
    return merged


class _Merger:
    def __init__(self, sizes: Sequence[int], size: Expr) -> None:
        self._sizes, self._size = sizes, size

    def merge(self, versions: Sequence[Any]) -> Any:
        first = versions[0]
        if any(type(version) is not type(first) for version in versions):
            raise _Differs
        if isinstance(first, Expr):
            alike = all(version.text == first.text for version in versions)
            return first if alike else self._expression(versions)
        if isinstance(first, list | tuple):
            if any(len(version) != len(first) for version in versions):
                raise _Differs
            return [self.merge(items) for items in zip(*versions)]
        if dataclasses.is_dataclass(first) and not isinstance(first, Comment | type):
            names = [field.name for field in dataclasses.fields(first) if field.name != "sources"]
            return dataclasses.replace(first, **dict(zip(names, self._parts(versions, *names))))
        if any(version != first for version in versions):
            raise _Differs
        return first

    def _parts(self, versions: Sequence[Any], *names: str) -> list[Any]:
        return [self.merge([getattr(version, name) for version in versions]) for name in names]

    def _expression(self, versions: Sequence[Any]) -> Expr:
        fields = {
            Attribute: ("owner", "name"),
            Bracketed: ("owner", "brackets", "items", "comma"),
            Binary: ("left", "operator", "right"),
            Prefixed: ("prefix", "operand", "precedence"),
        }
        kind = type(versions[0])
        if kind in fields:
            built: Expr = kind(*self._parts(versions, *fields[kind]))
            return built
        if kind is not Constant or type(versions[0].value) not in (int, float):
            raise _Differs
        factor = int(versions[0].value // self._sizes[0])
        if any(x.value != factor * size for x, size in zip(versions, self._sizes)):
            raise _Differs
        count = self._size if factor == 1 else Binary(Constant(factor), "*", self._size)
        if type(versions[0].value) is float:
            count = Binary(Constant(float(factor)), "*", self._size)
        return count if count is self._size else Bracketed(None, "()", [count])
