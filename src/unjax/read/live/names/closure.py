"""Names a program's constant arrays after the globals and closure variables that hold them."""

import functools
import inspect
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

import jax
import numpy as np

from unjax.ir import Block, Const
from unjax.read.live.frames import USER, file_kind
from unjax.read.live.values import to_numpy
from unjax.source.names import path_name

_MOST_FUNCTIONS = 64
_MOST_ALIKE = 256  # Arrays of one shape that a constant is compared with.
Held = tuple[str, Any]


def held_arrays(fn: Any) -> list[Held]:
    """The arrays that a function, or one of the user's that it refers to, reads from outside."""
    arrays: list[Held] = []
    functions = [fn]
    for function in functions:
        for name, value in _variables(function):
            if callable(value) and len(functions) < _MOST_FUNCTIONS:
                functions += [value] * all(value is not seen for seen in functions)
            arrays += _arrays_in(name, value)
    return arrays


def _variables(function: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(function, functools.partial):
        yield from (("", function.func), *function.keywords.items())
    elif inspect.ismethod(function):
        yield from (("", function.__func__), *getattr(function.__self__, "__dict__", {}).items())
    elif inspect.isfunction(function):
        code = function.__code__
        cells = dict(_filled(code.co_freevars, function.__closure__ or ()))
        if file_kind(code.co_filename) == USER:
            known = function.__globals__
            yield from ((name, known[name]) for name in _names_in(code) if name in known)
            yield from cells.items()
        else:  # A transformation, such as `grad`, holds the user's function.
            yield from (("", value) for value in cells.values() if _wraps_a_function(value))
    else:
        yield "", inspect.getattr_static(function, "__wrapped__", None)


def _wraps_a_function(value: Any) -> bool:
    return inspect.isfunction(value) or isinstance(value, functools.partial | jax.stages.Wrapped)


def _filled(names: Sequence[str], cells: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(names, cells):
        try:
            yield name, cell.cell_contents
        except ValueError:  # The variable has no value yet.
            continue


def _names_in(code: CodeType) -> list[str]:
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return list(dict.fromkeys([*code.co_names, *(name for x in inner for name in _names_in(x))]))


def _arrays_in(name: str, value: Any) -> list[Held]:
    try:
        leaves = jax.tree.leaves_with_path(value) if name else []
    except Exception:  # Flattening runs the user's code, and sorts the keys of dictionaries.
        return []
    return [
        (path_name([name, *(jax.tree_util.keystr((key,), simple=True) for key in path)]), leaf)
        for path, leaf in leaves
        if isinstance(leaf, np.ndarray | jax.Array) and leaf.ndim
    ]


def name_constants(block: Block, held: Sequence[Held]) -> None:
    """JAX copies and narrows constants, so they are known by their contents."""
    by_shape: dict[Any, list[Held]] = {}
    for name, array in held:
        by_shape.setdefault(array.shape, []).append((name, array))
    for inner in block.nested() if held else ():
        for atom in (*(x for eqn in inner.eqns for x in eqn.inputs), *inner.results):
            if type(atom) is Const and atom.type.shape and atom.name is None:
                alike = by_shape.get(atom.type.shape, [])[:_MOST_ALIKE]
                atom.name = next((name for name, x in alike if _is_held_by(atom, x)), None)


def _is_held_by(constant: Const, array: Any) -> bool:
    try:
        given = to_numpy(array)
    except Exception:  # It is traced, deleted, or on another host.
        return False
    wanted = constant.value
    if given.dtype.kind != wanted.dtype.kind or given.shape != wanted.shape:
        return False
    with np.errstate(all="ignore"):
        parts = ((x.flat[:16] for x in (given, wanted)), (given, wanted))
        return all(x.astype(y.dtype).tobytes() == y.tobytes() for x, y in parts)
