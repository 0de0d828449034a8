"""Times C that was built once for all sizes against C that was built for the sizes at hand.

python -m benchmarks.symbolic_sizes [NAME ...]
"""

import argparse
import time

import jax
import numpy as np

import unjax
from benchmarks.applications import APPLICATIONS
from benchmarks.workloads import WORKLOADS
from unjax.tools.bench import amount, duration

# The shape of each argument, as `jax.export.symbolic_args_specs` takes it.
SHAPES = {
    "transformer_forward": (None, "batch, length"),
    "residual_convnet": (None, "batch, side, side, 3"),
    "lstm_sequence": (None, "batch, length, 32"),
    "nbody": ("n",) * 7 + (None,) * 3,
}


def best_times(functions, args, seconds):
    """They take turns, so that both see the same machine."""
    best, deadline = [float("inf")] * len(functions), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for at, function in enumerate(functions):
            for _ in range(3):
                start = time.perf_counter()
                function(*args)
                best[at] = min(best[at], time.perf_counter() - start)
    return best


def measure(name, seconds):
    with jax.enable_x64(name == "nbody"):
        fn, args = (APPLICATIONS | WORKLOADS)[name]()
        args = jax.tree.map(np.asarray, args)
        symbolic = unjax.trace(fn, *jax.export.symbolic_args_specs(args, SHAPES[name]))
        symbolic.check(*args, target="c")
        functions = [symbolic.compile("c"), unjax.trace(fn, *args).compile("c")]
    times = best_times(functions, args, seconds)
    sizes = {}
    for arg, shape in zip(args, SHAPES[name]):
        sizes |= dict(zip(shape.split(", "), arg.shape)) if shape else {}
    named = [size for axis, size in sizes.items() if axis.isidentifier()]
    memory = functions[0].workspace_size(*named), functions[1].workspace_size
    return [name, *map(duration, times), f"{times[0] / times[1]:.2f}", *map(amount, memory)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SHAPES))
    parser.add_argument("--seconds", type=float, default=5, help="timing for each program")
    options = parser.parse_args()
    print("| Program | Symbolic | Fixed | Ratio | Workspace | Fixed workspace |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.names or SHAPES:
        print(f"| {' | '.join(measure(name, options.seconds))} |", flush=True)


if __name__ == "__main__":
    main()
