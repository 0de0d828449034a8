"""The kinds of failure. Each tells whether a candidate still fails as the original does."""

import re
import shlex
import tempfile
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from unjax.check.closeness import coarse_tolerance
from unjax.errors import CannotExpress, UnjaxError, UnjaxWarning
from unjax.files import write_files
from unjax.ir import Block
from unjax.program import program_of
from unjax.read.installed import require_jax
from unjax.targets.record import TARGETS
from unjax.tools.minimize import script
from unjax.tools.minimize.case import Case
from unjax.tools.minimize.chaos import amplified_rounding
from unjax.tools.minimize.processes import Outcome, Worker, run_command
from unjax.tools.nan.arithmetic import Arithmetic, with_numpy


class Failure(ABC):
    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.summary = ""  # One sentence, known after `start`.
        self.ending: script.Ending = script.printing
        self.arithmetic: Arithmetic = with_numpy  # For recording values.
        self.calls_back = False  # Whether the program's callbacks are safe to call here.

    @abstractmethod
    def start(self, case: Case) -> None:
        """Learns how the original fails, or raises if it does not."""

    @abstractmethod
    def holds(self, case: Case) -> bool: ...

    def caution(self, case: Case) -> str:
        """Why the original's failure may be no fault at all, if there is a reason."""
        return ""

    def admits(self, value: NDArray[Any]) -> bool:
        """Whether a value that the program computes may become an argument."""
        return True

    def reconsider(self, first: Case, best: Case) -> Case | None:
        """When nothing more can be removed: a case to go on from under other terms, if any."""
        return None

    def close(self) -> None:  # noqa: B027
        pass

    def source(self, case: Case) -> str:
        path = Path("repro.py")
        return str(self.files(case, path)[path])

    def files(self, case: Case, path: Path) -> dict[Path, str | bytes]:
        return script.script_files(case, self.summary, self.ending, path)


def no_failure(reason: str) -> UnjaxError:
    return UnjaxError(f"there is nothing to minimize: with these arguments {reason}.")


class Predicate(Failure):
    """A function of a program and its arguments, which runs in this process."""

    def __init__(self, predicate: Callable[..., Any], timeout: float) -> None:
        super().__init__(timeout)
        self._predicate = predicate
        self.summary = "The predicate holds for f and these arguments."

    def start(self, case: Case) -> None:
        if not self._ask(case):
            raise no_failure("the predicate is false")

    def holds(self, case: Case) -> bool:
        try:
            with warnings.catch_warnings(action="ignore", category=UnjaxWarning):
                return self._ask(case)
        except Exception:  # That is another failure.
            return False

    def _ask(self, case: Case) -> bool:
        return bool(self._predicate(program_of(case.function()), *case.args))


class _InAnotherProcess(Failure):
    """Runs the very script that would be saved."""

    def __init__(self, timeout: float) -> None:
        super().__init__(timeout)
        self._folder = tempfile.TemporaryDirectory(prefix="unjax-")
        self._first = Outcome("success")

    @abstractmethod
    def _run(self, path: Path) -> Outcome: ...

    def _is_same(self, outcome: Outcome) -> bool:
        return outcome == self._first

    def _outcome(self, case: Case) -> Outcome:
        path = Path(self._folder.name, "candidate.py")
        write_files(self.files(case, path))
        return self._run(path)

    def holds(self, case: Case) -> bool:
        try:
            return self._is_same(self._outcome(case))
        except NotImplementedError:  # It cannot be written as JAX source.
            return False

    def close(self) -> None:
        self._folder.cleanup()


class Command(_InAnotherProcess):
    """A shell command, which must go on exiting as it does for the original."""

    def __init__(self, command: str, timeout: float) -> None:
        super().__init__(timeout)
        self._command = command if "{}" in command else command + " {}"

    def _run(self, path: Path) -> Outcome:
        return run_command(self._command.replace("{}", shlex.quote(str(path))), self.timeout)

    def start(self, case: Case) -> None:
        self._first = self._outcome(case)
        if self.holds(Case(Block((), (), ()), ())):
            raise no_failure(f"the command {self._first}, just as it does for an empty program")
        self.summary = f"`{self._command}` {self._first}."


class Ends(_InAnotherProcess):
    """The script ends in a crash, in a hang, or in an exception that matches a pattern."""

    def __init__(self, kind: str, timeout: float, pattern: re.Pattern[str] | None = None) -> None:
        require_jax("running the candidates")
        super().__init__(timeout)
        self._kind, self._pattern, self._worker = kind, pattern, Worker()

    def _run(self, path: Path) -> Outcome:
        # A crash may come of damage that an earlier script did, and a setting would stay in force.
        shares = self._kind == "error" and "jax.config.update" not in path.read_text("utf-8")
        return self._worker.run(path, self.timeout, shares)

    def _is_same(self, outcome: Outcome) -> bool:
        if self._pattern is None:
            return outcome.kind == self._kind and outcome == self._first
        return outcome.kind == self._kind and bool(self._pattern.search(outcome.detail))

    def start(self, case: Case) -> None:
        self._first = self._outcome(case)
        if not self._is_same(self._first):
            raise no_failure(self._instead())
        self.summary = self.summary or f"This script {self._first}"

    def _instead(self) -> str:
        return f"the program {self._first}"

    def close(self) -> None:
        self._worker.close()
        super().close()


_SIDES = {"jit": "jitted", "eager": "eager"} | {
    name: f"unjax's {target.title}" for name, target in TARGETS.items() if not target.uses_jax
}


class Mismatch(Ends):
    def __init__(self, sides: str, tolerance: float | None, timeout: float) -> None:
        names = [x.strip().replace("jax", "jit") for x in (sides or "jit,eager").split(",")]
        if len(names) != 2 or names[0] == names[1] or not set(names) <= set(_SIDES):
            raise UnjaxError(
                f"a mismatch is between two of {', '.join(_SIDES)}, as in "
                f"'mismatch:jit,c', and {sides!r} does not name two."
            )
        super().__init__("error", timeout, re.compile(r"^AssertionError: \s*Not equal to tol"))
        self._names, self._tolerance = names, tolerance
        self.ending = script.comparing(names, tolerance)
        self.summary = "The {} and the {} results of f differ.".format(*map(_SIDES.get, names))

    def _agree(self, case: Case, tolerance: float) -> bool:
        usual, self.ending = self.ending, script.comparing(self._names, tolerance)
        try:
            return self._outcome(case).kind == "success"
        finally:
            self.ending = usual

    def caution(self, case: Case) -> str:
        usual = coarse_tolerance(x.dtype for x in case.block.result_types)
        tolerance = usual if self._tolerance is None else self._tolerance
        try:
            return amplified_rounding(case, tolerance, self.timeout, self._agree)
        except (CannotExpress, UnjaxError, NotImplementedError):  # NumPy cannot run it.
            return ""

    def _instead(self) -> str:
        agree = self._first.kind == "success"
        return "the results agree within the tolerance" if agree else super()._instead()
