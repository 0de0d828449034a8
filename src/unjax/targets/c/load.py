"""Makes a Python function of compiled C. The call itself is in `runtime/c/caller.c`."""

import ctypes
from collections.abc import Callable, Sequence
from ctypes import POINTER, c_ssize_t, c_void_p, py_object
from functools import cache, partial
from importlib import resources
from typing import Any, NoReturn, cast

from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Type, dtypes
from unjax.targets.c.arguments import to_dense
from unjax.targets.c.buffers import ALIGNMENT, allocator
from unjax.targets.c.build import build_library, load_library
from unjax.targets.c.toolchain import find_compiler

Kernel = Callable[..., tuple[NDArray[Any], ...]]


class _Input(ctypes.Structure):
    _fields_ = (
        ("dtype", py_object),
        ("convert", py_object),
        ("shape", POINTER(c_ssize_t)),
        ("ndim", c_ssize_t),
        ("alignment", c_ssize_t),
        ("writable", c_ssize_t),
    )


class _Plan(ctypes.Structure):
    _fields_ = (
        ("entry", c_void_p),
        ("input_count", c_ssize_t),
        ("output_count", c_ssize_t),
        ("inputs", POINTER(_Input)),
        ("allocators", POINTER(py_object)),
        ("dtype_name", py_object),
        ("refuse_count", py_object),
        ("refuse_status", py_object),
    )


def load_kernel(
    source: str,
    inputs: Sequence[Type],
    outputs: Sequence[Type],
    workspace_bytes: int,
    labels: Sequence[str] = (),
    messages: Sequence[str] = (),
) -> Kernel:
    """Compiles `source`, and gives a function from its inputs to the tuple of its outputs.

    The source defines `int unjax_entry(void *const *)`, which takes the address of each input, each
    output and the workspace. A status n other than 0 raises `RuntimeError(messages[n - 1])`.
    """
    library = build_library(source)
    labels = labels or [f"argument {index}" for index in range(len(inputs))]
    allocators: list[Any] = [allocator(type) for type in outputs]
    if workspace_bytes:
        allocators.append(allocator(Type(dtypes.U8, (workspace_bytes + ALIGNMENT,))))
    plan = _Plan(
        ctypes.cast(library.unjax_entry, c_void_p),
        len(inputs),
        len(outputs),
        (_Input * len(inputs))(*map(_describe, labels, inputs)),
        (py_object * (len(outputs) + 1))(*allocators),
        "dtype",
        partial(_refuse_count, labels),
        partial(_refuse_status, messages),
    )
    return cast(Kernel, _callable_maker()((ctypes.addressof(plan), plan, library)))


def _describe(label: str, type: Type) -> _Input:
    shape, storage = type.storage_shape, type.dtype.numpy
    sizes = (c_ssize_t * len(shape))(*shape)
    convert = partial(to_dense, label, type)
    return _Input(storage, convert, sizes, len(shape), storage.alignment, type.ref)


def _refuse_count(labels: Sequence[str], count: int) -> NoReturn:
    raise ArgumentError(f"it takes {len(labels)} arrays ({', '.join(labels)}), not {count}")


def _refuse_status(messages: Sequence[str], status: int) -> NoReturn:
    raise RuntimeError(messages[status - 1])


@cache
def _callable_maker() -> Callable[[tuple[Any, ...]], Any]:
    source = resources.files("unjax.runtime.c").joinpath("caller.c").read_text()
    library = load_library(find_compiler(), source, ["-std=c11", "-O2"])
    return ctypes.PYFUNCTYPE(py_object, py_object)(("unjax_make_callable", library))
