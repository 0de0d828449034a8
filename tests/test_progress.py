"""Long work shows what it is doing, on a terminal alone."""

import os
import pty
import subprocess
import sys

import pytest

SCRIPT = """
import time, unjax, unjax.progress
unjax.progress._PATIENCE = {patience}
unjax.trace(lambda x: time.sleep(0.7) or x, 1.0).source()
"""


def on_a_terminal(script):
    main, terminal = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stderr=terminal, env=environment, check=True)
    os.write(terminal, b"end")
    return os.read(main, 1 << 16).decode(errors="replace")


@pytest.mark.parametrize(("patience", "is_shown"), [(0.05, True), (600, False)])
def test_only_long_work_is_shown(patience, is_shown):
    assert ("unjax: tracing (" in on_a_terminal(SCRIPT.format(patience=patience))) == is_shown


def test_a_pipe_gets_nothing():
    command = [sys.executable, "-c", SCRIPT.format(patience=0.05)]
    assert b"unjax" not in subprocess.run(command, capture_output=True, check=True).stderr
