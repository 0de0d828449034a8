"""The statements of the loop IR. A target of a store is written as the `load` of that element."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Protocol, Union

from unjax.ir import DType, Var
from unjax.loops.expr import Buffer, Expr, Leaf, walk
from unjax.loops.scalar import Substitution

# The cost of an elementwise operation, where 1 is an addition.
Cost = Callable[[str, DType], int]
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


class Kernel(Protocol):
    """A library routine on dense arrays."""

    @property
    def scratch_bytes(self) -> int: ...

    def render(self, inputs: Sequence[str], outputs: Sequence[str], scratch: str) -> list[str]: ...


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
    kernel: Kernel
    inputs: tuple[Pointer, ...]
    outputs: tuple[Buffer, ...]
    scratch: Buffer | None
    sizes: tuple[int, ...]  # How many elements the routine uses of each input and each output.


@dataclass(slots=True, eq=False)
class Repeat:
    """A sequential loop: over the range of its counter, or else until a `Leave`."""

    counter: Expr | None
    body: list["Statement"]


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


Statement = Union[Let, Assign, Store, Accumulate, Loop, Copy, Call, Repeat, Leave, Switch, Fail]  # noqa: UP007


def bodies(statement: Statement) -> list[list[Statement]]:
    if isinstance(statement, Loop | Repeat):
        return [statement.body]
    return statement.branches if isinstance(statement, Switch) else []


def everything(body: Iterable[Statement]) -> Iterator[Statement]:
    """The statements at any depth, each before those inside it."""
    for statement in body:
        yield statement
        for inner in bodies(statement):
            yield from everything(inner)


def blocks(body: list[Statement], repeated: bool = False) -> Iterator[tuple[list[Statement], bool]]:
    """Each list of statements that is outside any `Loop`, and whether it is inside a `Repeat`."""
    for statement in body:
        if isinstance(statement, Repeat | Switch):
            for inner in bodies(statement):
                yield from blocks(inner, repeated or isinstance(statement, Repeat))
    yield body, repeated


def targets(statement: Statement) -> tuple[Expr, ...]:
    """The elements that the statement itself writes."""
    if isinstance(statement, Accumulate):
        return (*statement.targets, statement.trace) if statement.trace else statement.targets
    return (statement.target,) if isinstance(statement, Store) else ()


def stored_values(statement: Statement) -> tuple[Expr, ...]:
    if isinstance(statement, Accumulate):
        return statement.values
    return (statement.value,) if isinstance(statement, Store) else ()


def operands(statement: Statement) -> tuple[Expr, ...]:
    """The expressions that the statement itself evaluates."""
    places = tuple(i for target in targets(statement) for i in target.args)
    match statement:
        case Let(value=value) | Leave(unless=value) | Switch(choice=value) | Fail(status=value):
            return (value,)
        case Assign():
            return tuple(statement.values.values())
        case Store() | Accumulate():
            return stored_values(statement) + places
        case Loop(span=span):
            return span or ()
        case Call(inputs=inputs):
            return tuple(pointer.offset for pointer in inputs)
    return ()


def written(statement: Statement) -> list[Leaf]:
    """The buffers and symbols that the statement itself sets."""
    match statement:
        case Let():
            return [statement.symbol]
        case Assign():
            return list(statement.values)
        case Copy():
            return [statement.target]
        case Call():
            return [*statement.outputs, *filter(None, [statement.scratch])]
    return [target.buffer for target in targets(statement)]


def read(statement: Statement) -> set[Leaf]:
    """The buffers and symbols that the statement itself reads, other than its accumulators."""
    leaves: set[Leaf] = set().union(*(expr.needs for expr in operands(statement)))
    if isinstance(statement, Call):
        leaves.update(pointer.buffer for pointer in statement.inputs)
    return leaves | {statement.source} if isinstance(statement, Copy) else leaves


def touched(statement: Statement) -> set[Buffer]:
    """The buffers that a statement, or any inside it, reads or writes."""
    leaves = (leaf for s in everything([statement]) for leaf in (*read(s), *written(s)))
    return {leaf for leaf in leaves if isinstance(leaf, Buffer)}


def accesses(body: Iterable[Statement]) -> list[Expr]:
    """The elements that these statements, but not those inside them, load or store."""
    statements = list(body)
    roots = [expr for s in statements for expr in (*targets(s), *operands(s))]
    return [node for node in walk(roots) if node.op == "load"]


def substituted(
    body: Iterable[Statement], change: Substitution, buffers: Mapping[Buffer, Buffer] | None = None
) -> list[Statement]:
    """Copies of loops, stores and accumulations, with symbols and loads replaced.

    Where `change` moves the loads of a loop's own buffer to another, `buffers` gives that one.
    """
    moved = buffers or {}

    def copy(s: Statement) -> Statement:
        if isinstance(s, Loop):
            locals = tuple(moved.get(buffer, buffer) for buffer in s.locals)
            return replace(s, body=[copy(inner) for inner in s.body], locals=locals)
        if isinstance(s, Store):
            return Store(change(s.target), change(s.value))
        assert isinstance(s, Accumulate)
        places, values = tuple(map(change, s.targets)), tuple(map(change, s.values))
        return Accumulate(places, values, s.reducer, s.trace and change(s.trace))

    return [copy(statement) for statement in body]


_FREE = frozenset(["const", "symbol", "affine", "from_index", "to_index", "table"])
_UNIT = frozenset(["load", "least", "greatest", "negative", "zero", "select", "pick"])
_DIVISION_COST = 4


def cost_of_node(node: Expr, cost: Cost) -> int:
    if node.op in _FREE or node.op in _UNIT:
        return node.op in _UNIT
    divides = node.op in ("quotient", "remainder")
    return _DIVISION_COST if divides else cost(node.op, node.args[0].dtype)


def cost_of(roots: Iterable[Expr], cost: Cost) -> int:
    return sum(cost_of_node(node, cost) for node in walk(roots))


def work(body: Sequence[Statement], cost: Cost) -> int:
    """About how many additions some loops, stores and accumulations are worth."""
    loops = [s for s in body if isinstance(s, Loop)]
    own = cost_of([expr for s in body for expr in operands(s)], cost) + len(body)
    return own + sum(loop.variable.extent * work(loop.body, cost) for loop in loops)
