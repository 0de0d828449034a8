"""Building in forked and interrupted processes, without threads, and where it cannot be done."""

import os
import select
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest

import unjax
from tests.harness.standalone import require, run
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.targets.c import build

SINES = "{ lambda ; a:f32[1000000]. let b:f32[1000000] = sin a in (b,) }"
OTHER_LIBRARY = b"volatile int n; void work(void) {\n#pragma omp parallel\nn = 1;\n}"
FORKING = """
import ctypes, os, signal, sys
ctypes.CDLL(sys.argv[1]).work()
steps = ["import numpy as np, unjax", f"f = unjax.parse({sys.argv[2]!r}).compile('c')"]
before = int(sys.argv[3])
exec("\\n".join(steps[:before]))
if os.fork() == 0:
    signal.alarm(120)
    exec("\\n".join(steps[before:]))
    os.write(1, b"%.3f" % f(np.ones(1000000, "f"))[-1])
    os._exit(0)
os.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it needs GNU OpenMP")
@pytest.mark.parametrize("steps_before", [0, 1, 2], ids=["nothing", "imported", "compiled"])
def test_a_fork_finishes_although_another_library_had_threads(steps_before, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setenv("UNJAX_CC", require("gcc"))
    other = tmp_path / "other.so"
    run("gcc", "-fopenmp", "-shared", "-fPIC", "-xc", "-", "-o", other, input=OTHER_LIBRARY)
    assert run(sys.executable, "-c", FORKING, other, SINES, str(steps_before)) == b"0.841"


def use_compiler(script, folder, monkeypatch):
    """gcc, after these lines of shell."""
    compiler = folder / "wrapped-cc"
    compiler.write_text(f'#!/bin/sh\n{script}\nexec {require("gcc")} "$@"\n')
    compiler.chmod(0o755)
    monkeypatch.setenv("UNJAX_CC", str(compiler))
    monkeypatch.setenv("UNJAX_CACHE_DIR", str(folder / "cache"))


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_build_leaves_no_process(ending, tmp_path, monkeypatch):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    # Like cc1, the sleeper is a child of the compiler. The pipe stays open while it lives.
    sleeper = f'[ "$1" = --version ] || {{ echo started; sleep 300; true; }} > {pipe}'
    use_compiler(sleeper, tmp_path, monkeypatch)
    client = (
        "import signal, unjax; signal.signal(signal.SIGINT, signal.default_int_handler); "
        f"unjax.parse({SINES!r}).compile('c')"
    )
    python = subprocess.Popen([sys.executable, "-c", client], stderr=subprocess.DEVNULL)
    with open(pipe, "rb", buffering=0) as alive:
        assert alive.readline() == b"started\n"
        python.send_signal(ending)
        assert python.wait() != 0
        assert select.select([alive], [], [], 60)[0], "the compiler's child still runs"
        assert alive.read() == b""


def test_a_build_without_threads_says_how_to_get_them(tmp_path, monkeypatch):
    def compile_quietly(text):
        with warnings.catch_warnings(action="error", category=UnjaxWarning):
            unjax.parse(text).compile("c")

    installed = tmp_path / "libomp"
    script = f'case " $* " in *" -fopenmp "*) [ -e {installed} ] || exit 1;; esac'
    use_compiler(script, tmp_path, monkeypatch)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    with pytest.warns(UnjaxWarning, match="one thread.*brew install gcc.*libomp"):
        sines = unjax.parse(SINES).compile("c")
    np.testing.assert_allclose(sines(np.ones(1000000, "f")), np.sin(1), rtol=1e-6)
    assert "-fopenmp-simd" in build.native_flags(build.find_compiler())
    compile_quietly(SINES.replace("1000000", "10"))
    with monkeypatch.context() as chosen:
        chosen.setenv("OMP_NUM_THREADS", "1")
        compile_quietly(SINES)

    installed.touch()
    build.native_flags.cache_clear()  # As in the next process.
    compile_quietly(SINES)


def test_on_windows_the_error_names_what_works(monkeypatch):
    program = unjax.parse(SINES)
    assert "int " in program.source("c")
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(UnjaxError, match=r'on Windows.*WSL.*compile\("numpy"\).*save\('):
        program.compile("c")


def test_without_a_compiler_the_error_names_what_works(monkeypatch):
    for name in ("UNJAX_CC", "CC", "PATH"):
        monkeypatch.setenv(name, "")
    with pytest.raises(UnjaxError, match=r'no C compiler.*compile\("numpy"\)'):
        unjax.parse(SINES).compile("c")
