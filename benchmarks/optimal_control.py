"""Times the functions that a solver calls for a quadrotor's optimal control, against CasADi's C.

    python -m benchmarks.optimal_control

Both sides are built with the same compiler and flags, and called from a loop in C on one thread.
CasADi's functions are timed as written, and also expanded to scalar code, which takes minutes to
build. It also times finding and colouring a large pattern. It needs casadi.
"""

import ctypes
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

import casadi
import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csc_array

import unjax
from benchmarks import timing
from examples.optimal_control import quadrotor
from unjax.tools.bench import duration

FLAGS = "-O3 -march=native -fopenmp-simd -fno-math-errno -fno-trapping-math"
CALLS = 100
_LOOP = """
#include "{name}.c"
void run(const double *w, const double *m, double *out) {{
    {setup}
    for (int i = 0; i < {calls}; i++) {{
        {call};
        __asm__ volatile("" ::: "memory");
    }}
}}
"""


def built(folder, name, setup, call):
    source = folder / f"run_{name}.c"
    source.write_text(_LOOP.format(name=name, setup=setup, call=call, calls=CALLS))
    library = source.with_suffix(".so")
    command = ["gcc", *FLAGS.split(), "-shared", "-fPIC", source, "-o", library, "-lm"]
    subprocess.run(command, check=True)
    return ctypes.CDLL(str(library)).run


def ours(folder, name, program, count):
    program.save(folder / f"{name}.c", name=name)
    setup = f"static _Alignas(64) char workspace[{name.upper()}_WORKSPACE_SIZE + 1];"
    return built(folder, name, setup, f"{name}({', '.join('wm'[:count])}, out, workspace)")


def theirs(folder, name, function):
    generator = casadi.CodeGenerator(f"{name}.c")
    generator.add(function)
    generator.generate(f"{folder}/")
    setup = (
        f"const double *arg[{function.sz_arg() + 2}] = {{w, m}};"
        f"double *res[{function.sz_res()}] = {{out}};"
        f"static casadi_int iw[{function.sz_iw() + 1}];"
        f"static double work[{function.sz_w() + 1}];"
    )
    return built(folder, name, setup, f"{function.name()}(arg, res, iw, work, 0)")


def dense(values, pattern):
    if pattern is None:
        return values[:, None]
    return csc_array((values, pattern.indices, pattern.indptr), pattern.shape).toarray()


def compare(folder, program, reference, args):
    """Seconds for a call of ours, of CasADi's as written, and of CasADi's expanded."""
    name, given = reference.name(), args[: reference.n_in()]
    runs = {
        "ours": ours(folder, f"our_{name}", program, len(given)),
        "written": theirs(folder, f"written_{name}", reference),
        "expanded": theirs(folder, f"expanded_{name}", reference.expand()),
    }
    outputs = {"ours": np.empty_like(program.compile("numpy")(*given))}
    outputs |= {x: np.empty(reference.nnz_out(0)) for x in ("written", "expanded")}
    addresses = {x: [ctypes.c_void_p(y.ctypes.data) for y in (*args, outputs[x])] for x in runs}
    samplers = {x: partial(timing.sample, partial(run, *addresses[x])) for x, run in runs.items()}
    seconds = timing.medians(samplers, 1.5)
    expected = casadi.DM(reference.sparsity_out(0), outputs["written"]).full()
    np.testing.assert_allclose(dense(outputs["ours"], program.sparsity), expected, atol=1e-12)
    return [seconds[x] / CALLS for x in runs]


def stencil(x):
    """Five nonzeros in each row."""
    return jnp.sin(x) + sum(jnp.roll(x, shift) ** 2 for shift in (-100, -1, 1, 100))


def main():
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    args = [rng.normal(0, 0.3, size) for size in (quadrotor.UNKNOWNS, quadrotor.CONSTRAINTS)]
    programs = [
        unjax.trace(quadrotor.defects, args[0]),
        unjax.sparse_jacobian(quadrotor.defects, args[0]),
        unjax.sparse_hessian(quadrotor.lagrangian, *args),
    ]
    print("| Function | unjax | CasADi | CasADi, expanded |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for program, reference in zip(programs, quadrotor.casadi_functions()):
            own, *others = compare(Path(folder), program, reference, args)
            cells = (f"{duration(x)} ({x / own:.1f} times)" for x in others)
            print(f"| {reference.name()} | {duration(own)} | {' | '.join(cells)} |")
    start = time.perf_counter()
    pattern = unjax.sparse_jacobian(stencil, np.ones(10_000)).sparsity
    print(f"\n{pattern} took {duration(time.perf_counter() - start)}")


if __name__ == "__main__":
    main()
