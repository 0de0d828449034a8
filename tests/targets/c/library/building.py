"""Saves libraries, and builds programs that use them."""

import shutil
import subprocess

import pytest

import unjax

STRICT = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def require(tool):
    if shutil.which(tool) is None:
        pytest.skip(f"it needs {tool}")


def run(command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def succeed(command, folder):
    status, output = run(command, folder)
    assert status == 0, output
    return output


def saved(tmp_path, programs, **options):
    unjax.save_library(tmp_path / "lib", programs, **options)
    return tmp_path / "lib"


def header_of(folder):
    """With each run of white space as one space."""
    return " ".join((folder / "lib.h").read_text().split()).replace("( ", "(")


def _built(folder, sources, compiler, flags):
    require(compiler)
    language = ["-x", "c++", "-std=c++17"] if "++" in compiler else ["-std=c11"]
    succeed([compiler, *language, *STRICT, *flags, "lib.c", *sources, "-lm", "-o", "a.out"], folder)
    return run(["./a.out"], folder)


def self_test(folder, compiler="gcc", flags=("-O2",)):
    """Its status and its output."""
    return _built(folder, ["-DLIB_SELF_TEST_MAIN", "lib_self_test.c"], compiler, flags)


def require_passing(folder, count, compiler="gcc", flags=("-O2",)):
    passed = f"lib: the self-test passed ({count} of {count} functions)\n"
    assert self_test(folder, compiler, flags) == (0, passed)


def output_of(folder, statements, flags=("-O2",)):
    """What a `main` with these statements prints. It has a `workspace`."""
    (folder / "main.c").write_text(
        '#include <stdio.h>\n#include <stdlib.h>\n#include "lib.h"\n'
        f"int main(void) {{\nstatic lib_workspace workspace;\n{statements}\n}}\n"
    )
    status, output = _built(folder, ["main.c"], "gcc", flags)
    assert status == 0, output
    return output
