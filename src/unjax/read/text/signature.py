"""Works out the types of a printed jaxpr's parameters, from the text and the user's `inputs`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.errors import ArgumentError, IllTypedError
from unjax.ir import Type, dtypes
from unjax.ir.sizes import Scope, variable
from unjax.read.text import dimensions
from unjax.read.text.places import error_at, quoted
from unjax.read.text.survey import Missing
from unjax.read.text.syntax import (
    Binder,
    ForeignType,
    PrintedType,
    SplitType,
    SymbolicType,
    UnitType,
)
from unjax.read.text.types import parse_type, sized

_HOW = "`inputs=['f32[8,5]', ...]`, or `--arg 'f32[8,5]'` for each"
_OF_PYTHON = {bool: dtypes.BOOL, int: dtypes.I32, float: dtypes.F32, complex: dtypes.C64}


def concrete(printed: PrintedType | None, sizes: dict[str, int]) -> Type | None:
    if printed is None or isinstance(printed, Type):
        return printed
    if isinstance(printed, SplitType):
        return printed.array
    if isinstance(printed, UnitType):
        return None
    if isinstance(printed, ForeignType):
        raise IllTypedError(f"{quoted(printed.text)} is not the type of an array")
    shape = [dimensions.evaluate(dimension, sizes) for dimension in printed.dimensions]
    if None in shape:
        unknown = printed.dimensions[shape.index(None)]
        raise IllTypedError(f"the size {quoted(unknown)} does not follow from the inputs' shapes")
    return sized(printed.dtype, [x for x in shape if x is not None])._replace(ref=printed.ref)


def input_types(
    text: str,
    missing: Sequence[Missing],
    params: Sequence[Binder],
    inputs: Sequence[Any] | None,
    scope: Scope,
) -> tuple[list[Type], dict[str, int]]:
    """The types of the missing values and the parameters, and the sizes of symbolic dimensions.

    Without `inputs`, each of those stays a named size, in `scope`.
    """
    binders = [*missing, *params]
    given = _aligned(missing, params, inputs, scope)
    sizes = {} if inputs else {name: variable(name, scope) for name in _size_names(params)}
    for binder, type in zip(binders, given):
        if isinstance(binder.type, SymbolicType) and type is not None:
            for dimension, size in zip(binder.type.dimensions, type.shape):
                _solve(dimension, size, sizes)
    types = []
    for binder, value, type in zip(binders, _padded(inputs or (), len(binders)), given):
        if type is None and isinstance(binder.type, SymbolicType) and not sizes:
            raise _ask(text, binder, missing, params)
        if type is None and isinstance(binder.type, UnitType):
            type = Type(dtypes.BOOL)
        try:
            stated = concrete(binder.type, sizes) or type
        except IllTypedError as error:
            raise error_at(text, binder.offset, str(error)) from None
        if stated is None:
            raise _ask(text, binder, missing, params)
        if type is not None and not _agrees(value, type, stated):
            raise error_at(text, binder.offset, f"the text says {stated}, but the input is {type}")
        types.append(stated)
    return types, sizes


def _size_names(params: Sequence[Binder]) -> list[str]:
    """None if a size is an earlier argument, as it was under JAX's former dynamic shapes."""
    names, integers = list[str](), set[str]()
    for binder in params:
        if isinstance(binder.type, SymbolicType):
            names += sorted(x for y in binder.type.dimensions for x in dimensions.symbols(y))
            if not integers.isdisjoint(names):
                return []
        elif binder.type == Type(dtypes.I32) and binder.name not in names:
            integers.add(binder.name)
    return names


def _padded(items: Sequence[Any], length: int) -> list[Any]:
    return [None] * (length - len(items)) + list(items)


def _aligned(
    missing: Sequence[Missing], params: Sequence[Binder], inputs: Sequence[Any] | None, scope: Scope
) -> list[Type | None]:
    """One entry for each missing value and parameter; the user may leave out the former."""
    total = len(missing) + len(params)
    if inputs and len(inputs) not in (total, len(params)):
        raise ArgumentError(f"{len(inputs)} inputs were given, for {_counted(missing, params)}.")
    return _padded([None if x is None else _type_of(x, scope) for x in inputs or ()], total)


def _counted(missing: Sequence[Missing], params: Sequence[Binder]) -> str:
    arguments = f"{len(params)} argument{'s' * (len(params) != 1)}"
    constants = f"{len(missing)} constant{'s' * (len(missing) != 1)}"
    return f"{constants} and then {arguments}" if missing else arguments


def _type_of(value: Any, scope: Scope) -> Type:
    if isinstance(value, Type):
        return value
    if isinstance(value, str):
        return parse_type(value, scope)
    if type(value) in _OF_PYTHON:
        return Type(_OF_PYTHON[type(value)])
    try:
        dtype = dtypes.find(str(value.dtype)) or dtypes.from_numpy(value.dtype)
        sizes = [dimensions.in_scope(str(size), scope) for size in value.shape]
        return sized(dtype, [int(x) if y is None else y for x, y in zip(value.shape, sizes)])
    except (AttributeError, TypeError, ValueError):
        raise ArgumentError(
            f"an input is a {type(value).__name__}. Give an array, or a type such as 'f32[8,5]'."
        ) from None


def _agrees(value: Any, given: Type, stated: Type) -> bool:
    """Whether an input can be passed for the type. JAX narrows NumPy's 64-bit arrays itself."""
    if stated.dtype.kind == "k" and given.dtype is dtypes.U32:
        return given.shape == stated.storage_shape
    converts = type(value) in _OF_PYTHON or (
        isinstance(value, np.ndarray | np.generic) and given.dtype.kind == stated.dtype.kind
    )
    return given.shape == stated.shape and (converts or given.dtype is stated.dtype)


def _solve(dimension: str, size: int, sizes: dict[str, int]) -> None:
    """Finds the one unknown symbol of a dimension that is linear in it. The result is checked."""
    unknown = dimensions.symbols(dimension) - sizes.keys()
    if len(unknown) == 1:
        (symbol,) = unknown
        base, step = (dimensions.evaluate(dimension, sizes | {symbol: n}) for n in (0, 1))
        if base is not None and step is not None and step != base:
            sizes[symbol] = (size - base) // (step - base)


def _ask(
    text: str, binder: Missing, missing: Sequence[Missing], params: Sequence[Binder]
) -> Exception:
    lacking = "no type" if binder.type is None else "a symbolic shape"
    cause = f"the text prints {lacking} for {quoted(binder[0])}"
    remedy = f"Give the types of its {_counted(missing, params)}, with {_HOW}"
    return error_at(text, binder.offset, cause, remedy)
