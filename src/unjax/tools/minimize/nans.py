"""The test that a candidate still makes the original's NaN or infinity, for the same cause."""

import contextlib
import os
import time
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.errors import UnjaxError, UnjaxWarning
from unjax.passes.pipelines import for_nan_search
from unjax.read.installed import has_jax
from unjax.read.loaded import Loaded
from unjax.targets.record import JAX
from unjax.tools.minimize import script
from unjax.tools.minimize.case import Case
from unjax.tools.minimize.failures import Failure, no_failure
from unjax.tools.nan.arithmetic import WithJax
from unjax.tools.nan.causes import diagnose
from unjax.tools.nan.marks import Fault, Site, faults_in
from unjax.tools.nan.search import OnlyWhenCompiled, first_fault, search
from unjax.tools.nan.selections import guilty_selection
from unjax.tools.nan.tracer import Tracer, steppable


class BornInside(Failure):
    """The same primitive of the same line must still make it, and it must reach a result.

    So must the infinity that it is made from. Neither may be passed in, or become a constant.
    """

    def __init__(self, loaded: Loaded, arrays: Sequence[Any], inf: bool, timeout: float) -> None:
        super().__init__(timeout)
        self.calls_back = True
        self._loaded, self._arrays, self._inf = loaded, arrays, inf
        self._births: set[tuple[Any, ...]] = set()  # Its own, and that of its infinity.
        self._cause, self._needs_selection = "", False
        self._asks_jax = False  # Whether each candidate is confirmed, or only the last.
        self._as_compiled = False

    def start(self, case: Case) -> None:
        what = "an infinity" if self._inf else "a NaN"
        try:
            found = search(self._loaded, self._loaded.function(), self._arrays, self._inf, False)
        except OnlyWhenCompiled:
            self.summary, self._asks_jax = f"f gives {what}, but only under jax.jit.", True
            if not self.holds(case):
                raise no_failure(f"the original gives {what} that its source does not") from None
            return
        if found is None:
            raise no_failure(f"no result holds {what}")
        site = found.fault.birth.site
        if site is None:
            raise no_failure(
                f"the program gives {found.report.cause}; it is not born in the program"
            )
        origin = site.origin._replace(file=site.origin.file and os.path.basename(site.origin.file))
        self.summary = f"f gives {what}, from {site.eqn.op} at {origin.place}."
        self._cause, self._needs_selection = found.cause.kind, found.selection is not None
        self._births, self.arithmetic = _births(found.fault), found.arithmetic
        self._as_compiled = found.as_compiled
        if found.hidden_by_jit:
            self.ending = script.printing_eagerly

    def admits(self, value: NDArray[Any]) -> bool:
        return bool(np.isfinite(value).all())

    def holds(self, case: Case) -> bool:
        deadline = time.monotonic() + self.timeout
        block = steppable(for_nan_search(case.block) if self._as_compiled else case.block)
        try:
            results = Tracer(self.arithmetic, deadline).follow(
                block, case.args, ["x"] * len(case.args)
            )
        except UnjaxError:
            return False
        if not self._births:
            return first_fault(results, self._inf) is None and self._appears(case, eager=False)

        def is_same(fault: Fault) -> bool:
            if not self._births <= _births(fault) or diagnose(fault, block).kind != self._cause:
                return False
            run = fault, block, case.args, self.arithmetic, deadline
            return not self._needs_selection or guilty_selection(*run) is not None

        same = any(map(is_same, faults_in(results)))
        return same and (not self._asks_jax or self._confirm(case))

    def reconsider(self, first: Case, best: Case) -> Case | None:
        if not self._asks_jax and has_jax() and not self._confirm(best):
            # The search has relied on a difference between NumPy's rounding and XLA's.
            self._asks_jax, self.arithmetic = True, WithJax()
            return first
        return None

    def _confirm(self, case: Case) -> bool:
        """Whether JAX gives it too. The script is then made to run in the same way."""
        for eager, ending in ((False, script.printing), (True, script.printing_eagerly)):
            if self._appears(case, eager):
                self.ending = ending
                return True
        return False

    def _appears(self, case: Case, eager: bool) -> bool:
        import jax

        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore", UnjaxWarning)
            run = JAX.load(case.function())
            wide = any(param.type.dtype.needs_x64 for param in case.block.params)
            with jax.disable_jit(eager), jax.enable_x64(wide), jax.debug_nans(False):
                args = JAX.arguments(case.args, case.block.param_types)
                results = [np.asarray(x) for x in run(*map(jax.numpy.asarray, args))]
            return any((~np.isfinite(x) if self._inf else np.isnan(x)).any() for x in results)
        return False


def _births(fault: Fault) -> set[tuple[Any, ...]]:
    """Each is there twice if it is computed from the arguments, which a candidate must keep up."""
    return {
        (x.is_nan, is_given, *_identity(x.birth.site))
        for x in (fault, fault.source())
        if x is not None and x.birth.site is not None
        for is_given in (False, any(operand.lineage.given for operand in x.birth.operands))
    }


def _identity(site: Site) -> tuple[Any, ...]:
    """What stays the same when the calls around an equation are inlined."""
    places = [x.eqn.origin.place for x in site.stack() if x.eqn.origin.line is not None]
    return site.eqn.op, next(iter(places), ""), site.backward
