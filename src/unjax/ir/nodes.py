"""Values, equations and blocks. Nothing here changes once it is part of a block."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from unjax.errors import CannotExpress
from unjax.ir import dtypes
from unjax.ir.dtypes import DType
from unjax.ir.links import NO_LINKS, Links
from unjax.ir.sizes import Size
from unjax.ir.types import Type

# An attribute is None, a bool, an int, a float, a str, a DType, a Type, a Const, a Block, an
# Opaque, or a tuple (named or not) of those. All of them are hashable.
Attrs = Mapping[str, Any]


@dataclass(slots=True, eq=False)
class Var:
    """A value that is defined once. Variables compare by identity."""

    type: Type
    name: str | None = None  # Any text: the namer makes an identifier of it.
    chosen: bool = False  # The user wrote this name, so the output keeps it as a variable.


class Const:
    """An array known in advance. Constants compare by type and bits."""

    __slots__ = ("_key", "name", "path", "type", "value")

    def __init__(self, value: NDArray[Any], type: Type | None = None, name: str | None = None):
        self.type = Type(dtypes.from_numpy(value.dtype), value.shape) if type is None else type
        self.value = value  # Of `type.storage_shape` and `type.dtype.numpy`. Never written to.
        self.name = name
        self.path: tuple[Any, ...] = ()  # In what the function holds, if it is a weight.
        self._key: tuple[Any, ...] | None = None

    @staticmethod
    def of(value: Any, dtype: DType) -> "Const":
        try:
            array = np.asarray(int(value) if type(value) is Size else value, dtype.numpy)
        except OverflowError:
            raise CannotExpress(
                f"a size or a position of {value} does not fit in {dtype.name}",
                "Use wider indices, or smaller arrays.",
            ) from None
        return Const(array, Type(dtype, array.shape[: array.ndim - len(dtype.key_shape)]))

    def _identity(self) -> tuple[Any, ...]:
        if self._key is None:
            bits = self.value.tobytes()
            digest = bits if len(bits) <= 64 else hashlib.sha256(bits).digest()
            self._key = (self.type.dtype.name, self.type.shape, digest)
        return self._key

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Const) and self._identity() == other._identity())

    def __hash__(self) -> int:
        return hash(self._identity())

    def __repr__(self) -> str:
        return f"{self.value if self.value.size == 1 else '[...]'}:{self.type}"


Atom = Var | Const


@dataclass(frozen=True, slots=True, eq=False)
class Opaque:
    """A live Python object, such as a callback. It is never printed as code."""

    value: Any
    label: str = ""


class Context(NamedTuple):
    """Settings around an equation that the JAX output rebuilds with `with` blocks."""

    metadata: tuple[tuple[str, Any], ...] = ()
    compute_on: str | None = None
    scopes: tuple[str, ...] = ()
    mesh: Any = None  # An `ops.sharding.Mesh`, in a region that changes its axes' types.
    # The metadata of a tag on the result. It lands on this equation, and needs no `with` block.
    tag: tuple[tuple[str, Any], ...] = ()
    pinned: bool = False  # It is written as it stands, even if another does the same work.


@dataclass(frozen=True, slots=True, eq=False)
class Invocation:
    """One call of a Python function while tracing. `grad` makes two of it, one each way."""

    name: str  # For a module, that of its class. A lambda has "".
    owner: Literal["user", "library", "jax"]
    file: str
    parameters: tuple[str, ...] = ()
    is_module: bool = False
    backward: bool = False
    qualified: str = ""  # Such as `Block.__call__`.
    attribute: str = ""  # What its caller knows it by: `norm` in `self.norm(x)`.


class Frame(NamedTuple):
    """How far a call had got when it made an equation."""

    call: Invocation
    place: int  # Stands for the instruction and all the calls that led to it.
    line: int | None = None
    reads: tuple[str, ...] = ()  # The variables among the instruction's operands.
    tuples: tuple[tuple[str, ...], ...] = ()  # What the function unpacks into, as `w, b = layer`.
    action: str = ""  # The instruction's operator, such as `/`, or the name that it calls.


class Origin(NamedTuple):
    """Where an equation comes from: the user's source line, or else the line of a printed text."""

    file: str | None = None
    line: int | None = None
    scope: tuple[str, ...] = ()  # Shown as a section comment.
    backward: bool = False
    context: Context | None = None
    bodies: tuple[str, ...] = ()  # What the user called the functions of a loop or a branch.
    frames: tuple[Frame, ...] = ()  # The Python calls around it in its block, from the outside in.
    subscripts: str = ""  # Those of the `einsum` that made it.
    links: Links = NO_LINKS  # For `explain`: the listed equations whose work it does.
    # For showing: all its calls in its block. `frames` lacks those that all equations share, and
    # may be a neighbour's.
    stack: tuple[Frame, ...] = ()

    def linked(self, links: Links) -> "Origin":
        return self if links == self.links else self._replace(links=links)

    @property
    def tagged(self) -> bool:
        """Whether the compiler is told something here, which no pass may fold or merge away."""
        context = self.context
        return context is not None and any(context._replace(scopes=()))

    @property
    def hinted(self) -> bool:
        """Whether it is tagged for another reason than that it is pinned."""
        return self.context is not None and any(self.context._replace(scopes=(), pinned=False))

    @property
    def pinned(self) -> bool:
        return self.context is not None and self.context.pinned

    @property
    def place(self) -> str:
        if self.line is None:
            return self.file or ""
        return f"{self.file}:{self.line}" if self.file else f"line {self.line}"


NO_ORIGIN = Origin()


@dataclass(slots=True, eq=False)
class Eqn:
    op: str
    inputs: tuple[Atom, ...]
    outputs: tuple[Var, ...]
    attrs: Attrs  # Every attribute that the operation declares, in its order.
    origin: Origin = NO_ORIGIN

    @property
    def output(self) -> Var:
        (only,) = self.outputs
        return only

    @property
    def primitive(self) -> str:
        """The name by which the user knows it."""
        return str(self.attrs.get("primitive", self.op))

    def blocks(self) -> list["Block"]:
        """The blocks among the attributes, at any depth of tuples."""
        found: list[Block] = []
        for value in self.attrs.values():
            _collect_blocks(value, found)
        return found


def _collect_blocks(value: Any, found: list["Block"]) -> None:
    if type(value) is Block:
        found.append(value)
    elif isinstance(value, tuple):
        for item in value:
            if type(item) is not int:
                _collect_blocks(item, found)


@dataclass(slots=True, weakref_slot=True, eq=False, repr=False)
class Block:
    """A closed function: its equations use only its parameters, constants and earlier results.

    Several equations may share one block, and a rewritten block shares variables with its source.
    """

    params: tuple[Var, ...]
    eqns: tuple[Eqn, ...]
    results: tuple[Atom, ...]
    _children: tuple["Block", ...] | None = field(default=None, init=False)

    @property
    def param_types(self) -> tuple[Type, ...]:
        return tuple(param.type for param in self.params)

    @property
    def result_types(self) -> tuple[Type, ...]:
        return tuple(result.type for result in self.results)

    def nested(self) -> Iterator["Block"]:
        """This block and every block inside it, each once."""
        seen, pending = {self}, [self]
        while pending:
            block = pending.pop()
            yield block
            fresh = [inner for inner in block.children() if inner not in seen]
            seen.update(fresh)
            pending += fresh

    def children(self) -> tuple["Block", ...]:
        """The blocks that its own equations hold, each once."""
        if self._children is None:
            inner = (block for eqn in self.eqns if eqn.attrs for block in eqn.blocks())
            self._children = tuple(dict.fromkeys(inner))
        return self._children

    def walk(self) -> Iterator[Eqn]:
        """Every equation at any depth; those of a shared block come once."""
        for block in self.nested():
            yield from block.eqns

    def producers(self) -> dict[Var, Eqn]:
        return {output: eqn for eqn in self.eqns for output in eqn.outputs}

    def use_counts(self) -> dict[Var, int]:
        """How often each variable is an operand or a result. Unused ones are absent."""
        counts: dict[Var, int] = {}
        for atoms in (*(eqn.inputs for eqn in self.eqns), self.results):
            for atom in atoms:
                if type(atom) is Var:
                    counts[atom] = counts.get(atom, 0) + 1
        return counts
