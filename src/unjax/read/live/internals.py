"""Every use of JAX's private state: underscore attributes, `jax._src`, and its functions' closures.

JAX may change these in any release, so look here first when a new one breaks the reader.
`tests/read/live/test_internals.py` fails if such a use appears in another file.
"""

import dataclasses
import functools
import inspect
import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.interpreters import mlir

_KERNEL_MODULES = ("jax._src.pallas", "jax.experimental.mosaic")
ERROR_MODULE = "jax._src.error_check"  # JAX has no public name for `set_error_if` yet.
NO_ERROR = np.uint32(np.iinfo(np.uint32).max)
# `jax.numpy` imports it. If a release moves it, programs without references must still be read.
error_check: Any = sys.modules.get(ERROR_MODULE)


def _closure(function: Any) -> dict[str, Any]:
    return dict(inspect.getclosurevars(function).nonlocals) if inspect.isfunction(function) else {}


def is_key_dtype(dtype: Any) -> bool:
    return hasattr(dtype, "_impl")


def jit_parameters(traced: Any) -> dict[str, Any]:
    """The parameters that a `jax.stages.Traced` would have as a `jit` equation."""
    return dict(getattr(traced, "_params", {}))


def static_arguments(jitted: Any, count: int, keywords: Iterable[str]) -> set[int | str]:
    """The positions and the keywords of a call that `jax.jit` has been told are static."""
    info = getattr(jitted, "_jit_info", None)
    positions = {x % count for x in getattr(info, "static_argnums", ()) if -count <= x < count}
    return {*positions, *set(keywords).intersection(getattr(info, "static_argnames", ()))}


def with_outvars(jaxpr: Any, outvars: Sequence[Any]) -> Any:
    """The jaxpr with other results. JAX checks the names of the old ones, so those are dropped."""
    return jaxpr.replace(outvars=outvars, debug_info=jaxpr.debug_info._replace(result_paths=None))


def checking_vma(enabled: bool) -> Any:
    """A context that sets the switch behind `shard_map`'s `check_vma`."""
    switch: Any = jax.config._value_holders["check_vma"]
    return switch(enabled)


def rewrite_before_lowering(rewrite: Callable[[Any, Any], Any]) -> None:
    """From now on, JAX lowers `rewrite(module_context, jaxpr)` in place of any jaxpr.

    A lowering rule would see one equation only, and not its neighbours.
    """
    module: Any = sys.modules[mlir.jaxpr_subcomp.__module__]
    lower = module.jaxpr_subcomp

    @functools.wraps(lower)
    def rewriting(context: Any, jaxpr: Any, *args: Any, **kwargs: Any) -> Any:
        return lower(context, rewrite(context, jaxpr), *args, **kwargs)

    module.jaxpr_subcomp = rewriting


@functools.cache
def kernel_modules(primitive: Any) -> list[str]:
    """The modules of Pallas and Mosaic that hold a primitive, if it is not one of `lax`."""
    if any(x is primitive for x in vars(jax.lax).values()):
        return []
    return [
        name
        for name, module in list(sys.modules.items())
        if name.startswith(_KERNEL_MODULES) and any(x is primitive for x in vars(module).values())
    ]


def plain_einshape(equation: str, x: Any, /, **sizes: int) -> Any:
    """`pltpu.einshape` as reshapes and transposes."""
    return sys.modules["jax._src.pallas.einshape"]._einshape(equation, x, **sizes)


def union_members(union: Any) -> Any:
    """The groups of references that unpacking a `RefUnion` gives, for one of this type."""
    return union._iter(union)


def inline_assembly(function: Any) -> str | None:
    """The PTX text, if this is the function with which JAX's own helpers insert one."""
    is_own = function.__module__.startswith(_KERNEL_MODULES)
    return _closure(function).get("asm") if is_own else None


def is_gpu_kernel_rule(rule: Any) -> bool:
    """Whether this is the batching rule that `plgpu.kernel` gives to its result."""
    name = getattr(rule, "__qualname__", "")
    return name == "kernel.<locals>._vmap_rule" and rule.__module__.startswith(_KERNEL_MODULES)


def lowering_functions(primitive: Any) -> Iterator[Callable[..., Any]]:
    """The JAX functions that `jit` compiles in place of a primitive, the one for a CPU first."""
    tables = mlir.register_lowering.__globals__
    for table in (tables["_platform_specific_lowerings"].get("cpu", {}), tables["_lowerings"]):
        if primitive in table:
            rule = getattr(table[primitive], "rule", table[primitive])
            if getattr(rule, "__qualname__", "").startswith("lower_fun."):
                yield _closure(rule)["fun"]


@contextmanager
def uncached_forward_rule(thunk: Any) -> Iterator[Callable[..., Any]]:
    """The function that traces the forward rule of a `custom_vjp`, without JAX's cache around it.

    Tracing it also stores the residuals' layout, which a cached trace does not bring back. So JAX
    must find that store as its own last trace left it. Since 0.12.2 its cache holds the stores too.
    """
    cells = _closure(thunk.f)
    cells = {} if "stores" in cells else cells
    forward = cells["fn"] if cells.keys() >= {"fn", "cells"} else thunk.call_wrapped
    try:
        yield forward
    finally:
        for flags in list(cells.get("cells", ()))[-1:]:
            forward(*flags)


def allow_another_call(wrapped: Any) -> None:
    """Empties the stores of one of JAX's wrapped functions: each can be filled only once."""
    for store in filter(None, wrapped.stores):
        store.reset()


def policy_arguments(policy: Any) -> dict[str, Any]:
    """The arguments that a member of `jax.checkpoint_policies` was made with, by name."""
    return _closure(policy) or getattr(policy, "__dict__", {})


def unwrap_debug_callback(flat: Any) -> tuple[Any, Any, dict[int, Any]] | None:
    """The user's function, the tree of its arguments, and the static ones by position."""
    cells = _closure(flat)
    if not cells.keys() >= {"callback", "in_tree", "static_args"}:
        return None
    return cells["callback"], cells["in_tree"], dict(cells["static_args"])


def equinox_error_messages(callback: Any) -> Sequence[Any] | None:
    return _closure(callback).get("msgs")


class Failure(NamedTuple):
    """One way in which a `check` equation can fail. Its arrays are given as operand positions."""

    exception: Any
    failed_at: int  # Of the flag that says whether a check of this kind failed.
    code_at: int  # Of the code that says which check it was.
    code: int | None  # The code of this check; None if there is no other.


def checkify_failures(error_tree: Any, operand_count: int) -> Iterator[Failure]:
    """The failures that a `check` equation can report, in the order that they were made."""
    error = error_tree.unflatten(range(operand_count))
    several = len(error._metadata) > 1
    for code, treedef in sorted(error._metadata.items()):
        for kind, payload in error._payload.items():
            leaves = jax.tree.leaves(payload)
            if len(leaves) != treedef.num_leaves:
                continue
            found = treedef.unflatten(leaves)
            if type(found) is kind.error_type:
                yield Failure(
                    found, error._pred[kind], error._code[kind], code if several else None
                )


def error_state(create: bool = False) -> Any:
    """The reference in which `set_error_if` keeps this thread's error, or None before its use."""
    if create and error_check._error_storage.ref is None:
        with jax.ensure_compile_time_eval():
            error_check._initialize_error_code_ref()
    return error_check._error_storage.ref


def is_of_error_check(eqn: Any) -> bool:
    """Whether `set_error_if` or `unwrap_from_import` made the equation."""
    traceback = eqn.source_info.traceback
    return any(
        x.co_filename == error_check.__file__ and x.co_qualname.startswith(("set_", "unwrap_"))
        for x in (traceback.raw_frames()[0] if traceback else ())
    )


def error_message(code: int) -> str:
    return str(error_check._error_list[code][0])


def imported_codes(first: int) -> range:
    """Those that `unwrap_from_import` has added from there on. Their tracebacks are text."""
    entries = itertools.takewhile(lambda x: isinstance(x[1], str), error_check._error_list[first:])
    return range(first, first + len(list(entries)))


def with_vjp_of(exported: Any, original: Any) -> Any:
    """JAX would derive a `jax.export.Exported` with other containers as if they were the same."""
    vjp = (lambda _: original.vjp()) if original.has_vjp() else None
    return dataclasses.replace(exported, _get_vjp=vjp)


@contextmanager
def own_tracebacks() -> Iterator[None]:
    """Equations get the line that makes them, also where JAX would give them an earlier call's.

    Before 0.12.2 it does that throughout the backward rule of a `custom_vjp`.
    """
    state = vars(sys.modules["jax._src.source_info_util"])["_source_info_context"]
    before = state.context
    state.context = type(before)(None, before.name_stack)
    try:
        yield
    finally:
        state.context = before


def explicit_constraints(scope: Any) -> list[str]:
    """Those of a `jax.export.SymbolicScope`, as the user wrote them."""
    return [x.debug_str for x in scope._explicit_constraints]


@contextmanager
def symbolic_padding() -> Iterator[None]:
    """Lets a convolution be given a symbolic padding, which its primitive takes anyway.

    JAX's own gradient of a strided "SAME" convolution passes one, and fails on `operator.index`.
    """

    def index(size: Any) -> Any:
        return size if jax.export.is_symbolic_dim(size) else operator.index(size)

    module: Any = sys.modules[jax.lax.conv_general_dilated.__module__]
    is_outermost = getattr(module, "operator", None) is operator
    if is_outermost:
        module.operator = SimpleNamespace(**{**vars(operator), "index": index})
    try:
        yield
    finally:
        if is_outermost:
            module.operator = operator
