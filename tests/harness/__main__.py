"""Runs JAX's primitive test cases through unjax: `python -m tests.harness --help`."""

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
@click.option(
    "--target",
    "routes",
    type=click.Choice([*TARGETS, "text"]),
    multiple=True,
    default=["jax"],
    help="Repeatable. `text` goes through the printed jaxpr to the JAX target.",
)
@click.option("--x64", is_flag=True, help="Turn on 64-bit mode, which adds cases.")
@click.option("--symbolic", is_flag=True, help="Map each case over a batch of symbolic size.")
@click.option("--sample", type=int, help="Only this many cases, spread over the groups.")
@click.option("--seed", default=0)
@click.option("--match", default="", help="Only cases whose name this expression finds.")
@click.option("--names", type=click.File(), help="Only the cases that an earlier output names.")
def main(routes, x64, symbolic, sample, seed, match, names):
    """Prints each case that does not match, and the totals. Fails if any is wrong."""
    os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
    jax.config.update("jax_enable_x64", x64)
    wanted = names and {line.split("\t")[1] for line in names if "\t" in line}
    chosen = [
        (name, harness)
        for name, harness in cases.interleaved(seed)
        if re.search(match, name) and (wanted is None or name in wanted)
    ][:sample]
    totals = {route: collections.Counter() for route in routes}
    for position, (name, harness) in enumerate(chosen, 1):
        case = cases.build(name, harness)
        rows = cases.batch_of(case, harness, 3) if case and symbolic else None
        for route in routes if case else ():
            status, detail = judge(case, "jax" if route == "text" else route, route == "text", rows)
            totals[route][status] += 1
            if status != "match":
                print(f"{route} {status}", name, detail, sep="\t", flush=True)
        if position % _CASES_BETWEEN_CLEARS == 0:
            jax.clear_caches()
            print(f"{position} of {len(chosen)}", file=sys.stderr)
    for route, total in totals.items():
        counts = ", ".join(f"{count} {status}" for status, count in total.most_common())
        print(f"JAX {jax.__version__}, {route}: of {total.total()} cases, {counts}")
    sys.exit(any(total["wrong"] for total in totals.values()))


main()
