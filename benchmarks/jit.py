"""Compares `unjax.jit` inside `jax.jit` with `compile("c")`, on the kernels and the applications.

python -m benchmarks.jit [NAME ...]
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import numpy as np

import unjax
from benchmarks import timing
from benchmarks.c_target import ALL, machine
from unjax.program import sized_call
from unjax.targets.record import find_target
from unjax.tools.bench import duration, original_run, target_run

SECONDS = 2.0
ALLOWED_RATIO, ALLOWED_SECONDS = 1.1, 10e-6


def measure(name):
    jax.config.update("jax_enable_x64", True)
    fn, args = ALL[name]()
    program = unjax.trace(fn, *args)
    loaded, leaves = sized_call(program, args)
    runs = {
        "c": target_run(program, find_target("c"), leaves),
        "jit": original_run(unjax.jit(loaded.live.run), program, leaves),
    }
    for got, expected in zip(runs["jit"](), runs["c"](), strict=True):
        if got.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, atol=1e-3 * np.abs(expected).max())
    return timing.medians({x: partial(timing.sample, run) for x, run in runs.items()}, SECONDS)


def main():
    print('| Program | `compile("c")` | `unjax.jit` | Ratio | Within 10% + 10 µs |')
    print("|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or ALL:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            alone, inside = pool.submit(measure, name).result().values()
        verdict = "yes" if inside <= alone * ALLOWED_RATIO + ALLOWED_SECONDS else "no"
        cells = name, duration(alone), duration(inside), f"{inside / alone:.2f}", verdict
        print(f"| {' | '.join(cells)} |", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
