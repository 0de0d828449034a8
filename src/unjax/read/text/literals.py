"""Gives literals their values, and infers their types where JAX before 0.6.2 printed none."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from unjax.errors import IllTypedError
from unjax.ir import Const, DType, Type, dtypes
from unjax.read.raw import Body, RawEqn
from unjax.read.text.scanner import number
from unjax.read.text.syntax import UNIT

_TANGENT_OF_INTEGER = "(b'',)"
_DYNAMIC_INDEXING = {"dynamic_slice": 1, "dynamic_update_slice": 2}  # Where the indices start.
_FIXED_OPERANDS = {("random_fold_in", 1): dtypes.U32, ("threefry2x32", 0): dtypes.U32}
# Each result of these has the type of the operand at its position.
_ONE_FOR_ONE = (
    *("device_put", "optimization_barrier", "pbroadcast", "pvary", "ppermute"),
    *("pmax", "pmin", "psum", "psum2", "psum_invariant"),
)
# The operands of these say nothing about one another, or about the result.
_UNRELATED = ("check", "debug_callback", "debug_print", "ffi_call", "io_callback", "pure_callback")


@lru_cache(maxsize=4096)
def constant(text: str, dtype: DType) -> Const:
    if not fits(text, dtype):
        raise IllTypedError(f"the literal {text[:40]} is no value of type {dtype}")
    value = _value(text)
    if dtype.is_integer:
        return Const.of(int(value), dtype)
    with np.errstate(all="ignore"):
        wide = np.asarray(value, np.complex128 if isinstance(value, complex) else np.float64)
        return Const(wide.astype(dtype.numpy), Type(dtype))


def _value(text: str) -> Any:
    return text == "True" if text in ("True", "False", UNIT, _TANGENT_OF_INTEGER) else number(text)


def fits(text: str, dtype: DType) -> bool:
    """Whether a value of the type can print like this. A bfloat16 one prints as `1`."""
    value = _value(text)
    if isinstance(value, bool):
        return dtype.kind == ("0" if text == _TANGENT_OF_INTEGER else "b")
    if isinstance(value, int) and dtype.is_integer:
        return dtype.limits[0] <= value <= dtype.limits[1]
    if isinstance(value, complex):
        return dtype.kind == "c"
    return dtype.is_inexact and (isinstance(value, float) or value.bit_length() < 1000)


def choose_dtype(text: str, suggested: Iterable[DType | None], x64: bool) -> DType:
    """The first suggestion that can hold the literal, or else the type that JAX would give it."""
    narrow = (dtypes.I32, dtypes.U32, dtypes.I64, dtypes.U64, dtypes.F32, dtypes.C64)
    wide = (dtypes.I64, dtypes.U64, dtypes.F64, dtypes.C128)
    for dtype in (*suggested, dtypes.BOOL, *(wide if x64 else narrow), dtypes.FLOAT0):
        if dtype is not None and fits(text, dtype):
            return dtype
    raise IllTypedError(f"the literal {text[:40]} is too large for any type")


def suggestions(
    raw: RawEqn, position: int, operands: Sequence[Type | None]
) -> Iterator[DType | None]:
    """The types that the operand at `position` may have, the likeliest first."""
    primitive, params, results = raw.primitive, raw.params, raw.declared
    taken = _parameter_types(params)
    if primitive in ("reduce", "reduce_window"):  # An initial value goes with its array.
        yield _dtype_at(operands, position - len(operands) // 2)
    elif taken is not None:
        yield _dtype_at(taken, position - len(operands))
    elif (primitive, position) in _FIXED_OPERANDS:
        yield _FIXED_OPERANDS[primitive, position]
    elif primitive in _ONE_FOR_ONE:
        yield _dtype_at(results, position)
    elif primitive == "convert_element_type":
        yield dtypes.find(str(params.get("old_dtype")))
    elif primitive == "bitcast_convert_type":
        yield from _as_wide_as(results)
    elif primitive not in _UNRELATED:
        yield from _like_neighbours(primitive, position, operands, results)


def _like_neighbours(
    primitive: str, position: int, operands: Sequence[Type | None], results: Sequence[Type | None]
) -> Iterator[DType]:
    first_index = _DYNAMIC_INDEXING.get(primitive, len(operands))
    if primitive in ("select_n", "select"):
        related = [*operands[1:4], *results] if position else []
    elif primitive == "tie_in":
        related = list(results)
    elif position >= first_index:
        related = list(operands[first_index:])
    else:
        related = [*operands[: min(first_index, 8)], *results[:1]]
    for type in filter(None, related):
        # A literal that makes a complex number is its real part, and the other way around.
        yield dtypes.real_part(type.dtype) if primitive == "complex" else type.dtype
        if primitive in ("abs", "real", "imag") and type.dtype.kind == "f":
            yield dtypes.complex_of(type.dtype)


def _parameter_types(params: dict[str, Any]) -> Sequence[Type | None] | None:
    """What the bodies of a call or a loop state for the operands, aligned at the last one."""
    test, step = params.get("cond_jaxpr"), params.get("body_jaxpr")
    if isinstance(test, Body) and isinstance(step, Body):
        count = params.get("cond_nconsts")
        return [*test.param_types[: count if isinstance(count, int) else 0], *step.param_types]
    branches = params.get("branches")
    if isinstance(branches, tuple) and branches and isinstance(branches[0], Body):
        return [Type(dtypes.I32), *branches[0].param_types]
    solvers = getattr(params.get("jaxprs"), "fields", {}).values()
    if solvers:
        return _solver_types(list(solvers), getattr(params.get("const_lengths"), "fields", {}))
    for key, value in params.items():
        if isinstance(value, Body) and key != "update_jaxpr":
            return value.param_types
    return None


def _solver_types(solvers: list[Any], counts: dict[str, Any]) -> list[Type | None]:
    """A linear solve takes the constants of each of its four functions, then the right side."""
    consts: list[Type | None] = []
    right: Sequence[Type | None] = ()
    for solver, count in zip(solvers, counts.values()):
        if isinstance(solver, Body) and isinstance(count, int):
            consts += solver.param_types[:count]
            right = solver.param_types[count:]
    return [*consts, *right]


def _dtype_at(types: Sequence[Type | None], position: int) -> DType | None:
    type = types[position] if -len(types) <= position < len(types) else None
    return None if type is None else type.dtype


def _as_wide_as(results: Sequence[Type | None]) -> Iterator[DType | None]:
    for result in filter(None, results):
        bits = result.dtype.bits * result.size
        yield from (dtypes.find(f"{kind}{bits}") for kind in ("int", "uint", "float"))
