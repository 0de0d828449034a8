"""Runs saved C as a program of its own, so that warnings and sanitizers can judge it."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import jax
import numpy as np
import pytest

import unjax
from tests.support import as_numpy, assert_same
from unjax.program import loaded_of
from unjax.targets.c.runtime import c_type

STRICT = ("-std=c11", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")

_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "generated.h"

int main(void) {{
    const size_t sizes[] = {{{sizes}}};
    void *p[{total} + 1];
    for (int i = 0; i <= {total}; i++) {{
        p[i] = malloc(sizes[i]);
        memset(p[i], 0xa5, sizes[i]);
        if (i < {inputs} && fread(p[i], 1, sizes[i], stdin) != sizes[i]) return 100;
    }}
    int status = {name}({arguments});
    for (int i = 0; i <= {total}; i++) {{
        if (i >= {inputs} && i < {total}) fwrite(p[i], 1, sizes[i], stdout);
        free(p[i]);
    }}
    return status;
}}
"""


def require(tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    return tool


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def _main(name, inputs, outputs):
    """Every array has an allocation of exactly its size."""
    types = [*inputs, *outputs]
    arguments = [f"p[{i}]" for i in range(len(types) + 1)]
    for i, type in enumerate(inputs):
        if not type.storage_shape:
            arguments[i] = f"*({c_type(type.dtype)} *)p[{i}]"
    sizes = [*(str(type.nbytes) for type in types), f"{name.upper()}_WORKSPACE_SIZE"]
    counts = {"total": len(types), "inputs": len(inputs)}
    return _MAIN.format(name=name, sizes=", ".join(sizes), arguments=", ".join(arguments), **counts)


def run_standalone(program, args, compiler="gcc", flags=SANITIZED):
    """The flat results. Any warning, and any report of a sanitizer, fails the test."""
    body = loaded_of(program).function().body
    inputs, outputs = body.param_types, body.result_types
    leaves = zip(map(as_numpy, jax.tree.leaves(args)), inputs, strict=True)
    data = b"".join(x.astype(type.dtype.numpy).tobytes() for x, type in leaves)
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, "generated.c"), "c")
        Path(folder, "main.c").write_text(_main(program.name, inputs, outputs))
        run(require(compiler), *STRICT, *flags, "generated.c", "main.c", "-lm", cwd=folder)
        written = run(Path(folder, "a.out"), input=data)
    offsets = np.cumsum([0, *(type.nbytes for type in outputs)])
    return [
        np.frombuffer(written[start:end], type.dtype.numpy).reshape(type.storage_shape)
        for start, end, type in zip(offsets, offsets[1:], outputs)
    ]


def assert_sound(fn, *args, tolerance=None, **options):
    """The C compiles with no warning, runs clean under the sanitizers, and matches JAX."""
    got = run_standalone(unjax.trace(fn, *args), args, **options)
    assert_same(got, jax.jit(fn)(*args), tolerance)
