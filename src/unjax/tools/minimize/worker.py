"""A process that runs scripts for a search. It is started as a file, and imports no unjax.

It imports JAX once and never uses it, so that a copy of it is a quick, fresh place for each script.
"""

import importlib
import json
import multiprocessing
import os
import runpy
import sys
from pathlib import Path


def run_script(script: str) -> None:
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    try:
        runpy.run_path(script, run_name="__main__")
        raised = ""
    except Exception as error:
        raised = f"{type(error).__name__}: {error}"
    Path(script).with_suffix(".outcome").write_text(raised, "utf-8", "replace")
    os._exit(0)


def outcome_of(script: str, timeout: float) -> tuple[str, str]:
    told = Path(script).with_suffix(".outcome")
    told.unlink(missing_ok=True)
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    process = context.Process(target=run_script, args=(script,))  # type: ignore[attr-defined]
    process.start()
    process.join(timeout)
    if process.is_alive():
        process.kill()
        process.join()
        return "hang", ""
    if not told.exists():
        return "crash", str(process.exitcode)
    raised = told.read_text("utf-8")
    return ("error" if raised else "success"), raised


def serve() -> None:
    """Reads the module search path, and then one request a line."""
    sys.path[:] = json.loads(sys.stdin.readline())
    for name in ("jax", "jax.numpy", "numpy.testing"):
        importlib.import_module(name)
    for line in sys.stdin:
        print(json.dumps(outcome_of(*json.loads(line))), flush=True)


if __name__ == "__main__":
    serve()
