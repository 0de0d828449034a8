"""A process that runs scripts for a search. It is started as a file, and imports no unjax.

It imports JAX once and never uses it, so that a copy of it is a quick, fresh place for each script.
"""

import importlib
import json
import multiprocessing
import os
import runpy
import sys
from typing import Any


def run_scripts(pipe: Any, other_end: Any) -> None:
    other_end.close()  # So that this process ends when its parent does.
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    while True:
        script = pipe.recv()
        try:
            runpy.run_path(script, run_name="__main__")
            pipe.send(("success", ""))
        except Exception as error:
            pipe.send(("error", f"{type(error).__name__}: {error}"))


class Copy:
    def __init__(self) -> None:
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=run_scripts, args=(theirs, self._pipe), daemon=True)
        self._process.start()
        theirs.close()

    def run(self, script: str, timeout: float) -> tuple[str, str]:
        try:
            self._pipe.send(script)
            return self._pipe.recv() if self._pipe.poll(timeout) else ("hang", "")
        except (EOFError, OSError):
            self._process.join()
            return "crash", str(self._process.exitcode)

    def stop(self) -> None:
        self._process.kill()
        self._process.join()


def serve() -> None:
    """Reads the module search path, and then one request a line."""
    sys.path[:] = json.loads(sys.stdin.readline())
    for name in ("jax", "jax.numpy", "numpy.testing"):
        importlib.import_module(name)
    kept: Copy | None = None
    for line in sys.stdin:
        script, timeout, shares = json.loads(line)
        if kept is not None and not shares:
            kept.stop()
            kept = None
        copy, kept = kept or Copy(), None
        outcome = copy.run(script, timeout)
        if shares and outcome[0] in ("success", "error"):
            kept = copy
        else:
            copy.stop()
        print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    serve()
