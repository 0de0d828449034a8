"""Scalar expressions and the buffers that they load from.

Expressions are pure, total and interned: equal ones are one object, so loops that are merged share
their common work by construction. Besides the IR's elementwise operations, `op` is one of

- `const`, `symbol`, and `load`, whose arguments are one index for each axis of its buffer;
- `affine`, `quotient`, `remainder`, `least`, `greatest`: arithmetic on indices, which never wraps;
- `negative` and `zero`, the two tests of an index;
- `to_index` and `from_index`, between an index and an integer value that is known to fit;
- `select`, and `pick`, which reads one entry of a `table`.

Any number in an index, a bound or a shape may be a `Size`. A range of those may be empty.
"""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Final, Literal, Union

import numpy as np
from numpy.typing import NDArray

from unjax.ir import NO_ORIGIN, DType, Origin, Shape
from unjax.ir.links import NO_LINKS, Links
from unjax.ir.sizes import Size, is_fixed, likely, scaled_range
from unjax.ir.sizes.terms import Terms

INDEX = DType("index", "index", "i", 64, np.dtype(np.int64))

Role = Literal["input", "output", "reference", "constant", "temporary"]
Bounds = tuple[int, int]
Operand = Union["Expr", int]


@dataclass(slots=True, eq=False)
class Buffer:
    """An array in memory. An axis whose stride is 0 is not stored.

    Any number of loops may hold one, so its layout never changes: a pass that wants another makes
    a new buffer, and puts that in its own statements.
    """

    dtype: Final[DType]
    shape: Final[Shape]
    strides: Final[Shape]
    role: Final[Role] = "temporary"
    name: str = ""
    reason: str = ""  # Why the value is stored, in words.
    origin: Origin = NO_ORIGIN
    data: NDArray[Any] | None = field(default=None, repr=False)
    rewritten: bool = False  # An element may be written again after its first store.

    @property
    def size(self) -> int:
        return math.prod(n for n, stride in zip(self.shape, self.strides) if stride != 0 or n == 0)

    @property
    def is_scalar_input(self) -> bool:
        return self.role == "input" and not self.shape

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.numpy.itemsize


def strides_of(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Dense strides for the axes in `order`, outermost first. Other axes get 0."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step
        step *= 1 if shape[axis] == 0 else shape[axis]
    return tuple(strides)


Leaf = Union["Expr", Buffer]
_NOTHING: frozenset[Leaf] = frozenset()


@dataclass(slots=True, eq=False, repr=False)
class Expr:
    pool: "Pool"
    number: int  # The order of creation, which makes every choice repeatable.
    op: str
    dtype: DType
    args: tuple["Expr", ...]
    attr: Any
    needs: frozenset[Leaf]  # The symbols and buffers that it reads.
    low: int  # For an index, its least and greatest value.
    high: int
    links: Links = NO_LINKS  # Of the equations that this operation is the work of.

    @property
    def extent(self) -> int:
        return self.high - self.low + 1

    @property
    def likely_extent(self) -> int:
        return max(likely(self.high) - likely(self.low) + 1, 1)

    @property
    def known(self) -> int | None:
        """The value of an integer, boolean or index constant, unless it is a `Size`."""
        return self.attr if self.op == "const" and type(self.attr) is int else None

    @property
    def value(self) -> Any:
        """The value of any constant."""
        if self.known is not None:
            return self.known
        return np.frombuffer(self.attr, self.dtype.numpy)[0]

    @property
    def buffer(self) -> Buffer:
        assert isinstance(self.attr, Buffer)
        return self.attr

    def in_place_of(self, old: "Expr") -> "Expr":
        """Itself, with the links of the expression that it was rebuilt from."""
        if old.links and self.args and self.op != "load":
            self.links |= old.links
        return self

    def terms(self) -> tuple[list[tuple[int, "Expr"]], int]:
        """An index as multiples of other indices, and a constant."""
        if self.op == "affine":
            return list(zip(self.attr[0], self.args)), self.attr[1]
        return ([], self.attr) if self.op == "const" else ([(1, self)], 0)

    def __add__(self, other: Operand) -> "Expr":
        return self.pool.linear([(1, self), (1, other)])

    def __sub__(self, other: Operand) -> "Expr":
        return self.pool.linear([(1, self), (-1, other)])

    def __rsub__(self, other: int) -> "Expr":
        return self.pool.linear([(-1, self), (1, other)])

    def __mul__(self, factor: int) -> "Expr":
        return self.pool.linear([(factor, self)])

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype} #{self.number}>"


class Pool:
    """Makes the expressions of one program."""

    def __init__(self) -> None:
        self._made: dict[Any, Expr] = {}
        self._count = 0
        self.magnitude = 0  # No partial sum of any index exceeds this.
        self.symbolic_bounds: set[Terms] = set()  # Or else a few of these together.

    def _note(self, *bounds: int) -> None:
        for bound in bounds:
            if isinstance(bound, Size):
                self.symbolic_bounds.add(bound.terms)
            elif abs(bound) > self.magnitude:
                self.magnitude = abs(bound)

    def _new(self, op: str, dtype: DType, args: tuple[Expr, ...], attr: Any, at: Bounds) -> Expr:
        needs = frozenset([attr]) if type(attr) is Buffer else _NOTHING
        for arg in args:
            if not arg.needs <= needs:
                needs = arg.needs if needs <= arg.needs else needs | arg.needs
        self._count += 1
        if dtype is INDEX:
            self._note(at[0], at[1] + 1)
        return Expr(self, self._count, op, dtype, args, attr, needs, *at)

    def node(
        self, op: str, dtype: DType, args: Sequence[Expr], attr: Any = (), bounds: Bounds = (0, 0)
    ) -> Expr:
        """An expression exactly as given, with nothing simplified."""
        key = (op, dtype, tuple(args), attr)
        if (made := self._made.get(key)) is None:
            made = self._made[key] = self._new(op, dtype, key[2], attr, bounds)
        return made

    def symbol(self, dtype: DType, name: str = "", bounds: Bounds = (0, 0)) -> Expr:
        """A variable that differs from every other."""
        made = self._new("symbol", dtype, (), name, bounds)
        made.needs = frozenset([made])
        return made

    def axis(self, position: int, extent: int, start: int = 0) -> Expr:
        """The index of an array's axis, and the variable of a loop at that depth."""
        if is_fixed(extent) and extent <= 1:
            return self.index(start)
        key = (position, extent, start)
        if key not in self._made:
            name = "ijklmn"[position] if position < 6 else f"i{position}"
            self._made[key] = self.symbol(INDEX, name, (start, start + extent - 1))
        return self._made[key]

    def axes(self, shape: Shape, first: int = 0) -> tuple[Expr, ...]:
        return tuple(self.axis(position, extent) for position, extent in enumerate(shape, first))

    def index(self, value: Operand) -> Expr:
        if isinstance(value, Expr):
            return value
        return self.node("const", INDEX, (), value, (value, value))

    def const(self, value: Any, dtype: DType) -> Expr:
        if dtype.kind in "fc":
            return self.node("const", dtype, (), np.asarray(value, dtype.numpy).tobytes())
        return self.node("const", dtype, (), int(value))

    def linear(self, parts: Iterable[tuple[int, Operand]]) -> Expr:
        """The sum of multiples of indices, in one canonical form."""
        factors: dict[Expr, int] = {}
        offset = 0
        for factor, part in parts:
            terms, constant = part.terms() if isinstance(part, Expr) else ([], part)
            offset += factor * constant
            for inner, term in terms:
                factors[term] = factors.get(term, 0) + factor * inner
        terms = [(factor, term) for term, factor in factors.items() if factor != 0]
        if not terms:
            return self.index(offset)
        if len(terms) == 1 and terms[0][0] == 1 and offset == 0:
            return terms[0][1]
        terms.sort(key=lambda pair: (-abs(likely(pair[0])), pair[1].number))
        ends = [scaled_range(factor, term.low, term.high) for factor, term in terms]
        reach = [offset, *(end for pair in ends for end in pair)]
        if is_fixed(*reach):
            reach = [abs(offset) + sum(max(-low, high) for low, high in ends)]
        self._note(*reach)
        bounds = offset + sum(low for low, _ in ends), offset + sum(high for _, high in ends)
        scales, args = zip(*terms)
        return self.node("affine", INDEX, args, (scales, offset), bounds)


def walk(
    roots: Iterable[Expr], touching: Iterable[Leaf] | None = None, skip: Container[Expr] = ()
) -> Iterator[Expr]:
    """Each subexpression once, after its arguments; if asked, only those that read some leaves."""
    wanted = None if touching is None else frozenset(touching)
    seen: set[Expr] = set()
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, ready = pending.pop()
        if ready:
            yield node
        elif node in seen or node in skip:
            continue
        elif wanted is None or not wanted.isdisjoint(node.needs):
            seen.add(node)
            pending.append((node, True))
            pending += [(arg, False) for arg in reversed(node.args)]
