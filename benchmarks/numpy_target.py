"""The NumPy output against JAX's start-up and against hand-written NumPy.

Run it from the repository's root: `python -m benchmarks.numpy_target`.
"""

import subprocess
import sys
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import unjax
from benchmarks.numpy_by_hand import PROGRAMS
from unjax.check.closeness import coarse_tolerance, difference
from unjax.ir import dtypes

ROUNDS, SECONDS = 7, 2
FIRST_RESULT = """\
import numpy as np
from {module} import model
print(np.asarray(model(np.ones((8, 64), np.float32))).sum())
"""


def best_times(*actions):
    """The least time of each. They take turns, so that other load hits all alike."""
    best, rounds, end = [float("inf")] * len(actions), 0, time.perf_counter() + SECONDS
    while rounds < ROUNDS or time.perf_counter() < end:
        for position, action in enumerate(actions):
            start = time.perf_counter()
            action()
            best[position] = min(best[position], time.perf_counter() - start)
        rounds += 1
    return best


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def first_result(rng):
    """From the start of a process to the first result of a saved model with its weights."""
    layers = [rng.standard_normal((64, 64), np.float32) / 8 for _ in range(3)]

    def model(x):
        for weights in layers:
            x = jax.nn.gelu(x @ weights)
        return jax.nn.softmax(x)

    program = unjax.trace(model, jnp.ones((8, 64), np.float32))
    with tempfile.TemporaryDirectory() as folder:
        runs = []
        for target in ("jax", "numpy"):
            program.save(Path(folder, f"in_{target}.py"), target)
            command = [sys.executable, "-c", FIRST_RESULT.format(module=f"in_{target}")]
            runs.append(
                partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            )
        with_jax, with_numpy = best_times(*runs)
    print(
        f"first result: JAX {with_jax:.3f} s, NumPy output {with_numpy:.3f} s, "
        f"{with_jax / with_numpy:.1f} times sooner"
    )


def against_hand_written(build, rng):
    in_jax, by_hand, args = build(rng)
    generated = unjax.trace(in_jax, *args).compile("numpy")
    ours, theirs = partial(generated, *args), partial(by_hand, *args)
    for got, expected in zip(jax.tree.leaves(ours()), jax.tree.leaves(theirs()), strict=True):
        detail = difference(got, expected, coarse_tolerance([dtypes.from_numpy(got.dtype)]))
        assert detail is None, f"{build.__name__}: {detail}"
    seconds, sizes = best_times(ours, theirs), [peak_bytes(ours), peak_bytes(theirs)]
    print(
        f"{build.__name__}: {seconds[0] * 1e3:.1f} ms and {sizes[0] / 1e6:.1f} MB, "
        f"{seconds[0] / seconds[1]:.2f} and {sizes[0] / sizes[1]:.2f} times those of hand-written"
    )


def main():
    jax.config.update("jax_enable_x64", True)
    rng = np.random.default_rng(0)
    first_result(rng)
    for build in PROGRAMS:
        against_hand_written(build, rng)


if __name__ == "__main__":
    main()
