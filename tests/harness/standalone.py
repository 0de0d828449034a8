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
from unjax.calling.leaves import sizes_of
from unjax.program import loaded_of
from unjax.targets.c.runtime import c_type

STRICT = ("-std=c11", "-Wall", "-Wextra", "-Werror")
SANITIZED = ("-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all")
# Each width of vector has a kernel of its own shape.
BUILDS = {
    "gcc": ("gcc", SANITIZED),
    "gcc, AVX2, threads": ("gcc", (*SANITIZED, "-O1", "-march=x86-64-v3", "-fopenmp")),
    "clang, native": ("clang", ("-O2", "-march=native", "-fopenmp-simd")),
}

_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include "generated.h"

int main(int count, char **words) {{
    (void)count, (void)words;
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


def build_named(name):
    """The compiler and the flags of one of the `BUILDS`."""
    compiler, flags = BUILDS[name]
    info = Path("/proc/cpuinfo")
    if "-march=x86-64-v3" in flags and not (info.exists() and " avx2 " in info.read_text()):
        pytest.skip("this processor has no AVX2")
    return {"compiler": compiler, "flags": flags}


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr.decode()[:4000]
    return done.stdout


def _main(name, inputs, outputs, named):
    """Every array has an allocation of exactly its size. The named sizes are its arguments."""
    types, given = [*inputs, *outputs], {x: f"atoll(words[{at}])" for at, x in enumerate(named, 1)}
    arguments = [f"p[{i}]" for i in range(len(types) + 1)]
    for i, type in enumerate(inputs):
        if not type.storage_shape:
            arguments[i] = f"*({c_type(type.dtype)} *)p[{i}]"
    sizes = [f"(size_t)atoll(words[{at}])" for at, _ in enumerate(types, len(named) + 1)]
    measured = f"{name}_workspace_size({', '.join(given.values())})"
    sizes.append(measured if named else f"{name.upper()}_WORKSPACE_SIZE")
    counts = {"total": len(types), "inputs": len(inputs)}
    arguments = ", ".join([*given.values(), *arguments])
    return _MAIN.format(name=name, sizes=", ".join(sizes), arguments=arguments, **counts)


def run_standalone(program, args, compiler="gcc", flags=SANITIZED):
    """The flat results. Any warning, and any report of a sanitizer, fails the test."""
    return run_standalone_calls(program, [args], compiler, flags)[0]


def run_standalone_calls(program, calls, compiler="gcc", flags=SANITIZED):
    """The same for several calls of one build."""
    function = loaded_of(program).function()
    inputs, outputs = function.body.param_types, function.body.result_types
    with tempfile.TemporaryDirectory() as folder:
        program.save(Path(folder, "generated.c"), "c")
        main = _main(program.name, inputs, outputs, function.named_sizes().names)
        Path(folder, "main.c").write_text(main)
        run(require(compiler), *STRICT, *flags, "generated.c", "main.c", "-lm", cwd=folder)
        return [_call(Path(folder, "a.out"), function, args) for args in calls]


def _call(executable, function, args):
    leaves = list(map(as_numpy, jax.tree.leaves(args)))
    named, body = sizes_of(function, leaves), function.body
    inputs, outputs = ([x.at(named) for x in y] for y in (body.param_types, body.result_types))
    data = b"".join(x.astype(y.dtype.numpy).tobytes() for x, y in zip(leaves, inputs, strict=True))
    words = [*named.values(), *(type.nbytes for type in (*inputs, *outputs))]
    written = run(executable, *map(str, words), input=data)
    offsets = np.cumsum([0, *(type.nbytes for type in outputs)])
    return [
        np.frombuffer(written[start:end], type.dtype.numpy).reshape(type.storage_shape)
        for start, end, type in zip(offsets, offsets[1:], outputs)
    ]


def assert_sound(fn, *args, tolerance=None, **options):
    """The C compiles with no warning, runs clean under the sanitizers, and matches JAX."""
    got = run_standalone(unjax.trace(fn, *args), args, **options)
    assert_same(got, jax.jit(fn)(*args), tolerance)
