"""Reads arguments from an .npz, and writes results into one."""

import inspect
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from unjax.calling.samples import sample_leaves
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.files import write_files
from unjax.ir import Function, Type

Arrays = Mapping[str, Any]
_NUMBERED = re.compile(r"(const|arg|arr_|out)(\d+)")


def load(path: str) -> dict[str, Any]:
    """The arrays of a file, less the results of an earlier run. Nothing in it is unpickled."""
    remedy = "--args takes a file from `numpy.savez`, or file.py:function."
    try:
        archive = np.load(path, allow_pickle=False)
        arrays = {"arg0": archive} if isinstance(archive, np.ndarray) else dict(archive)
    except OSError as error:
        raise UnjaxError(f"cannot read {path}: {error.strerror}. {remedy}") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise UnjaxError(f"{path} is not an archive of plain arrays. {remedy}") from None
    return {key: x for key, x in arrays.items() if not re.fullmatch(r"out\d+", key)}


def in_order(arrays: Arrays) -> list[Any]:
    """const0, const1, ..., then arg0, arg1, ...; other names as they were saved."""
    numbered = {key: _NUMBERED.fullmatch(key) for key in arrays}
    order = {key: (x[1] != "const", int(x[2])) for key, x in numbered.items() if x}
    return [
        arrays[key]
        for key in (sorted(order, key=order.__getitem__) if len(order) == len(arrays) else arrays)
    ]


def for_function(function: Callable[..., Any], arrays: Arrays) -> tuple[Any, ...]:
    """By the names of the function's parameters if the file uses them, and else in order."""
    try:
        names = list(inspect.signature(function).parameters)[: len(arrays)]
    except (TypeError, ValueError):
        names = []
    return tuple(
        [arrays[name] for name in names] if set(names) == set(arrays) else in_order(arrays)
    )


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
