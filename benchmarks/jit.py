"""Compares `unjax.jit` inside `jax.jit` with `compile("c")`, on the kernels and the applications.

    python -m benchmarks.jit [NAME ...]

The name `guide` times the programs of docs/speed-up-jax.md, with the decorator and without.
"""

import multiprocessing
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import jax
import numpy as np

import unjax
from benchmarks import timing
from benchmarks.c_target import ALL, DOCS, machine
from unjax.program import sized_call
from unjax.targets.record import find_target
from unjax.tools.bench import duration, original_run, target_run

SECONDS = 2.0
ALLOWED_RATIO, ALLOWED_SECONDS = 1.1, 10e-6


def idle_run(arguments, results):
    """What JAX takes to dispatch a call of as many arrays, which computes nothing."""
    idle = jax.jit(lambda *_: [np.float32(0)] * len(results), keep_unused=True)
    return lambda: [x.block_until_ready() for x in idle(*arguments)]


def medians(runs):
    return timing.medians({x: partial(timing.sample, run) for x, run in runs.items()}, SECONDS)


def measure(name):
    jax.config.update("jax_enable_x64", True)
    fn, args = ALL[name]()
    program = unjax.trace(fn, *args)
    loaded, leaves = sized_call(program, args)
    runs = {
        "c": target_run(program, find_target("c"), leaves),
        "jit": original_run(unjax.jit(loaded.live.run), program, leaves),
    }
    results = runs["jit"]()
    runs["idle"] = idle_run(jax.device_put(leaves), results)
    for got, expected in zip(results, runs["c"](), strict=True):
        if got.dtype.kind in "fc":
            np.testing.assert_allclose(got, expected, atol=1e-3 * np.abs(expected).max())
    return medians(runs)


def finished(function, argument):
    return function(argument).block_until_ready()


def time_the_guide():
    page = (DOCS / "speed-up-jax.md").read_text()
    code = "".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M))
    plain, decorated = {}, {}
    exec(code.replace("@unjax.jit", ""), plain)
    exec(code, decorated)
    for name, argument in (("fit", plain["start"]), ("sample", jax.random.key(0))):
        runs = {at: partial(finished, x[name], argument) for at, x in enumerate((plain, decorated))}
        before, after = medians(runs).values()
        print(f"| `{name}` | {duration(before)} | {duration(after)} | {before / after:.1f}x |")


def main():
    if sys.argv[1:] == ["guide"]:
        return time_the_guide()
    print('| Program | `compile("c")` | `unjax.jit` | Idle `jax.jit` | Within 10% + 10 µs |')
    print("|---|--:|--:|--:|---|")
    for name in sys.argv[1:] or ALL:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            alone, inside, idle = pool.submit(measure, name).result().values()
        verdict = "yes" if inside <= alone * ALLOWED_RATIO + ALLOWED_SECONDS else "no"
        cells = name, *map(duration, (alone, inside, idle)), verdict
        print(f"| {' | '.join(cells)} |", flush=True)
    print(machine())


if __name__ == "__main__":
    main()
