"""Runs JAX's primitive test cases on a target: `python -m tests.harness --help`."""

import collections
import os
import re
import sys

import click
import jax

from tests.harness import cases
from tests.harness.runner import judge
from tests.support import TARGETS

# Compiled programs pile up in JAX's caches until the process runs out of memory maps.
_CASES_BETWEEN_CLEARS = 200


@click.command()
@click.option("--target", type=click.Choice(TARGETS), default="jax")
@click.option("--text", is_flag=True, help="Go through the printed jaxpr.")
@click.option("--x64", is_flag=True, help="Turn on 64-bit mode, which adds cases.")
@click.option("--sample", type=int, help="Only this many cases, spread over the groups.")
@click.option("--seed", default=0)
@click.option("--match", default="", help="Only cases whose name this expression finds.")
@click.option("--names", type=click.File(), help="Only the cases that an earlier output names.")
def main(target, text, x64, sample, seed, match, names):
    """Prints each case that does not match, and the totals. Fails if any is wrong."""
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    jax.config.update("jax_enable_x64", x64)
    wanted = names and {line.split("\t")[1] for line in names if "\t" in line}
    chosen = [
        (name, harness)
        for name, harness in cases.interleaved(seed)
        if re.search(match, name) and (wanted is None or name in wanted)
    ]
    totals = collections.Counter()
    for position, (name, harness) in enumerate(chosen[:sample], 1):
        if case := cases.build(name, harness):
            status, detail = judge(case, target, text)
            totals[status] += 1
            if status != "match":
                print(status, name, detail, sep="\t", flush=True)
        if position % _CASES_BETWEEN_CLEARS == 0:
            jax.clear_caches()
    counts = ", ".join(f"{count} {status}" for status, count in totals.most_common())
    print(f"JAX {jax.__version__}, {target}: of {totals.total()} cases, {counts}")
    sys.exit(totals["wrong"] > 0)


main()
