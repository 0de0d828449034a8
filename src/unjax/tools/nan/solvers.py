"""Finds what a library's loop, such as an ODE solver, had passed to the user's function."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from unjax.ir import Invocation
from unjax.read.passed import Passed
from unjax.tools.nan.arithmetic import Arithmetic
from unjax.tools.nan.marks import Fault, Marked, Site
from unjax.tools.nan.report import SolverCall
from unjax.tools.nan.tracer import Tracer


def may_be_in_a_callee(fault: Fault) -> bool:
    """In a backward rule, older releases of JAX do not show the user's frames."""
    return any(_solver(site) and (site.backward or _callee(site)) for _, site in _births(fault))


def callees(fault: Fault) -> set[str]:
    return {callee.qualified for _, site in _births(fault) if (callee := _callee(site))}


def is_a_solvers_own(site: Site) -> bool:
    return _solver(site) is not None and _callee(site) is None


def is_alike(one: Fault, other: Fault) -> bool:
    """Whether two traces of a program have met the same fault."""

    def facts(fault: Fault) -> Any:
        return [(x.eqn.op, x.iterations, y.element, str(y.operands())) for y, x in _births(fault)]

    return bool(facts(one) == facts(other))


def _births(fault: Fault) -> Iterator[tuple[Fault, Site]]:
    return ((x, x.birth.site) for x in (fault, fault.source()) if x and x.birth.site)


def _solver(site: Site) -> Site | None:
    """The iteration of the innermost loop that the user did not write."""
    return next((x for x in site.stack() if x.is_loop and x.is_plumbing), None)


def _callee(site: Site) -> Invocation | None:
    """The outermost of the user's functions inside that loop."""
    loop = _solver(site)
    inside = site.frames[len(loop.frames) :] if loop else []
    return next((frame.call for frame in inside if frame.call.owner == "user"), None)


class _Call(NamedTuple):
    site: Site
    passed: Passed
    values: Sequence[Any]


class Calls:
    """Those of the user's functions, in the iterations in which a known fault is born."""

    def __init__(self, fault: Fault) -> None:
        self._wanted = {x.iterations for _, site in _births(fault) if (x := _solver(site))}
        self._calls: list[_Call] = []

    def note(self, site: Site, passed: Passed, values: Sequence[Any]) -> None:
        if (loop := _solver(site)) and loop.iterations in self._wanted:
            self._calls.append(_Call(site, passed, values))

    def around(self, fault: Fault) -> SolverCall | None:
        """A backward loop may not call the function, but the infinity came from a forward one."""
        for each, site in _births(fault):
            loop, callee = _solver(site), _callee(site)
            name = callee and callee.qualified
            calls = [
                x for x in self._calls if _solver(x.site) is loop and x.passed.function == name
            ]
            if len(calls) > 1:
                calls = [x for x in calls if _callee(x.site) is callee]
            if len(calls) == 1:
                return _of_one_member(calls[0], each)
        return None


def _of_one_member(call: _Call, fault: Fault) -> SolverCall:
    """Under `vmap`, the member that has the fault, if only one axis can be the batch."""
    passed, shape = call.passed, fault.birth.value.shape
    sizes = {x.shape[:count] for x, count in zip(call.values, passed.batch_axes) if count}
    axes = [at for at, size in enumerate(shape) if sizes == {(size,)}]
    member = fault.element[axes[0]] if len(axes) == 1 else None
    arguments = {
        name: np.asarray(x[member] if count and member is not None else x)
        for name, count, x in zip(passed.names, passed.batch_axes, call.values)
    }
    return SolverCall(passed.function.split("<locals>.")[-1], arguments, member)


class Recording(Tracer):
    def __init__(self, calls: Calls, arithmetic: Arithmetic) -> None:
        super().__init__(arithmetic)
        self._calls = calls

    def _compute(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        callback = site.eqn.attrs["callback"].function if site.eqn.op == "debug_callback" else None
        if callback is not None and isinstance(callback.value, Passed):
            self._calls.note(site, callback.value, [x.value for x in operands])
        return super()._compute(site, operands)
