"""Time to decompile a long chain, beside the time that JAX takes to trace it.

Run `python -m benchmarks.decompile_time`. Times are CPU seconds of this process.
"""

import time

import jax
import jax.numpy as jnp

import unjax


def chain(length):
    def fn(x):
        for _ in range(length // 4):
            x = jnp.sin(x) * 0.5 + x - 1.0
        return x

    return fn


def timed(action):
    start = time.process_time()
    return action(), time.process_time() - start


def measure(length):
    jaxpr, tracing = timed(lambda: jax.make_jaxpr(chain(length))(jnp.ones(3)))
    assert len(jaxpr.eqns) == length
    _, decompiling = timed(lambda: unjax.from_jaxpr(jaxpr).source())
    return tracing, decompiling


def main():
    measure(100)  # Imports and first traces stay out of the figures.
    times = {length: measure(length) for length in (10_000, 100_000)}
    for length, (tracing, decompiling) in times.items():
        print(
            f"{length:>7} equations: JAX traces in {tracing:.2f} s, unjax decompiles in "
            f"{decompiling:.2f} s ({decompiling / tracing:.2f} of it)"
        )
    print(f"ten times the equations take {times[100_000][1] / times[10_000][1]:.1f} times as long")


if __name__ == "__main__":
    main()
