"""NumPy computations as data, which the evaluator runs and the NumPy target prints.

A term is an atom of the IR, one of the classes here, a DType, a Block (standing for a function), a
function, a plain Python value, or a tuple, list, dict or slice of terms.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from unjax.ir import Atom, Const, DType, Eqn, Var, dtypes

Term: TypeAlias = Any
# Gets an equation and a term for each of its operands. Gives its result, or the sequence of its
# results if it has any other number than one, or None to have the equation decomposed.
Rule: TypeAlias = Callable[..., Term]


@dataclass(frozen=True, slots=True)
class Member:
    """A method of the first argument of a call, or, if not `called`, an attribute of it."""

    name: str
    called: bool = True

    def __call__(self, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        member = getattr(owner, self.name)
        return member(*args, **kwargs) if self.called else member


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """The function is NumPy's, an operator, a `Member` or a helper from `runtime.numpy`."""

    function: Callable[..., Any]
    args: tuple[Term, ...]
    kwargs: dict[str, Term]


@dataclass(frozen=True, slots=True)
class Bare:
    """A scalar constant in a place where a Python number gives the same result."""

    constant: Const


@dataclass(frozen=True, slots=True, eq=False)
class Owned:
    """An array that is about to be overwritten: a copy, unless nothing else can see it."""

    value: Term


@dataclass(frozen=True, slots=True, eq=False)
class Store:
    """The array after `array[key] = value`, or `+=` for the operator "+". Only idioms give one."""

    array: Owned
    key: tuple[Term, ...]
    operator: str | None
    value: Term


@dataclass(frozen=True, slots=True)
class Stop:
    """Where a slice stops, in an axis whose `size` lets the text leave that out."""

    position: int
    size: int

    def __index__(self) -> int:
        return self.position


def call(function: Callable[..., Any], /, *args: Term, **kwargs: Term) -> Call:
    """Keywords that are None are left out."""
    return Call(function, args, {key: x for key, x in kwargs.items() if x is not None})


def method(owner: Term, name: str, /, *args: Term, **kwargs: Term) -> Call:
    return call(Member(name), owner, *args, **kwargs)


def attribute(owner: Term, name: str) -> Call:
    return call(Member(name, called=False), owner)


def item(owner: Term, *index: Term) -> Call:
    return call(operator.getitem, owner, index[0] if len(index) == 1 else index)


def cast(value: Term, old: DType, new: DType) -> Term:
    if old is new:
        return value
    if isinstance(value, Const) and not value.type.ndim and new is wide(old):
        return Const.of(value.value.astype(new.numpy), new)
    if not old.is_native and not new.is_native:
        # The types of ml_dtypes do not all convert to one another.
        value = method(value, "astype", wide(old))
    return method(value, "astype", new)


def wide(dtype: DType) -> DType:
    """The type in which XLA computes: float32 for narrow floats, a byte for narrow integers."""
    if dtype.kind == "f" and dtype.bits < 32:
        return dtypes.F32
    if dtype.is_integer and dtype.bits < 8:
        return dtypes.I8 if dtype.kind == "i" else dtypes.U8
    return dtype


def is_scalar(term: Term) -> bool:
    """Whether it is a constant that a Python number can spell."""
    return (
        isinstance(term, Const)
        and not term.type.ndim
        and term.type.dtype.is_native
        and term.type.dtype.kind in "biufc"
    )


def bare(term: Term) -> Term:
    return Bare(term) if is_scalar(term) else term


def promoted(*operands: Term) -> Sequence[Term]:
    """Operands of one type, with constants bare as long as another operand states the type."""
    if all(map(is_scalar, operands)):
        return [operands[0], *map(bare, operands[1:])]
    return [bare(operand) for operand in operands]


def unless(value: Any, default: Any) -> Any:
    """For a keyword that need not be given when it has its default."""
    return None if value == default else value


def only_result(eqn: Eqn, results: Term) -> Term:
    """Adapts a helper that gives a list however many results there are."""
    return item(results, 0) if len(eqn.outputs) == 1 else results


def parts_of(term: Term) -> Sequence[Term]:
    match term:
        case Call(_, args, kwargs):
            return [*args, *kwargs.values()]
        case Owned(value):
            return [value]
        case Store(array, key, _, value):
            return [array, key, value]
        case slice():
            return [term.start, term.stop, term.step]
        case tuple() | list():
            return term
    return ()


def variables_in(term: Term) -> list[Var]:
    """With repeats."""
    if isinstance(term, Var):
        return [term]
    return [var for part in parts_of(term) for var in variables_in(part)]


def dtype_of(atom: Atom) -> DType:
    return atom.type.dtype
