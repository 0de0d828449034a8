"""Finding the compiler, and keeping its work."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.harness.standalone import require
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.targets.c import build
from unjax.targets.c.cache import cached, prune

SOURCE = "int answer(void) { return 42; }"
CLIENT = f"""
from unjax.targets.c.build import build_library
print(build_library({SOURCE!r}).answer())
"""
# Logs each build of SOURCE. While the file `hang` exists, it writes half a library and waits.
COMPILER = """#!/bin/sh
for word in "$@"; do
    if [ "${{word##*.}}" = c ] && grep -q answer "$word"; then
        echo build >> {folder}/log
        if [ -e {folder}/hang ]; then echo ELF > "${{word%.c}}.so"; rm {folder}/hang; sleep 60; fi
    fi
done
exec {real} "$@"
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    compiler = tmp_path / "logging-cc"
    compiler.write_text(COMPILER.format(folder=tmp_path, real=require("gcc")))
    compiler.chmod(0o755)
    monkeypatch.setenv("UNJAX_CC", str(compiler))
    monkeypatch.setenv("UNJAX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path


def builds(folder):
    return len((folder / "log").read_text().split())


def start_client():
    command = [sys.executable, "-c", CLIENT]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)


def answer_of(client):
    return client.communicate(timeout=120)[0].strip()


def test_a_build_is_repeated_only_when_an_ingredient_changes(folder, monkeypatch):
    assert [build.build_library(SOURCE).answer() for _ in range(2)] == [42, 42]
    assert builds(folder) == 1
    assert build.build_library(SOURCE.replace("42", "43")).answer() == 43
    monkeypatch.setenv("UNJAX_CFLAGS", "-O1")
    build.build_library(SOURCE)
    monkeypatch.setattr(build, "processor", lambda: "another")
    build.build_library(SOURCE)
    monkeypatch.setenv("UNJAX_CC", f"{folder}/logging-cc -DANOTHER")
    build.build_library(SOURCE)
    assert builds(folder) == 5


def test_processes_that_start_together_build_once(folder):
    assert list(map(answer_of, [start_client() for _ in range(2)])) == ["42"] * 2
    assert builds(folder) == 1


def test_a_killed_build_and_a_damaged_entry_are_built_again(folder):
    (folder / "hang").touch()
    victim = start_client()
    while (folder / "hang").exists() and victim.poll() is None:
        time.sleep(0.02)
    os.killpg(victim.pid, signal.SIGKILL)
    assert answer_of(victim) == ""
    assert answer_of(start_client()) == "42"

    (library,) = (folder / "cache").glob("*.so")
    library.write_bytes(library.read_bytes()[:1000])
    assert build.build_library(SOURCE).answer() == 42
    assert builds(folder) == 3


def test_pruning_keeps_what_was_used_last_and_what_is_not_ours(folder):
    entries = [cached([name], ".so", lambda path: path.write_bytes(bytes(100))) for name in "abcd"]
    foreign, abandoned = folder / "cache/other.so", folder / "cache/build-12345678"
    foreign.write_bytes(bytes(1000))
    abandoned.mkdir()
    for age, path in enumerate([abandoned, foreign, *entries]):
        os.utime(path, (age, age))
    cached(["a"], ".so", pytest.fail)
    prune(folder / "cache", 150)
    assert [entry.exists() for entry in entries] == [True, False, False, True]
    assert foreign.exists() and not abandoned.exists()


def test_an_unusable_cache_folder_is_only_a_warning(folder, monkeypatch):
    monkeypatch.setenv("UNJAX_CACHE_DIR", str(folder / "logging-cc" / "below-a-file"))
    with pytest.warns(UnjaxWarning, match="UNJAX_CACHE_DIR"):
        assert build.build_library(SOURCE).answer() == 42


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("UNJAX_CC", "no-such-compiler", "UNJAX_CC names .* not found.*apt install gcc"),
        ("UNJAX_CC", "false", "--version` failed"),
        ("UNJAX_CC", "'", "UNJAX_CC cannot be split"),
        ("UNJAX_CFLAGS", "--no-such-flag", "(?s)Check UNJAX_CC and UNJAX_CFLAGS.*no-such-flag"),
        ("PATH", "", "no C compiler was found.*apt install gcc"),
    ],
)
def test_a_missing_or_failing_compiler_is_explained(variable, value, message, monkeypatch):
    for name in ("UNJAX_CC", "CC"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(variable, value)
    with pytest.raises(UnjaxError, match=message):
        build.build_library(SOURCE)
