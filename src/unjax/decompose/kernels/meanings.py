"""Stand-ins for Pallas's functions, by their public names. One that is not here is refused.

Everything happens at once and in order, so there is nothing to wait for.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from unjax.decompose import views
from unjax.decompose.arrays import iota, where
from unjax.decompose.kernels import grids
from unjax.decompose.kernels.parts import Part
from unjax.decompose.value import Value, constant, emit, emit_all
from unjax.errors import CannotExpress
from unjax.ir import Block, DType, Type, dtypes
from unjax.ops.recipes import Call, Closure, Memory
from unjax.read.pallas import device_specific

Number = Value | int | bool


class Function(NamedTuple):
    block: Block
    captured: Sequence[Value | Part]
    closure: Closure

    def __call__(self, *args: Value | Part) -> list[Value]:
        return emit_all("call", *map(_operand, (*self.captured, *args)), body=self.block)


def _operand(x: Value | Part) -> Value:
    return x.ref if isinstance(x, Part) else x


def _as(x: Number, dtype: DType) -> Value:
    return x.astype(dtype) if isinstance(x, Value) else constant(x, dtype)


def _mask(mask: Number | None) -> Value | None:
    return None if mask is None else _as(mask, dtypes.BOOL)


def _nothing(*_: object, **__: object) -> None:
    pass


def _itself(x: Any, *_: object, **__: object) -> Any:
    return x


def _load(ref: Part, idx: Any = (), mask: Any = None, other: Any = None, **_: object) -> Value:
    value = ref.indexed(idx).read()
    if mask is None or other is None:
        return value
    return where(_as(mask, dtypes.BOOL), value, _as(other, value.dtype)).broadcast_to(value.shape)


def _store(ref: Part, value: Number, mask: Any = None, **_: object) -> Value:
    return ref.swap(_as(value, ref.type.dtype), _mask(mask))


def _atomic(combine: str, ref: Part, *args: Any, mask: Any = None, **_: object) -> Value:
    *idx, value = args
    part = ref.indexed(*idx) if idx else ref
    return part.swap(_as(value, ref.type.dtype), _mask(mask), combine)


def _compare_and_swap(ref: Part, expected: Number, value: Number) -> Value:
    return _store(ref, value, ref.read() == _as(expected, ref.type.dtype))


def _copy(
    source: Part, destination: Part, mask: Any = None, combine: str = "set", **how: Any
) -> None:
    shape = tuple(map(min, source.shape, destination.shape))
    source, destination, mask = source.at_most(shape), destination.at_most(shape), _mask(mask)
    for within in (source.within_lengths(), destination.within_lengths()):
        mask = mask if within is None else within if mask is None else mask & within
    destination.write(source.read(**how), mask, combine)


def _count(sem: Part, change: Number) -> None:
    sem.write(_as(change, dtypes.I32), combine="add")


class _Copy:
    """As in Pallas's interpreter, the semaphore counts elements."""

    def __init__(self, source: Part, destination: Part, sem: Part | None = None, **_: object):
        self._source, self._destination, self._sem = source, destination, sem

    def start(self, add: bool = False, **_: object) -> None:
        _copy(self._source, self._destination, combine="add" if add else "set")
        if self._sem is not None:
            _count(self._sem, self._destination.type.size)

    def wait(self) -> None:
        if self._sem is not None:
            _count(self._sem, -self._destination.type.size)

    wait_recv = wait
    wait_send = _nothing


def _signal(sem: Part, inc: Number = 1, **settings: Any) -> None:
    if settings.keys() & {"device_id", "core_index"}:
        raise device_specific("a signal to another core or device")
    _count(sem, inc)


def _wait(sem: Part, value: Number = 1, decrement: bool = True, **_: object) -> None:
    if decrement:
        _count(sem, -_as(value, dtypes.I32))


def _to_shared(source: Part, destination: Part, predicate: Any = None, **settings: Any) -> None:
    if settings.get("collective_axes"):
        raise device_specific("a copy that the blocks of a cluster share")
    _copy(source, destination, predicate, beyond=0)


def _to_global(
    source: Part, destination: Part, predicate: Any = None, reduction_op: str = "set", **_: object
) -> None:
    if reduction_op not in ("set", *_COMBINATIONS):
        raise device_specific(f"the reduction {reduction_op!r}")
    _copy(source, destination, predicate, reduction_op)


def _product(acc: Value, a: Value | Part, b: Value | Part) -> Value:
    a, b = ((x.read() if isinstance(x, Part) else x).astype(acc.dtype) for x in (a, b))
    return acc + emit("dot_general", a, b, lhs_contracting=(1,), rhs_contracting=(0,))


def _run_scoped(function: Function, *scratch: Memory, **_: object) -> list[Value]:
    types = function.block.param_types[len(function.captured) :]
    return function(*(emit("new_ref", x) for x in map(grids.blank, types, scratch)))


def _run_state(function: Function, values: Value | Sequence[Value]) -> list[Value]:
    refs = [emit("new_ref", x) for x in ([values] if isinstance(values, Value) else values)]
    function(*refs)
    return [emit("freeze", ref) for ref in refs]


def _kernel(
    function: Function | tuple[Function, ...],
    scratch_types: Sequence[Memory] = (),
    scratch_shapes: Sequence[Memory] = (),
    **_: object,
) -> Callable[..., list[Value]]:
    together = function.closure.together if isinstance(function, Function) else "kinds of cores"
    if together or not isinstance(function, Function):
        raise CannotExpress(
            f"its {together} run at the same time and wait for each other, as only a device can",
            "Use the JAX target, or decompile the kernel's plain version.",
        )
    scratch = scratch_types or scratch_shapes

    def run(*args: Value | Part) -> list[Value]:
        operands = list(map(_operand, (*function.captured, *args)))
        return grids.on_cores(function.block, function.closure.axes, operands, scratch)

    return run


def _roll(x: Value, shift: Number, axis: int, stride: int = 0, stride_axis: int = 0) -> Value:
    shifts = iota(x.shape, stride_axis % x.ndim) * stride + _as(shift, dtypes.I32)
    size = x.shape[axis]
    positions = [iota(x.shape, at) for at in range(x.ndim)]
    positions[axis] = (positions[axis] + size - shifts % size) % size
    return Part(emit("new_ref", x)).indexed(positions).read()


def _bitcast(x: Value, dtype: DType, dim: int = -2) -> Value:
    if x.dtype.bits == dtype.bits:
        return x.view(dtype)
    return views.bitcast(x.moveaxis(dim, -1)[..., None], dtype)[..., 0].moveaxis(-1, dim)


def _reciprocal(x: Value, approx: bool = False, **_: object) -> Value:
    """Pallas's interpreter takes bfloat16 for the approximation."""
    return (1 / x.astype(dtypes.BF16 if approx else x.dtype)).astype(x.dtype)


def _reduce(kind: str, x: Value, axis: Sequence[int], **_: object) -> Value:
    return x.reduce(kind, *axis) if axis else x


def _empty_ref(type: Call, **_: object) -> Value:
    shape, dtype = type.args
    return emit("new_ref", grids.blank(Type(dtype, shape)))


_COMBINATIONS = ("add", "max", "min", "and", "or", "xor")
_NOTHING_TO_DO = """
    pl.delay pltpu.touch pltpu.trace_value pltpu.request_p_state pltriton.debug_barrier
    plgpu.async_prefetch plgpu.barrier_arrive plgpu.barrier_wait plgpu.barrier_arrive_and_wait
    plgpu.commit_smem plgpu.commit_smem_to_gmem_group plgpu.wait_smem_to_gmem
    plgpu.wait_gmem_to_smem plgpu.wgmma_wait plgpu.set_max_registers plgpu.print_layout
    plgpu.griddepcontrol_wait plgpu.griddepcontrol_launch_dependents
"""
_HINTS = """
    pltpu.with_memory_space_constraint pltpu.annotate pltriton.max_contiguous plgpu.layout_cast
    plgpu.ACC.init
"""

MEANINGS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_NOTHING_TO_DO.split(), _nothing),
    **dict.fromkeys(_HINTS.split(), _itself),
    "jax.new_ref": lambda x, **_: emit("new_ref", x),
    "jax.empty_ref": _empty_ref,
    "jax.ref.addupdate": partial(_atomic, "add"),
    "pl.run_scoped": _run_scoped,
    "pl.run_state": lambda function: partial(_run_state, function),
    "pl.kernel": _kernel,
    "plgpu.kernel": _kernel,
    "pl.core_map": lambda _, **settings: lambda function: _kernel(function, **settings)(),
    **dict.fromkeys(("pltpu.load", "pltriton.load", "plgpu.load"), _load),
    **dict.fromkeys(("pltpu.store", "pltriton.store", "plgpu.store"), _store),
    **{f"pltriton.atomic_{name}": partial(_atomic, name) for name in _COMBINATIONS},
    **{f"plgpu.atomic_{name}": partial(_atomic, name) for name in _COMBINATIONS},
    "pltriton.atomic_xchg": partial(_atomic, "set"),
    "pltriton.atomic_cas": _compare_and_swap,
    "pltpu.make_async_copy": _Copy,
    "plgpu.copy_gmem_to_smem": lambda source, to, barrier=None, **x: _to_shared(source, to, **x),
    "plgpu.copy_smem_to_gmem": _to_global,
    **dict.fromkeys(("pl.semaphore_signal", "plgpu.semaphore_signal"), _signal),
    **dict.fromkeys(("pl.semaphore_wait", "plgpu.semaphore_wait"), _wait),
    "pl.semaphore_read": Part.read,
    "plgpu.wgmma": lambda acc, a, b: acc.write(_product(acc.read(), a, b)),
    "plgpu.mma": _product,
    "plgpu.wgmma_accumulator_load": _load,
    **{f"plgpu.{kind}": partial(_reduce, kind) for kind in ("sum", "max", "min", "prod")},
    "pltpu.roll": _roll,
    "pltpu.bitcast": _bitcast,
    **dict.fromkeys(("pl.reciprocal", "pltpu.reciprocal"), _reciprocal),
}
