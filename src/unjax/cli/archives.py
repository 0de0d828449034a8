"""Reads arguments from an .npz or a .safetensors, and writes results into one."""

import contextlib
import inspect
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from unjax.calling.samples import sample_leaves
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.files import write_files
from unjax.ir import Function, Type

Arrays = Mapping[str, Any]
_NUMBERED = re.compile(r"(const|arg|arr_|out)(\d+)")


def load(path: str) -> dict[str, Any]:
    """The arrays of a file, less the results of an earlier run. Nothing in it is unpickled."""
    remedy = "--args takes a file from `numpy.savez`, a .safetensors, or file.py:function."
    try:
        arrays = _read(path)
    except OSError as error:
        raise UnjaxError(f"cannot read {path}: {error.strerror or error}. {remedy}") from None
    except (
        SafetensorError,
        AttributeError,
    ) as error:  # The second is for a dtype that NumPy lacks.
        raise UnjaxError(f"cannot read {path}: {error}. {remedy}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UnjaxError(f"{path} is not an archive of plain arrays. {remedy}") from None
    return {key: x for key, x in arrays.items() if not re.fullmatch(r"out\d+", key)}


def _read(path: str) -> dict[str, Any]:
    if not path.endswith(".safetensors"):
        archive = np.load(path, allow_pickle=False)
        return {"arg0": archive} if isinstance(archive, np.ndarray) else dict(archive)
    # That format keeps no order, so this is the one in which JAX would flatten the tree.
    arrays = load_file(path)
    order = {key: [x.zfill(20) if x.isdigit() else x for x in _steps(key)] for key in arrays}
    return {key: arrays[key] for key in sorted(arrays, key=order.__getitem__)}


def _steps(key: str) -> list[str]:
    return re.split("[./]", key)


def _nested(arrays: Arrays, path: str) -> dict[str, Any]:
    """Keys such as a.b.0 or a/b/0 as dictionaries, and as lists where they count from 0."""
    root: dict[str, Any] = {}
    for key, array in arrays.items():
        *steps, last = _steps(key)
        node = root
        for step in steps:
            node = node.setdefault(step, {}) if isinstance(node, dict) else node
        if not isinstance(node, dict) or last in node:
            raise UnjaxError(f"in {path}, {key} is both an array and a part of another key.")
        node[last] = array

    def with_lists(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        positions = list(map(str, range(len(node))))
        if set(positions) == set(node):
            return [with_lists(node[key]) for key in positions]
        return {key: with_lists(child) for key, child in node.items()}

    return {key: with_lists(node) for key, node in root.items()}


def in_order(arrays: Arrays) -> list[Any]:
    """const0, const1, ..., then arg0, arg1, ...; other names as they were saved."""
    numbered = {key: _NUMBERED.fullmatch(key) for key in arrays}
    order = {key: (x[1] != "const", int(x[2])) for key, x in numbered.items() if x}
    return [
        arrays[key]
        for key in (sorted(order, key=order.__getitem__) if len(order) == len(arrays) else arrays)
    ]


def for_function(function: Callable[..., Any], path: str, others: int = 0) -> tuple[Any, ...]:
    """The function's first arguments; `others` more will follow.

    They go by the names of its parameters if the file uses them, and else in order. A checkpoint,
    whose keys are paths within one pytree, is the first argument.
    """
    arrays = load(path)
    try:
        signature = inspect.signature(function)
    except (TypeError, ValueError):
        return tuple(in_order(arrays))
    names, firsts = list(signature.parameters), {_steps(key)[0] for key in arrays}
    if set(names[: len(firsts)]) == firsts:
        trees = _nested(arrays, path)
        return tuple(trees[name] for name in names[: len(firsts)])
    if all(map(_NUMBERED.fullmatch, firsts)):
        return tuple(in_order(_nested(arrays, path)))
    with contextlib.suppress(TypeError):
        signature.bind(*arrays, *range(others))
        if not path.endswith(".safetensors"):
            return tuple(in_order(arrays))
    return (_nested(arrays, path),)


def fill(function: Function, arrays: Arrays, path: str, seed: int) -> list[Any]:
    """The arguments of a printed jaxpr. A file with only its constants leaves the rest random."""
    names, types = [p.name for p in function.parameters], function.body.param_types
    if set(arrays) <= set(names):
        given = {names.index(name): array for name, array in arrays.items()}
    elif len(arrays) == len(names) or (
        len(arrays) < len(names) and all(x.startswith("const") for x in arrays)
    ):
        given = dict(enumerate(in_order(arrays)))
    else:
        wanted = ", ".join(f"{name}: {type}" for name, type in zip(names, types))
        raise UnjaxError(
            f"{path} holds {len(arrays)} arrays, but {function.name} takes {len(names)} "
            f"({wanted}). Use those names, or const0, const1, ... and arg0, arg1, ..."
        )
    missing = [position for position in range(len(names)) if position not in given]
    if missing:
        listed = ", ".join(names[position] for position in missing)
        warnings.warn(f"{path} has no value for {listed}; using random ones.", UnjaxWarning, 2)
    given |= zip(missing, sample_leaves([types[position] for position in missing], seed))
    return [_restored(given[position], type) for position, type in enumerate(types)]


def _restored(array: Any, type: Type) -> Any:
    """An .npz gives back the types of ml_dtypes as raw bytes."""
    raw = getattr(array.dtype, "kind", "") == "V" and array.itemsize == type.dtype.numpy.itemsize
    return array.view(type.dtype.numpy) if raw else array


def save(path: Path, results: Sequence[Any]) -> None:
    file = io.BytesIO()
    np.savez(file, **{f"out{position}": result for position, result in enumerate(results)})
    write_files({path: file.getvalue()})
