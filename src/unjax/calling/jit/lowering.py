"""Turns each group of marked equations into a custom call of C, or says why it stays with XLA."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary, ref

import jax
import numpy as np
from jax.extend import core
from jax.interpreters import mlir

from unjax.calling.jit.groups import (
    Group,
    Mark,
    between_collectives,
    grouped,
    is_collective,
    mark_of,
)
from unjax.decompose.effect import losses
from unjax.errors import UnjaxError, warn
from unjax.ir import Function
from unjax.ir.bulk_work import bulk_work
from unjax.progress import working
from unjax.read import live
from unjax.read.loaded import Loaded
from unjax.targets.c import build_function, ffi
from unjax.targets.c.toolchain import find_compiler

_SEVERAL_DEVICES = (
    "XLA spreads this program over several devices, and cannot divide C among them. "
    "Call the function inside `jax.shard_map`."
)


@dataclass(frozen=True, eq=False)
class _Kernel:
    number: int
    constants: Sequence[Any]


_call_of_c = core.Primitive(ffi.TARGET)
_call_of_c.multiple_results = True
# By the first jaxpr of a group, and then by `_wiring`.
_kernels: WeakKeyDictionary[Any, dict[Any, _Kernel | str]] = WeakKeyDictionary()


def with_calls_of_c(context: Any, jaxpr: Any) -> Any:
    """`context` is that of the module being lowered. An exported one must run without unjax."""
    if tuple(context.platforms) != ("cpu",) or context.lowering_parameters.for_export:
        return jaxpr
    if all(mark_of(eqn) is None for eqn in jaxpr.eqns):
        return jaxpr
    eqns: list[Any] = []
    for step in grouped(jaxpr):
        if not isinstance(step, Group):
            eqns.append(step)
        elif is_collective(step.eqns[0]):
            eqns.append(_around_collectives(context, step.mark, step.eqns[0]))
        else:
            eqns += _as_call(context, jaxpr, step)
    return jaxpr.replace(eqns=eqns)


def _around_collectives(context: Any, mark: Mark, eqn: Any) -> Any:
    """XLA keeps the collectives. A gradient has one for each operand that all shards share."""
    if eqn.primitive.name != "jit":
        if any(core.jaxprs_in_params(eqn.params)):
            _warn_once(
                mark,
                f"has a {eqn.primitive.name} that runs under XLA, not as C, as there is a "
                "collective in it. If a gradient put that there, make what the shards share vary "
                "before the call, with `lax.pcast`.",
            )
        return eqn
    closed, eqns = eqn.params["jaxpr"], list[Any]()
    for step in between_collectives(mark, closed.jaxpr):
        if isinstance(step, Group):
            eqns += _as_call(context, closed.jaxpr, step)
        else:
            eqns.append(_around_collectives(context, mark, step))
    body = closed.replace(jaxpr=closed.jaxpr.replace(eqns=eqns))
    unmarked = str(eqn.params["name"])
    return eqn.replace(params={**eqn.params, "jaxpr": body, "name": unmarked})


def _as_call(context: Any, around: Any, group: Group) -> Sequence[Any]:
    has_effects = any(eqn.effects for eqn in group.eqns)
    if not (group.results or has_effects):
        return group.eqns
    kernel = _SEVERAL_DEVICES if _is_spread(context.axis_context) else _kernel_for(around, group)
    if isinstance(kernel, str):
        _warn_once(group.mark, f"runs under XLA, not as C: {kernel}")
        return group.eqns
    call = group.eqns[-1].replace(
        primitive=_call_of_c,
        invars=list(group.operands),
        outvars=list(group.results),
        params={"kernel": kernel, "has_effects": has_effects},
        effects=core.no_effects,
    )
    return [call]


def _kernel_for(around: Any, group: Group) -> _Kernel | str:
    """Or the reason why there is none. Only whole calls come again, so only theirs are kept."""
    if not all(mark_of(eqn) for eqn in group.eqns):
        return _attempt(around, group)
    known, key = _kernels.setdefault(group.eqns[0].params["jaxpr"], {}), _wiring(group)
    if key not in known:
        known[key] = _attempt(around, group)
    return known[key]


def _attempt(around: Any, group: Group) -> _Kernel | str:
    try:
        find_compiler()
        with bulk_work(), working(f"compiling {group.mark}"):
            return _compile(_as_function(around, group))
    except UnjaxError as reason:
        return str(reason)


def _warn_once(mark: Mark, message: str) -> None:
    if not mark.has_warned:
        mark.has_warned = True
        warn(f"{mark} {message}")


def _is_spread(axes: Any) -> bool:
    """XLA cannot divide a custom call, so each device would do the work of all."""
    if hasattr(axes, "manual_axes"):
        return any(n > 1 for name, n in axes.mesh.shape.items() if name not in axes.manual_axes)
    return bool(getattr(axes, "num_devices", 1) > 1)


def _wiring(group: Group) -> tuple[Any, ...]:
    atoms = [*group.operands, *(x for eqn in group.eqns for x in eqn.outvars)]
    numbers = {id(x): at for at, x in enumerate(atoms)}
    used = [*(x for eqn in group.eqns for x in eqn.invars), *group.results]
    others = [ref(eqn.params["jaxpr"]) for eqn in group.eqns[1:]]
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
    if lost := losses(function.body):
        raise UnjaxError(f"in C, {lost[0]}. Move it out of the decorated function.")
    for type in (*function.body.param_types, *function.body.result_types):
        if type.ref or type.dtype.kind == "t" or 0 < type.dtype.bits < 8:
            raise UnjaxError(
                f"XLA cannot hand a {type} to C. Pass in and return ordinary arrays, with "
                "elements of a byte or more."
            )
    built = build_function(function)
    return _Kernel(ffi.register(built), built.constants)


def _lower(context: Any, *operands: Any, kernel: _Kernel, has_effects: bool) -> Any:
    avals = [jax.core.ShapedArray((x.nbytes,), np.uint8) for x in kernel.constants]
    # As bytes they keep their width in any 64-bit mode.
    constants = [mlir.ir_constant(x.reshape(-1).view(np.uint8)) for x in kernel.constants]
    rule = jax.ffi.ffi_lowering(ffi.TARGET, has_side_effect=has_effects)
    context = context.replace(avals_in=[*avals, *context.avals_in])
    return rule(context, *constants, *operands, kernel=np.int64(kernel.number))


mlir.register_lowering(_call_of_c, _lower, cacheable=False)
