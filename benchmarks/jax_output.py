"""The JAX output of each whole program: its length, and its speed beside the original's.

Run `python -m benchmarks.jax_output`, with `--applications` for those of `applications.py`. Both
sides run under `jax.jit`, in turns; the ratio is the median over many pairs of batches.
"""

import argparse
import statistics
import time
import warnings

import jax

import unjax
from benchmarks.applications import APPLICATIONS
from tests.measures import equation_count, statement_count
from tests.programs import PROGRAMS
from tests.support import saved_function

ROUNDS, CALLS = 300, 20
LONGEST_BATCH = 0.002  # Seconds. A slower function is called less often.


def batch_time(function, leaves, calls=1):
    start = time.perf_counter()
    for _ in range(calls):
        jax.block_until_ready(function(*leaves))
    return time.perf_counter() - start


def time_ratio(original, generated, leaves):
    """The median, as a best time of a few microseconds depends on luck with XLA's threads."""
    _, _, once = (batch_time(x, leaves) for x in (generated, original, original))
    calls = max(1, min(CALLS, int(LONGEST_BATCH / once)))
    return statistics.median(
        batch_time(generated, leaves, calls) / batch_time(original, leaves, calls)
        for _ in range(ROUNDS)
    )


def flat_jit(function, tree):
    """Flat on both sides, so that the containers, which differ, are not what is timed."""
    return jax.jit(lambda *leaves: jax.tree.leaves(function(*tree.unflatten(leaves))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--applications", action="store_true", help="needs blackjax and mujoco-mjx")
    applications = parser.parse_args().applications
    jax.config.update("jax_num_cpu_devices", 4)
    jax.config.update("jax_enable_x64", applications)
    warnings.simplefilter("ignore", unjax.UnjaxWarning)
    rows = []
    print(f"{'program':<38}{'equations':>10}{'statements':>12}{'time ratio':>12}")
    for name, build in (APPLICATIONS if applications else PROGRAMS).items():
        fn, args = build()
        program, (leaves, tree) = unjax.trace(fn, *args), jax.tree.flatten(args)
        functions = [flat_jit(f, tree) for f in (fn, saved_function(program))]
        ratio = time_ratio(*functions, leaves)
        sizes = equation_count(jax.make_jaxpr(fn)(*args).jaxpr), statement_count(program.source())
        rows.append((*sizes, ratio))
        print(f"{name:<38}{sizes[0]:>10}{sizes[1]:>12}{ratio:>12.3f}", flush=True)
    equations, statements, ratios = zip(*rows)
    print(f"{sum(statements) / sum(equations):.2f} statements per equation")
    print(
        f"time ratio: {statistics.geometric_mean(ratios):.3f} on average, {max(ratios):.3f} at most"
    )


if __name__ == "__main__":
    main()
