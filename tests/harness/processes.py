"""Running generated modules in processes of their own."""

import os
import subprocess
import sys

from tests.support import ROOT, import_file

EXAMPLES = ROOT / "examples"


def example(name, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return import_file(EXAMPLES / f"{name}.py")


def start(folder, script, *args, launcher=(), **variables):
    """Starts Python in `folder`. With no proxy set, what is sent to loopback stays there."""
    env = {key: value for key, value in os.environ.items() if "proxy" not in key.lower()}
    command = [*launcher, sys.executable, "-c", script, *map(str, args)]
    return subprocess.Popen(
        command,
        cwd=folder,
        env=env | variables,
        text=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def finish(*processes):
    """The exit status and the output of each. A process that hangs fails the test."""
    try:
        outputs = [process.communicate(timeout=120)[0] for process in processes]
    finally:
        for process in processes:
            process.terminate()
    return [(process.returncode, output) for process, output in zip(processes, outputs)]
