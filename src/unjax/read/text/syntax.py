"""A printed jaxpr as the parser found it: names are not resolved and types are not checked."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unjax.ir import DType, Origin, Type
from unjax.ops.sharding import Spec
from unjax.ops.state import View

UNIT = "*"  # The empty value of early releases.
ELIDED_ARRAY = "[...]"
DROPPED = "_"
LIKE_LITERALS = ("inf", "nan", "infj", "nanj")  # A long jaxpr has variables with these names.


class SymbolicType(NamedTuple):
    """An array type with a dimension such as `n` or `2*b`."""

    dtype: DType
    dimensions: tuple[str, ...]
    ref: bool = False


class SplitType(NamedTuple):
    """An array type under explicit sharding, such as `f32[8@x]`. It does not name its mesh."""

    array: Type
    spec: Spec


class ForeignType(NamedTuple):
    """A type that is not an array's, such as a semaphore or a third party's handle."""

    text: str


class UnitType(NamedTuple):
    """`*`, which stands for any value that was left out. False is passed in its place."""


PrintedType = Type | SymbolicType | SplitType | ForeignType | UnitType


class Binder(NamedTuple):
    name: str
    type: PrintedType | None
    offset: int


class Literal(NamedTuple):
    text: str
    type: PrintedType | None
    offset: int


Operand = str | Literal  # A variable is its name.


class Slice(NamedTuple):
    """`start:stop` in an index, or `start:start+size` when the start is a variable."""

    start: int | str
    stop: int | None = None
    size: int | None = None


Index = tuple[Operand | Slice, ...]
Step = Index | View  # What stands in one pair of brackets after a reference.


@dataclass(slots=True, eq=False)
class Equation:
    binders: list[Binder]
    primitive: str
    params: dict[str, Any]
    operands: list[Operand]
    offset: int  # Of the primitive's name.
    origin: Origin
    nested: list["Nested"]  # The jaxprs among the parameters.
    steps: tuple[Step, ...] | None = None  # For an access to a reference.
    opens_tuple: bool = False  # As in `(a b) = id c`.


@dataclass(slots=True, eq=False)
class Jaxpr:
    constvars: list[Binder]
    params: list[Binder]
    offset: int
    equations: list[Equation] = field(default_factory=list)
    results: list[Operand] = field(default_factory=list)
    results_offset: int = 0


@dataclass(slots=True, eq=False, repr=False)
class Nested:
    """A jaxpr in a parameter. One that is shared has only a name until its `let` is known."""

    offset: int
    name: str | None = None
    target: Jaxpr | None = None

    @property
    def jaxpr(self) -> Jaxpr:
        assert self.target is not None
        return self.target
