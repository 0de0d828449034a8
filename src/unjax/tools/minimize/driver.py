"""`minimize`: tries each kind of edit in turn until none helps, and gives the result."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich.console import Console

from unjax.calling import as_arguments
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.files import is_stream, require_replaceable, write_files
from unjax.ir import Atom, Function, Var
from unjax.ops.builder import Builder
from unjax.program import Program, program_of, sized_call
from unjax.progress import working
from unjax.read.loaded import Loaded
from unjax.tools.minimize import cutting, failures, shapes, unwrapping
from unjax.tools.minimize.case import Case, equation_count
from unjax.tools.minimize.failures import Failure
from unjax.tools.minimize.nans import BornInside
from unjax.tools.minimize.search import OutOfRuns, Search
from unjax.tools.nan.tracer import steppable

# Those that remove the most for a run come first, and an edit is tried only when those before it
# have nothing left to remove.
_EDITS = (
    cutting.stop_early,
    cutting.drop_results,
    cutting.pass_values_in,
    unwrapping.unwrap,
    cutting.pass_constants_in,
    shapes.shorten_axes,
    shapes.make_scalars,
    cutting.bypass,
    cutting.simplify_values,
)
_NO_BUG = "So neither need be wrong. Compare fewer steps, or use float64."


class Minimized:
    """The smallest program found, with the arguments for which it fails."""

    def __init__(self, search: Search, original_equations: int, stopped: str | None) -> None:
        self._case, self._failure = search.case, search.failure
        self.program: Program = program_of(search.case.function())
        self.args: tuple[Any, ...] = search.case.args
        self.equations = search.case.size.equations
        self.original_equations = original_equations
        self.runs = search.runs
        self.stopped = stopped  # Why the search ended early: "interrupted" or "out of runs".

    def source(self) -> str:
        """The script. If its arrays are large it reads them from a file, which `save` writes."""
        return self._failure.source(self._case)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the script, and large arrays in an .npz beside it."""
        file = Path(path)
        if not file.name or file.suffix == ".npz":
            raise UnjaxError(f"cannot write {str(path)!r}: give the path of a Python file.")
        if is_stream(file):
            write_files({file: self.source()})
            return
        files = self._failure.files(self._case, file)
        require_replaceable(files, file)
        write_files(files)

    def __repr__(self) -> str:
        early = f" ({self.stopped})" if self.stopped else ""
        return f"{self.original_equations} equations to {self.equations} in {self.runs} runs{early}"


def minimize(
    program: Program,
    /,
    *args: Any,
    failure: str | re.Pattern[str] | Callable[..., Any] = "nan",
    tolerance: float | None = None,
    timeout: float = 60,
    max_runs: int = 1000,
    progress: bool | None = None,
    **kwargs: Any,
) -> Minimized:
    """Shrinks a program and its arguments for as long as they fail in the same way.

    `failure` is "nan", "inf", "mismatch", "mismatch:A,B" (two of jit, eager, numpy and c), "crash",
    "hang", "error:REGEX" or a compiled pattern, "command:COMMAND", or a function that gets a
    program and its arguments and says whether they fail. `timeout` is in seconds for each run.
    Progress goes to standard error, by default only if that is a terminal. Ctrl-C ends the search
    and keeps the best so far.
    """
    loaded, leaves = sized_call(program, args, kwargs)
    function = loaded.function()
    arrays = as_arguments(function, leaves)
    first = _first_case(function, arrays)
    chosen = _failure(failure, loaded, arrays, tolerance, timeout)
    with contextlib.closing(chosen):
        with contextlib.nullcontext() if progress is False else working("running the original"):
            chosen.start(first)
            caution = chosen.caution(first)
        if caution:
            chosen.summary += " In the original, that was amplified rounding."
            warnings.warn(f"{caution} {_NO_BUG}", UnjaxWarning, stacklevel=2)
        with _progress(progress) as show:
            search, stopped = Search(first, chosen, max_runs, show), None
            try:
                _shrink(search)
            except (KeyboardInterrupt, OutOfRuns) as stop:
                stopped = "out of runs" if isinstance(stop, OutOfRuns) else "interrupted"
    return Minimized(search, equation_count(function.body), stopped)


def _first_case(function: Function, arrays: Sequence[Any]) -> Case:
    block = function.body
    if any(param.type.ref for param in block.params):
        block = steppable(block)
    labels = function.leaf_labels()
    params = [
        Var(x.type._replace(weak=False), _short(label)) for x, label in zip(block.params, labels)
    ]
    builder = Builder()
    results: list[Atom] = [
        builder.emit("random_unwrap", x) if x.type.dtype.kind == "k" else x
        for x in builder.inline(block, params)
    ]
    return Case.of(dict(zip(params, arrays)), builder.eqns, results)


def _short(label: str) -> str:
    """The last name in a label such as `params['dense']['kernel']`."""
    return str(re.findall(r"[^\W\d]\w*", "x " + label)[-1])


def _shrink(search: Search) -> None:
    first = search.case
    while True:
        unwrapping.flatten(search)
        while any(_improves(search, edit) for edit in _EDITS):
            pass
        again = search.failure.reconsider(first, search.case)
        if again is None:
            return
        search.restart(again)


def _improves(search: Search, edit: Callable[[Search], None]) -> bool:
    before = search.case
    edit(search)
    return search.case is not before


def _failure(
    given: Any, loaded: Loaded, arrays: Sequence[Any], tolerance: float | None, timeout: float
) -> Failure:
    if callable(given):
        return failures.Predicate(given, timeout)
    if isinstance(given, re.Pattern):
        return failures.Ends("error", timeout, given)
    kind, _, detail = str(given).partition(":")
    if given in ("nan", "inf"):
        return BornInside(loaded, arrays, given == "inf", timeout)
    if given in ("crash", "hang"):
        return failures.Ends(given, timeout)
    if kind == "mismatch":
        return failures.Mismatch(detail, tolerance, timeout)
    if kind == "command" and detail.strip():
        return failures.Command(detail, timeout)
    if kind == "error" and detail:
        try:
            return failures.Ends("error", timeout, re.compile(detail))
        except re.error as error:
            raise UnjaxError(f"{detail!r} is not a regular expression: {error}.") from None
    raise UnjaxError(
        f"{given!r} is not a kind of failure. Give nan, inf, mismatch, mismatch:A,B, crash, hang, "
        "error:REGEX or command:COMMAND; from Python, a predicate will do too."
    )


@contextlib.contextmanager
def _progress(wanted: bool | None) -> Iterator[Callable[[Search], None]]:
    """One line that keeps changing on a terminal, and elsewhere a line for each step forward."""
    console, shown = Console(stderr=True), None

    def status(search: Search) -> str:
        size = search.case.size
        return f"{size.equations} equations, {sum(x.size for x in search.case.args)} input elements"

    def log(search: Search) -> None:
        nonlocal shown
        if wanted and shown != (shown := status(search)):
            print(f"run {search.runs}: {shown}", file=sys.stderr)

    if wanted is False or not console.is_terminal:
        yield log
        return
    with console.status("starting the search") as line:
        yield lambda search: line.update(f"run {search.runs}: {status(search)} (Ctrl-C keeps this)")
