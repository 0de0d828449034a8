"""`find_nan`: runs the tracer, and checks its outcome against JAX where it can."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from unjax.calling import as_arguments
from unjax.errors import UnjaxError
from unjax.ir import Function
from unjax.passes.pipelines import for_nan_search
from unjax.program import Program, sized_call
from unjax.read.loaded import Loaded
from unjax.targets.record import JAX
from unjax.tools.nan.arithmetic import Arithmetic, WithJax, with_numpy
from unjax.tools.nan.marks import CLEAN, INFINITE, Fault, Marked
from unjax.tools.nan.report import NanReport, report
from unjax.tools.nan.tracer import Stopped, Tracer, steppable

_REWRITTEN = "Under `jax.jit` it does not appear, since XLA rewrites the arithmetic."


class OnlyWhenCompiled(UnjaxError):
    """No equation makes the NaN; XLA's rewriting of several does."""


class Found(NamedTuple):
    fault: Fault
    report: NanReport
    arithmetic: Arithmetic  # With which it appears.
    hidden_by_jit: bool
    as_compiled: bool  # Whether it was found with XLA's arithmetic, and not that of eager code.


def find_nan(program: Program, /, *args: Any, inf: bool = False, **kwargs: Any) -> NanReport | None:
    """The first equation that makes a NaN which reaches a result, or None if no result has one.

    With `inf`, infinities count too. With no arguments it takes `program.example_args()`.
    """
    loaded, leaves = sized_call(program, args, kwargs)
    function = loaded.function()
    found = search(loaded, function, as_arguments(function, leaves), inf)
    return None if found is None else found.report


def search(loaded: Loaded, function: Function, arrays: Sequence[Any], inf: bool) -> Found | None:
    compiled_form, labels = for_nan_search(function.body), function.leaf_labels()

    def follow(arithmetic: Arithmetic) -> tuple[tuple[int, Fault] | None, bool]:
        """A NaN that XLA's arithmetic hides counts if no other does: eager code may show it."""
        for block in dict.fromkeys((compiled_form, function.body)):
            results = Tracer(arithmetic).follow(steppable(block), arrays, labels)
            if first := first_fault(results, inf):
                return first, block is compiled_form
        return None, False

    try:
        first, as_compiled = follow(with_numpy)
        compiled = _spoiled_under_jit(loaded, function, arrays, inf)
        doubtful = compiled not in (None, first is not None)
    except Stopped as error:
        if not error.unsupported or loaded.live is None:
            raise
        compiled, doubtful = None, True
    arithmetic: Arithmetic = WithJax() if doubtful else with_numpy
    if doubtful:
        first, as_compiled = follow(arithmetic)
    if first is None:
        if compiled:
            raise OnlyWhenCompiled(
                f"{function.name} gives {'a NaN or an infinity' if inf else 'a NaN'} under "
                "`jax.jit`, but not when its equations run one by one: XLA's rewriting makes it. "
                "Narrow it down with `unjax.minimize`, or `unjax minimize` on the command line."
            )
        return None
    position, fault = first
    note = _REWRITTEN if compiled is False else ""
    told = report(fault, _label(function, position), loaded.live is not None, note)
    return Found(fault, told, arithmetic, compiled is False, as_compiled)


def first_fault(results: Sequence[Marked], inf: bool) -> tuple[int, Fault] | None:
    """The earliest birth among the results, and which result it reaches."""
    least = [CLEAN if x.marks is None else int(x.marks.min()) for x in results]
    mark = min(least, default=CLEAN)
    if mark >= (CLEAN if inf else INFINITE):
        return None
    position = least.index(mark)
    fault = Fault.of(mark, results[position].trails)
    return position, (inf and fault.source()) or fault


def _label(function: Function, position: int) -> str:
    labels = function.result_labels()
    return labels[position] if position < len(labels) else "a reference that is passed in"


def _spoiled_under_jit(
    loaded: Loaded, function: Function, arrays: Sequence[Any], inf: bool
) -> bool | None:
    """Whether the original gives a NaN; None if it cannot be run, or not without side effects."""
    body = function.body
    repeatable = not any(eqn.op == "io_callback" for eqn in body.walk())
    if loaded.live is None or not repeatable or any(type.ref for type in body.param_types):
        return None
    import jax

    try:
        with jax.enable_x64(loaded.live.x64), jax.debug_nans(False), jax.debug_infs(False):
            results = jax.jit(loaded.live.run)(*JAX.arguments(arrays, body.param_types))
            floats = [
                np.asarray(x) for x, t in zip(results, body.result_types) if t.dtype.is_inexact
            ]
    except Exception:  # It may have been traced for devices that are not here.
        return None
    return any((~np.isfinite(x) if inf else np.isnan(x)).any() for x in floats)
