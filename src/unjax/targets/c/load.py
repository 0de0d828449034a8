"""Makes a Python function of compiled C. The call itself is in `runtime/c/caller.c`."""

import ctypes
from collections.abc import Callable, Container, Mapping, Sequence
from ctypes import POINTER, c_ssize_t, c_void_p, py_object
from functools import cache, partial
from typing import Any, NoReturn, cast

from numpy.typing import NDArray

from unjax.errors import ArgumentError
from unjax.ir import Function, Type, dtypes
from unjax.targets.c.arguments import to_dense
from unjax.targets.c.buffers import ALIGNMENT, allocator
from unjax.targets.c.build import load_support

_KEPT_KERNELS = 4  # Each holds on to its workspace.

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
    library: ctypes.CDLL,
    inputs: Sequence[Type],
    outputs: Sequence[Type],
    workspace_bytes: int,
    labels: Sequence[str] = (),
    failures: Mapping[int, str] | None = None,
    value_errors: Container[str] = (),
) -> Kernel:
    """Gives a function from the inputs to the tuple of the outputs.

    The library has `int unjax_entry(void *const *)`, which takes the address of each input, each
    output and the workspace. A status other than 0 raises an error with its text in `failures`.
    """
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
        partial(_refuse_status, failures or {}, value_errors),
    )
    return cast(Kernel, _callable_maker()((ctypes.addressof(plan), plan, library)))


def for_any_sizes(function: Function, kernel_at: Callable[[Mapping[str, int]], Kernel]) -> Kernel:
    """Finds the sizes of each call. `kernel_at` gives the kernel for them."""
    sizes, types, labels = function.named_sizes(), function.body.param_types, function.leaf_labels()
    varying = [at for at, type in enumerate(types) if not type.is_fixed]
    kernels: dict[tuple[Any, ...], Kernel] = {}

    def prepared(args: Sequence[Any]) -> Kernel:
        shapes = [type.shape for type in types]
        for at in varying:
            shapes[at] = to_dense(labels[at], types[at], args[at]).shape
        return kernel_at(sizes.values(shapes))

    def call(*args: Any) -> tuple[NDArray[Any], ...]:
        if len(args) != len(types):
            _refuse_count(labels, len(args))
        key = tuple([getattr(args[at], "shape", None) for at in varying])
        kernel = kernels.get(key)
        if kernel is None or None in key:
            kernel = prepared(args)
            if len(kernels) >= _KEPT_KERNELS:
                kernels.clear()
            kernels[key] = kernel
        return kernel(*args)

    return call


def _describe(label: str, type: Type) -> _Input:
    shape, storage = type.storage_shape, type.dtype.numpy
    sizes = (c_ssize_t * len(shape))(*shape)
    convert = partial(to_dense, label, type)
    return _Input(storage, convert, sizes, len(shape), storage.alignment, type.ref)


def _refuse_count(labels: Sequence[str], count: int) -> NoReturn:
    raise ArgumentError(f"it takes {len(labels)} arrays ({', '.join(labels)}), not {count}")


def _refuse_status(
    failures: Mapping[int, str], value_errors: Container[str], status: int
) -> NoReturn:
    if status < 0:
        raise ArgumentError(f"the C function refuses {failures[status]}.")
    raise (ValueError if failures[status] in value_errors else RuntimeError)(failures[status])


@cache
def _callable_maker() -> Callable[[tuple[Any, ...]], Any]:
    library = load_support("caller.c")
    return ctypes.PYFUNCTYPE(py_object, py_object)(("unjax_make_callable", library))
