"""`find_nan`: runs the tracer, and checks its outcome against JAX where it can."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from unjax.analysis.places import Layers, shown_place
from unjax.calling import as_arguments
from unjax.errors import UnjaxError
from unjax.ir import Block, Function
from unjax.passes.pipelines import for_nan_search
from unjax.program import Program, sized_call
from unjax.progress import working
from unjax.read.loaded import Loaded
from unjax.read.reading import Reading
from unjax.targets.record import JAX
from unjax.tools.nan import solvers
from unjax.tools.nan.advice import advise
from unjax.tools.nan.arithmetic import Arithmetic, WithJax, with_numpy
from unjax.tools.nan.causes import Cause, diagnose
from unjax.tools.nan.marks import CLEAN, INFINITE, Fault, Marked, Site
from unjax.tools.nan.report import NanReport, SolverCall, report
from unjax.tools.nan.selections import guilty_selection
from unjax.tools.nan.tracer import Stopped, Tracer, steppable

_LEAST_PATIENCE = 10.0  # Seconds.
_REWRITTEN = "Under `jax.jit` it does not appear, since XLA rewrites the arithmetic."


class OnlyWhenCompiled(UnjaxError):
    """No equation makes the NaN; XLA's rewriting of several does."""


class Found(NamedTuple):
    fault: Fault
    report: NanReport
    arithmetic: Arithmetic  # With which it appears.
    hidden_by_jit: bool
    as_compiled: bool  # Whether it was found with XLA's arithmetic, and not that of eager code.
    cause: Cause
    selection: Site | None  # The `where` that is to blame.


class _Run(NamedTuple):
    """One that has met a fault."""

    fault: Fault
    position: int  # Of a result that it reaches.
    block: Block
    as_compiled: bool
    seconds: float
    first_nan: Site | None


def find_nan(program: Program, /, *args: Any, inf: bool = False, **kwargs: Any) -> NanReport | None:
    """The first equation that makes a NaN which reaches a result, or None if no result has one.

    With `inf`, infinities count too. With no arguments it takes `program.example_args()`.
    """
    with working("looking for a NaN"):
        loaded, leaves = sized_call(program, args, kwargs)
        function = loaded.function()
        found = search(loaded, function, as_arguments(function, leaves), inf)
    return None if found is None else found.report


def search(
    loaded: Loaded, function: Function, arrays: Sequence[Any], inf: bool, in_solvers: bool = True
) -> Found | None:
    """`in_solvers` allows a second trace, for the arguments that a solver passed to the user."""
    try:
        run = _follow(function, arrays, inf, partial(Tracer, with_numpy))
        compiled = _spoiled_under_jit(loaded, function, arrays, inf)
        doubtful = compiled not in (None, run is not None)
    except Stopped as error:
        if not error.unsupported or loaded.live is None:
            raise
        compiled, doubtful = None, True
    arithmetic: Arithmetic = WithJax() if doubtful else with_numpy
    if doubtful:
        run = _follow(function, arrays, inf, partial(Tracer, arithmetic))
    if run is None:
        if compiled:
            raise OnlyWhenCompiled(
                f"{function.name} gives {'a NaN or an infinity' if inf else 'a NaN'} under "
                "`jax.jit`, but not when its equations run one by one: XLA's rewriting makes it. "
                "Narrow it down with `unjax.minimize`, or `unjax minimize` on the command line."
            )
        return None
    told, call, selection = run, None, None
    if _is_repeatable(function):
        if in_solvers:
            told, call = _inside_a_solver(loaded, run, arrays, inf, arithmetic)
        # With other values, a loop may never end.
        deadline = time.monotonic() + _LEAST_PATIENCE + 10 * told.seconds
        selection = guilty_selection(told.fault, told.block, arrays, arithmetic, deadline)
    cause = diagnose(told.fault, told.block)
    note = _REWRITTEN if compiled is False else _earlier_nan(told, cause)
    advice, result = advise(told.fault, cause, selection), _label(function, run.position)
    words = report(told.fault, result, advice, Layers(told.block), call, bool(loaded.live), note)
    return Found(run.fault, words, arithmetic, compiled is False, run.as_compiled, cause, selection)


def _follow(
    function: Function, arrays: Sequence[Any], inf: bool, new_tracer: Callable[[], Tracer]
) -> _Run | None:
    """A NaN that XLA's arithmetic hides counts if no other does: eager code may show it."""
    compiled_form = for_nan_search(function.body)
    for form in dict.fromkeys((compiled_form, function.body)):
        block, tracer, start = steppable(form), new_tracer(), time.monotonic()
        with working(tracer.progress):
            results = tracer.follow(block, arrays, function.leaf_labels())
        if first := first_fault(results, inf):
            seconds = time.monotonic() - start
            return _Run(first[1], first[0], block, form is compiled_form, seconds, tracer.first_nan)
    return None


def _inside_a_solver(
    loaded: Loaded, run: _Run, arrays: Sequence[Any], inf: bool, arithmetic: Arithmetic
) -> tuple[_Run, SolverCall | None]:
    """The run again, from a trace that has the arguments and the lines of the user's functions."""
    live, fault = loaded.live, run.fault
    if live is None or live.flat is None or not solvers.may_be_in_a_callee(fault):
        return run, None
    from unjax.read.live.passed_arguments import showing_arguments

    calls = solvers.Calls(fault)
    try:
        with working("tracing again, for the arguments of your functions"):
            function = showing_arguments(live, solvers.callees(fault)).function(Reading())
        again = _follow(function, arrays, inf, partial(solvers.Recording, calls, arithmetic))
    except Exception:  # A library may not bear a callback there, and the first run is enough.
        return run, None
    if again is None or not solvers.is_alike(again.fault, fault):
        return run, None
    return again, calls.around(again.fault)


def _earlier_nan(run: _Run, cause: Cause) -> str:
    """A solver, or a function such as `median`, may test for a NaN and then give one of its own."""
    site, first = run.fault.birth.site, run.first_nan
    if site is None or first is None or first is site or first.is_in_library:
        return ""
    if cause.kind != "constant" and not solvers.is_a_solvers_own(site):
        return ""
    place = shown_place(first.origin) or "an unknown place"
    return (
        f"An earlier NaN, from {first.eqn.op} at {place}, "
        "reaches no result itself, but may have led to this one."
    )


def _is_repeatable(function: Function) -> bool:
    return not any(eqn.op == "io_callback" for eqn in function.body.walk())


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
    if loaded.live is None or not _is_repeatable(function) or any(x.ref for x in body.param_types):
        return None
    import jax

    try:
        with (
            working("running it under jax.jit"),
            jax.enable_x64(loaded.live.x64),
            jax.debug_nans(False),
            jax.debug_infs(False),
        ):
            results = jax.jit(loaded.live.run)(*JAX.arguments(arrays, body.param_types))
            floats = [
                np.asarray(x) for x, t in zip(results, body.result_types) if t.dtype.is_inexact
            ]
    except Exception:  # It may have been traced for devices that are not here.
        return None
    return any((~np.isfinite(x) if inf else np.isnan(x)).any() for x in floats)
