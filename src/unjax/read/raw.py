"""`RawEqn`: one JAX equation as plain data, which is what both readers hand to `translate`.

A raw parameter is None, a bool, a number, a str, a tuple, a DType, a Type, a Const, an Opaque, a
`Struct` or a `Body`, or a value that is already an IR attribute. Lists and sets are tuples, a
dictionary is a `Struct` named "dict", and an enum member is the str of its name, such as "CLIP".
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from unjax.ir import Atom, Block, Origin, Type


@dataclass(frozen=True, slots=True)
class Struct:
    """Something that prints as `Name(a, key=b)`, such as a named tuple."""

    name: str
    args: tuple[Any, ...] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)


class Body(ABC):
    """A jaxpr inside a parameter. It is built late, because old texts print no types."""

    @property
    @abstractmethod
    def param_types(self) -> Sequence[Type | None]:
        """The types that the jaxpr states for its parameters."""

    @property
    @abstractmethod
    def result_types(self) -> Sequence[Type | None]:
        """The types that the jaxpr states for its results."""

    @abstractmethod
    def build(self, types: Sequence[Type]) -> Block:
        """The block for operands of these types."""


@dataclass(slots=True)
class RawEqn:
    primitive: str
    inputs: Sequence[Atom]
    params: dict[str, Any]  # Owned by this equation: drift and translation take it apart.
    declared: Sequence[Type | None]  # One per result; None where a text prints no type.
    origin: Origin
