"""Recipes for what a kernel allocates, from the types of its references and of its outputs."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

from unjax.ir import Atom, Var
from unjax.ops.recipes import Call, Member, Memory, Private, Public, Recipe, call
from unjax.read.live.kernels.public import exists, resolve
from unjax.read.live.kernels.spelling import IMPLIED, Spelling, is_view, kind, leaves
from unjax.read.live.values import is_semaphore

_SEMAPHORES = {"Semaphore": "REGULAR", "DMASemaphore": "DMA", "BarrierSemaphore": "BARRIER"}
_BARRIERS = {"BarrierType": "plgpu.Barrier", "ClusterBarrierType": "plgpu.ClusterBarrier"}
# Tensor memory with more than two axes gets these by itself.
_AUTOMATIC = ("CollapseLeadingBatchDimensionsTransform", IMPLIED[2])


def is_accumulator(aval: Any) -> bool:
    return kind(aval) == "WGMMAAbstractAccumulatorRef"


def is_placed(space: Any) -> bool:
    """Whether the memory space is other than the one that goes without saying."""
    return space is not None and getattr(space, "name", "") not in ("DEFAULT", "Device")


def scratch(spelling: Spelling, aval: Any, transforms: Sequence[Any] = ()) -> Memory:
    if is_view(aval):
        aval, transforms = aval.ref, aval.transforms
    if kind(aval) == "AbstractRefUnion":
        return Memory(_union(spelling, aval, transforms))
    if is_semaphore(aval.dtype):
        return Memory(_semaphore(spelling, aval), zeroed=True)
    if is_accumulator(aval):
        return Memory(call("plgpu.ACC", aval.shape, spelling.of(aval.dtype)), zeroed=True)
    logical, transforms = as_allocated(aval, transforms)
    layout = _tensor_memory(logical, aval) if kind(aval) == "AbstractTMEMRef" else {}
    if layout is None:
        return Memory(Private("this layout of tensor memory"))
    space = Public("pl.ANY") if aval.memory_space is None else spelling.of(aval.memory_space)
    settings = (*spelling.keywords({"transforms": transforms or None}), *layout.items())
    return Memory(Call(space, spelling.of((logical.shape, aval.dtype)), settings))


def as_allocated(aval: Any, transforms: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The type and the transforms that the user gave. Older releases keep their inverses."""
    given: list[Any] = []
    for transform in transforms:
        is_inverse = kind(transform) in IMPLIED
        aval = transform.transform_type(aval) if is_inverse else aval
        if kind(transform) not in _AUTOMATIC:
            given = [transform.undo(aval), *given] if is_inverse else [*given, transform]
    return aval, given


def _union(spelling: Spelling, aval: Any, transforms: Sequence[Any]) -> Recipe:
    own = iter(transforms)
    groups = [
        tuple(scratch(spelling, member, next(own, ())) for member in leaves(group))
        for group in aval.refs
    ]
    module = "pl" if exists("pl.RefUnion") else "plgpu"
    return call(f"{module}.RefUnion", *(x if x[1:] else x[0] for x in groups))


def _semaphore(spelling: Spelling, aval: Any) -> Recipe:
    dtype, space = aval.dtype, aval.memory_space
    if kind(dtype) in _BARRIERS:
        count = aval.shape[0] if len(aval.shape) == 1 else aval.shape
        return spelling.call(_BARRIERS[kind(dtype)], **vars(dtype), num_barriers=count)
    module = "plgpu" if "gpu" in type(space).__module__ else "pltpu"
    semaphore: Recipe = Public(f"{module}.SemaphoreType.{_SEMAPHORES[kind(dtype)]}")
    if kind(space) == "CoreMemorySpace":
        semaphore = Call(semaphore, (aval.shape,))
        return Call(Member(semaphore, "__matmul__"), (spelling.of(space.mesh),))
    return Call(semaphore, (aval.shape,)) if aval.shape else semaphore


def _tensor_memory(logical: Any, aval: Any) -> dict[str, Recipe] | None:
    """The type holds only what the settings led to, so each is tried."""
    common = {"collective": True} if aval.collective else {}
    for settings, recipes in _layouts(logical.shape[-1]):
        try:
            tried = resolve("plgpu.TMEM")(logical.shape, aval.dtype, **settings, **common)
        except (ValueError, TypeError, NotImplementedError):
            continue
        if tried.layout == aval.layout:
            return {**recipes, **common}
    return None


def _layouts(columns: int) -> Iterator[tuple[dict[str, Any], dict[str, Recipe]]]:
    for settings in ({}, {"packed": False}, {"packed": True}):
        yield settings, settings
    for layout in resolve("plgpu.TMEMLayout"):
        name = f"plgpu.TMEMLayout.{layout.name}"
        yield {"layout": layout}, {"layout": Public(name)}
        for args in ((columns,), *((columns, packing) for packing in (1, 2, 4, 8))):
            yield {"layout": layout(*args)}, {"layout": call(name, *args)}


def output(spelling: Spelling, aval: Any, mapped: int = 0) -> Recipe:
    """An item of `out_shape`, without the axes that `vmap` has added."""
    if is_semaphore(aval.dtype):
        return _semaphore(spelling, aval)
    shape_and_dtype = spelling.of((aval.shape[mapped:], aval.dtype))
    if is_placed(aval.memory_space):
        return Call(spelling.of(aval.memory_space), shape_and_dtype)
    varying = None
    if aval.sharding.mesh.manual_axes:  # A `shard_map` that checks wants to be told.
        axes = tuple(sorted(aval.manual_axis_type.varying))
        varying = call("jax.sharding.ManualAxisType", varying=call("frozenset", axes))
    return call("jax.ShapeDtypeStruct", *shape_and_dtype, manual_axis_type=varying)


def scoped(spelling: Spelling, eqn: Any) -> tuple[Memory, ...]:
    """What a `run_scoped` allocates."""
    transforms = eqn.params["ref_transforms"]
    own = eqn.params["jaxpr"].invars[-len(transforms) :] if transforms else ()
    return tuple(scratch(spelling, var.aval, each) for var, each in zip(own, transforms))


def name_references(params: Sequence[Var], avals: Sequence[Any], hints: Sequence[str]) -> None:
    """Names by their roles those that a kernel took as `*refs`. Scratch space has no hint."""
    for param, aval, hint in zip_longest(params, avals, hints):
        if not param.name or re.fullmatch(r"(args|refs|rest)(_\d+)+", param.name):
            dtype = getattr(getattr(aval, "inner_aval", None), "dtype", None)
            role = "barrier" if kind(dtype) in _BARRIERS else "sem" if is_semaphore(dtype) else ""
            param.name = role or f"{hint or 'scratch'}_ref"


def roles(operands: Sequence[Atom], outputs: Sequence[object]) -> list[str]:
    return [*(x.name or "in" for x in operands), *["out"] * len(outputs)]
