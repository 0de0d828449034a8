"""Turns each group of marked equations into a custom call of C, or says why it stays with XLA."""

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from unjax.calling.jit.groups import Group, grouped, mark_of
from unjax.decompose.effect import losses
from unjax.errors import UnjaxError, warn
from unjax.ir import Function
from unjax.ir.bulk_work import bulk_work
from unjax.progress import working
from unjax.read import live
from unjax.read.loaded import Loaded
from unjax.targets.c import build, ffi
from unjax.targets.c.toolchain import find_compiler


@dataclass(frozen=True, eq=False)
class _Kernel:
    number: int
    constants: Sequence[Any]


_call_of_c = core.Primitive(ffi.TARGET)
_call_of_c.multiple_results = True
# By the first jaxpr of a group, and then by `_wiring`.
_kernels: weakref.WeakKeyDictionary[Any, dict[Any, _Kernel]] = weakref.WeakKeyDictionary()


def with_calls_of_c(context: Any, jaxpr: Any) -> Any:
    """`context` is that of the module being lowered. An exported one must run without unjax."""
    if tuple(context.platforms) != ("cpu",) or context.lowering_parameters.for_export:
        return jaxpr
    if all(mark_of(eqn) is None for eqn in jaxpr.eqns):
        return jaxpr
    eqns: list[Any] = []
    for step in grouped(jaxpr):
        eqns += _lowerable(context, jaxpr, step) if isinstance(step, Group) else [step]
    return jaxpr.replace(eqns=eqns)


def _lowerable(context: Any, around: Any, group: Group) -> Sequence[Any]:
    last = group.eqns[-1]
    effects = {effect for eqn in group.eqns for effect in eqn.effects}
    if not (group.results or effects):
        return group.eqns
    try:
        _require_one_device(context.axis_context)
        known = _kernels.setdefault(group.eqns[0].params["jaxpr"], {})
        if (key := _wiring(group)) not in known:
            with bulk_work(), working(f"compiling {group.mark}"):
                known[key] = _compile(_as_function(around, group))
    except UnjaxError as reason:
        if not group.mark.has_warned:
            group.mark.has_warned = True
            warn(f"{group.mark} runs under XLA, not as C: {reason}")
        return group.eqns
    call = last.replace(
        primitive=_call_of_c,
        invars=list(group.operands),
        outvars=list(group.results),
        params={"kernel": known[key], "has_effects": bool(effects)},
        effects=core.no_effects,
    )
    return [call]


def _require_one_device(axes: Any) -> None:
    """XLA cannot divide a custom call, so each device would do the work of all."""
    if hasattr(axes, "manual_axes"):
        sizes = [size for name, size in axes.mesh.shape.items() if name not in axes.manual_axes]
    else:
        sizes = [getattr(axes, "num_devices", 1)]
    if any(size > 1 for size in sizes):
        raise UnjaxError(
            "XLA spreads this program over several devices, and cannot divide C among them. "
            "Call the function inside `jax.shard_map`."
        )


def _wiring(group: Group) -> tuple[Any, ...]:
    atoms = [*group.operands, *(x for eqn in group.eqns for x in eqn.outvars)]
    numbers = {id(x): at for at, x in enumerate(atoms)}
    used = [*(x for eqn in group.eqns for x in eqn.invars), *group.results]
    others = [weakref.ref(eqn.params["jaxpr"]) for eqn in group.eqns[1:]]
    return (*others, *(numbers[id(x)] for x in used))


def _as_function(around: Any, group: Group) -> Function:
    """Literals become parameters too, so that calls with other numbers share one build."""
    params = {id(x): core.Var(x.aval) for x in group.operands}
    eqns = [eqn.replace(invars=[params.get(id(x), x) for x in eqn.invars]) for eqn in group.eqns]
    jaxpr = around.replace(
        constvars=[],
        invars=list(params.values()),
        outvars=list(group.results),
        eqns=eqns,
        effects=core.no_effects,
        debug_info=around.debug_info.with_unknown_names(),
    )
    return Loaded.of_live(live.from_jaxpr(jaxpr, group.mark)).function()


def _compile(function: Function) -> _Kernel:
    find_compiler()
    for lost in losses(function.body):
        raise UnjaxError(f"in C, {lost}. Move it out of the decorated function.")
    for type in (*function.body.param_types, *function.body.result_types):
        if type.ref or type.dtype.kind == "t" or 0 < type.dtype.bits < 8:
            raise UnjaxError(
                f"XLA cannot hand a {type} to C. Pass in and return ordinary arrays, with "
                "elements of a byte or more."
            )
    built = build(function)
    return _Kernel(ffi.register(built), built.constants)


def _lower(context: Any, *operands: Any, kernel: _Kernel, has_effects: bool) -> Any:
    avals = [jax.core.ShapedArray((x.nbytes,), np.uint8) for x in kernel.constants]
    # As bytes they keep their width in any 64-bit mode.
    constants = [mlir.ir_constant(x.reshape(-1).view(np.uint8)) for x in kernel.constants]
    rule = jax.ffi.ffi_lowering(ffi.TARGET, has_side_effect=has_effects)
    context = context.replace(avals_in=[*avals, *context.avals_in])
    return rule(context, *constants, *operands, kernel=np.int64(kernel.number))


mlir.register_lowering(_call_of_c, _lower, cacheable=False)
