"""The state of a search: the best candidate so far, and what has been tried."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from unjax.errors import CannotExpress, IllTypedError
from unjax.ir.compare import Fingerprints
from unjax.tools.minimize.case import Case
from unjax.tools.minimize.failures import Failure
from unjax.tools.minimize.recording import Recorder, Recording

T = TypeVar("T")


class OutOfRuns(Exception):
    pass


class Search:
    def __init__(
        self, case: Case, failure: Failure, max_runs: int, on_run: Callable[["Search"], None]
    ) -> None:
        """`case` is known to fail, and finding that out was the first run."""
        self.case, self.failure, self.runs = case, failure, 1
        self.recorder = Recorder(failure.arithmetic, failure.calls_back, failure.timeout)
        self._max_runs, self._on_run = max_runs, on_run
        self._fingerprints = Fingerprints()
        self._tried: set[tuple[Any, ...]] = set()
        self._recording: Recording | None = None

    @property
    def values(self) -> Recording:
        if self._recording is None:
            self._recording = self.recorder.record(self.case)
        return self._recording

    def restart(self, case: Case) -> None:
        """Goes on from a case that fails, after the meaning of that has changed."""
        self.case, self._recording = case, None
        self._tried.clear()

    def attempt(self, build: Callable[[], Case | None], may_grow: bool = False) -> bool:
        """Keeps the candidate if it is well formed and smaller, and still fails."""
        try:
            case = build()
        except (IllTypedError, CannotExpress):
            return False
        if case is None or not case.block.eqns or not (may_grow or case.size < self.case.size):
            return False
        digests = (hashlib.sha256(arg.tobytes()).digest() for arg in case.args)
        key = self._fingerprints.of(case.block), *digests
        if key in self._tried or self._is_endless(case):
            return False
        if self.runs >= self._max_runs:
            raise OutOfRuns
        self._tried.add(key)
        self.runs += 1
        fails = self.failure.holds(case)
        if fails:
            self.case, self._recording = case, None
        self._on_run(self)
        return fails

    def _is_endless(self, case: Case) -> bool:
        """Whether an edit has taken the end from a loop that had one."""
        has_loop = any(eqn.op == "while" for eqn in case.block.walk())
        return has_loop and self.values.ends and not self.recorder.record(case).ends

    def remove_chunks(
        self,
        items: Callable[[], Sequence[T]],
        without: Callable[[Sequence[T]], Case | None],
        most_chunks: int | None = None,
    ) -> None:
        """Tries the case without halves of its items, then quarters, and so on down to each one."""
        length = len(items())
        while length:
            start = 0
            length = max(min(length, len(items())) // 2, 1)
            if most_chunks is not None and len(items()) > length * most_chunks:
                return
            while chunk := items()[start : start + length]:
                if not self.attempt(lambda: without(chunk)):
                    start += length
            length = length if length > 1 else 0
