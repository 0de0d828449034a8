"""Times cold builds of the gradient of each function in `jax.scipy.special`, beside XLA's.

    python -m benchmarks.build_time [NAME ...]

A build passes if it takes at most 5 s, or 3 times as long as XLA takes to compile. Its
values are checked too.
"""

import argparse
import inspect
import os
import sys
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy import special

import unjax

LENGTH = 20_000
# The functions that take more than arrays of floats.
CALLS = {
    "multigammaln": lambda x: special.multigammaln(x, 3),
    "polygamma": lambda x: special.polygamma(2, x),
    "expn": lambda x: special.expn(2, x),
    "betainc": lambda x: special.betainc(2.0, 3.0, x),
    "betaincinv": lambda x: special.betaincinv(2.0, 3.0, x),
    "zeta": lambda x, q: special.zeta(2.5, q) * x,
    "sph_harm_y": lambda x, y: special.sph_harm_y(
        jnp.full(LENGTH, 3), jnp.full(LENGTH, 2), x, y, n_max=3
    ),
    **{
        name: lambda x, name=name: getattr(special, name)(2, x) for name in ("iv", "jn", "kn", "yn")
    },
}


def gradient_of(name):
    """With respect to every argument, and how many those are."""
    function = CALLS.get(name) or getattr(special, name)
    parameters = inspect.signature(function).parameters.values()
    count = sum(x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD for x in parameters)

    def total(*args):
        return sum((jnp.real(y) * args[0]).sum() for y in jax.tree.leaves(function(*args)))

    return jax.value_and_grad(total, range(count)), count


def seconds_for(build):
    start = time.perf_counter()
    build()
    return time.perf_counter() - start


def main():
    every = [x for x in dir(special) if not x.startswith("_") and callable(getattr(special, x))]
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME")
    jax.config.update("jax_enable_x64", True)
    slow = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["UNJAX_CACHE_DIR"] = cache
        unjax.trace(lambda x: x + 1, 1.0).compile("c")
        for name in parser.parse_args().names or every:
            fn, count = gradient_of(name)
            args = [np.linspace(0.1, 0.8, LENGTH)] * count
            try:
                lowered = jax.jit(fn).lower(*args)
            except (TypeError, ValueError, NotImplementedError) as error:
                print(f"{name:14} has no gradient in JAX: {str(error).splitlines()[0][:60]}")
                continue
            program = unjax.trace(fn, *args)
            ours = seconds_for(lambda program=program: program.compile("c"))
            theirs = seconds_for(lowered.compile)
            results = (jax.tree.leaves(f(*args)) for f in (program.compile("c"), lowered.compile()))
            for got, expected in zip(*results):  # Sums of many terms that cancel.
                np.testing.assert_allclose(got, expected, rtol=1e-8, atol=1e-10, err_msg=name)
            slow += [name] * (ours > max(5, 3 * theirs))
            print(f"{name:14} C {ours:5.1f} s   XLA {theirs:5.1f} s", flush=True)
    sys.exit(f"Too slow: {', '.join(slow)}" if slow else 0)


if __name__ == "__main__":
    main()
