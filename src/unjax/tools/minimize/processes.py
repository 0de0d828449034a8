"""Running scripts and commands in other processes, which may crash or hang."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from unjax.errors import UnjaxError


class Outcome(NamedTuple):
    kind: str  # "success", "error", "crash", "hang" or, of a command, "exit".
    detail: str = ""  # The exception, or the exit status.

    def __str__(self) -> str:
        if self.kind == "error":
            return "raises " + self.detail.strip().splitlines()[0][:200]
        if self.kind in ("success", "hang"):
            return "runs without an error" if self.kind == "success" else "does not end in time"
        status = int(self.detail)
        if status < 0:
            return f"is killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exits with status {status}"


def _start(command: Any, **options: Any) -> "subprocess.Popen[str]":
    """In a session of its own, so that Ctrl-C spares it and `_stop` reaches its children."""
    return subprocess.Popen(
        command, stderr=subprocess.DEVNULL, text=True, start_new_session=True, **options
    )


def _stop(process: "subprocess.Popen[str]") -> None:
    with contextlib.suppress(ProcessLookupError, BrokenPipeError), process:
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()


def run_command(command: str, timeout: float) -> Outcome:
    process = _start(command, shell=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    try:
        return Outcome("exit", str(process.wait(timeout)))
    except subprocess.TimeoutExpired:
        return Outcome("hang")
    finally:
        _stop(process)


class Worker:
    def __init__(self) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
        self._process = _start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._send([os.path.abspath(entry) for entry in sys.path])

    def run(self, script: Path, timeout: float, shares: bool) -> Outcome:
        """Scripts that `share` a process find in it what JAX compiled for those before."""
        self._send([str(script), timeout, shares])
        assert self._process.stdout is not None
        if not (answer := self._process.stdout.readline()):
            raise UnjaxError(
                "the process that runs the candidates has stopped. "
                f"Check that `{sys.executable} -c 'import jax'` works."
            )
        return Outcome(*json.loads(answer))

    def close(self) -> None:
        _stop(self._process)

    def _send(self, message: Any) -> None:
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps(message), file=self._process.stdin, flush=True)
