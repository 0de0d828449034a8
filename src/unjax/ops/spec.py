"""`Op`, the record that defines an operation, and the "kinds" that its attributes can have.

A kind is a function that checks a value and gives its canonical form. Values from a printed text
are untrusted, so nothing reaches a target without passing through one.
"""

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from unjax.errors import IllTypedError
from unjax.ir import Attrs, Block, Const, DType, Opaque, Type, dtypes
from unjax.ir.sizes import Size

Kind = Callable[[Any], Any]
# Called with the operand types as arguments and the attributes as keywords.
TypeRule = Callable[..., Type | Sequence[Type]]


class Default(NamedTuple):
    """An attribute that may be left out."""

    kind: Kind
    value: Any


class Trait(enum.Flag):
    """How an operation that computes nothing moves elements. Passes ask `table.having` for it."""

    NONE = 0
    REARRANGES = enum.auto()  # Its one operand whole, with axes reordered, regrouped or repeated.
    SELECTS = enum.auto()  # Elements of its first operand.
    JOINS = enum.auto()  # Elements of all its operands, at positions known in advance.
    INDEXES = enum.auto()  # Elements of an operand, or a filler, as other operands' values direct.
    MOVES = REARRANGES | SELECTS | JOINS | INDEXES


@dataclass(frozen=True, slots=True)
class Op:
    name: str
    infer: TypeRule
    attrs: Mapping[str, Kind | Default] = field(default_factory=dict)
    # Never dropped, merged or reordered. An equation also has effects if it takes a reference, or
    # holds a block that has any.
    effectful: bool = False
    trait: Trait = Trait.NONE

    def normalize(self, given: Attrs) -> dict[str, Any]:
        """All the attributes, checked, in declared order."""
        for key in given:
            if key not in self.attrs:
                raise IllTypedError(f"{self.name} has no parameter {key!r}")
        attrs = {}
        for key, kind in self.attrs.items():
            if key in given:
                try:
                    attrs[key] = (kind.kind if isinstance(kind, Default) else kind)(given[key])
                except IllTypedError as error:
                    raise IllTypedError(f"parameter {key} of {self.name}: {error}") from None
            elif isinstance(kind, Default):
                attrs[key] = kind.value
            else:
                raise IllTypedError(f"{self.name} lacks its parameter {key}")
        return attrs


def require(condition: object, message: str) -> None:
    if not condition:
        raise IllTypedError(message)


def require_axes(axes: Sequence[int], ndim: int) -> None:
    distinct = len(set(axes)) == len(axes)
    require(
        distinct and all(0 <= axis < ndim for axis in axes),
        f"{tuple(axes)} are not distinct axes of an array of rank {ndim}",
    )


def require_types(got: Sequence[Type], expected: Sequence[Type], what: str) -> None:
    if len(got) != len(expected) or not all(map(Type.matches, got, expected)):
        raise IllTypedError(f"{what} should be ({_listed(expected)}), not ({_listed(got)})")


def _listed(types: Iterable[Type]) -> str:
    return ", ".join(map(str, types))


def _refuse(expected: str, value: Any) -> IllTypedError:
    return IllTypedError(f"expected {expected}, got {repr(value)[:80]}")


def integer(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        if isinstance(value, Size):
            return value
        raise _refuse("an integer", value)
    if abs(int(value)) >= 1 << 63:
        raise IllTypedError("the integer does not fit in 64 bits")
    return int(value)


def natural(value: Any) -> int:
    if (number := integer(value)) >= 0:
        return number
    raise _refuse("an integer that is not negative", value)


def positive(value: Any) -> int:
    if (number := integer(value)) >= 1:
        return number
    raise _refuse("a positive integer", value)


def real(value: Any) -> float:
    return float(value) if isinstance(value, float) else float(integer(value))


def flag(value: Any) -> bool:
    if not isinstance(value, int | np.bool_) or value not in (0, 1):
        raise _refuse("True or False", value)
    return bool(value)


def dtype(value: Any) -> DType:
    if isinstance(value, str):
        return dtypes.named(value)
    if not isinstance(value, DType):
        raise _refuse("an element type", value)
    return value


def instance(cls: type) -> Kind:
    def check(value: Any) -> Any:
        if not isinstance(value, cls):
            raise _refuse(f"a {cls.__name__}", value)
        return value

    return check


def choice(*options: str) -> Kind:
    """One of some lower-case words. An enum member's name is taken in any case."""

    def check(value: Any) -> str:
        if not isinstance(value, str) or value.lower() not in options:
            raise _refuse(f"one of {', '.join(options)}", value)
        return value.lower()

    return check


def tuple_of(kind: Kind, length: int | None = None) -> Kind:
    def check(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, tuple | list) or length not in (None, len(value)):
            raise _refuse("a tuple" if length is None else f"a tuple of {length}", value)
        return tuple(map(kind, value))

    return check


def optional(kind: Kind) -> Default:
    """None, which is also the default, or a value of the kind."""
    return Default(lambda value: None if value is None else kind(value), None)


text = instance(str)
block = instance(Block)
const = instance(Const)
opaque = instance(Opaque)
value_type = instance(Type)
integers = tuple_of(integer)
naturals = tuple_of(natural)
positives = tuple_of(positive)
off = Default(flag, False)
on = Default(flag, True)
