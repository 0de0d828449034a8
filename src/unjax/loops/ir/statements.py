"""The statements of the loop IR: loops, stores, accumulations, calls and control flow.

The element that a statement writes is named by the `load` expression that would read it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Union

from unjax.ir import Var
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.scalar import Substitution

# Iterations are independent, or meet only in accumulations that may be regrouped, or keep order.
Order = Literal["any", "regroup", "fixed"]


class Reducer(NamedTuple):
    """How accumulators take in elements: expressions in the placeholders `old` and `new`."""

    old: tuple[Expr, ...]
    new: tuple[Expr, ...]
    step: tuple[Expr, ...]
    # Joins two partial results, each begun at `identity`. Empty if the elements must keep order.
    merge: tuple[Expr, ...] = ()
    identity: tuple[Expr, ...] = ()

    def combine(self, old: Sequence[Expr], new: Sequence[Expr]) -> tuple[Expr, ...]:
        return tuple(map(Substitution(dict(zip(self.old + self.new, (*old, *new)))), self.step))

    def merging(self) -> "Reducer":
        return self._replace(step=self.merge)


class Routine(NamedTuple):
    """A hand-written function of the target's runtime, such as a sort, on dense arrays."""

    scratch_bytes: int
    # From pointers to the operands, the results and the scratch, and the way to write a size, to
    # lines of code.
    render: Callable[[Sequence[str], Sequence[str], str, Callable[[int], str]], list[str]]
    threads: bool = False  # It is likely to use them.


@dataclass(slots=True, eq=False)
class Let:
    symbol: Expr
    value: Expr


@dataclass(slots=True, eq=False)
class Assign:
    """Sets variables all at once; the first assignment to them declares them."""

    values: dict[Expr, Expr]
    declares: bool = False


@dataclass(slots=True, eq=False)
class Store:
    target: Expr
    value: Expr


@dataclass(slots=True, eq=False)
class Accumulate:
    targets: tuple[Expr, ...]
    values: tuple[Expr, ...]
    reducer: Reducer
    trace: Expr | None = None  # Where the running value goes as well.


@dataclass(slots=True, eq=False)
class Loop:
    """Runs over the range of its variable, or over the part of it that `span` gives."""

    variable: Expr
    body: list["Statement"]
    order: Order = "any"
    values: tuple[Var, ...] = ()  # The values of the program that it stores.
    locals: tuple[Buffer, ...] = ()  # Buffers that live for one iteration.
    span: tuple[Expr, Expr] | None = None
    simd: bool = False
    threads: bool = False
    is_brief: bool = False  # For threads that are awake already. Each takes an equal part.
    is_paced: bool = False  # It uses its threads only while timing shows that they pay.

    @property
    def is_innermost(self) -> bool:
        return not any(isinstance(statement, Loop) for statement in self.body)


@dataclass(slots=True, eq=False)
class Copy:
    """Copies a whole buffer. Memory planning removes most of these, and makes others swaps."""

    target: Buffer
    source: Buffer
    swap: bool = False


class Pointer(NamedTuple):
    buffer: Buffer
    offset: Expr


@dataclass(slots=True, eq=False)
class Call:
    routine: Routine
    inputs: tuple[Pointer, ...]
    outputs: tuple[Buffer, ...]
    scratch: Buffer | None
    sizes: tuple[int, ...]  # How many elements the routine uses of each input and each output.
    # An operand with gaps has the size 0. The routine uses these loads of it, over their ranges.
    elements: tuple[Expr, ...] = ()


@dataclass(slots=True, eq=False)
class Repeat:
    """A loop around whole nests: over the range of its counter, or else until a `Leave`."""

    counter: Expr | None
    body: list["Statement"]
    # Inputs that stand for another input in each iteration, as the weights of layers do.
    choices: Mapping[Buffer, tuple[Buffer, ...]] = field(default_factory=dict)
    function: str = ""  # What to call the body, if it is to be a function of its own.
    threads: bool = False  # Its iterations are independent tiles.
    is_paced: bool = False  # As for a `Loop`.
    locals: tuple[Buffer, ...] = ()  # Those of which memory planning gives each thread its own.


@dataclass(slots=True, eq=False)
class Leave:
    unless: Expr


@dataclass(slots=True, eq=False)
class Switch:
    choice: Expr  # A boolean, or an index in range.
    branches: list[list["Statement"]] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class Fail:
    """Ends the whole program with a status that is not zero."""

    status: Expr
    afterwards: bool = False  # The program runs to its end first. The earliest status wins.


Statement = Union[Let, Assign, Store, Accumulate, Loop, Copy, Call, Repeat, Leave, Switch, Fail]  # noqa: UP007
