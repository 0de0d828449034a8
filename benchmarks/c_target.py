"""Runs kernels and applications as C and under `jax.jit`, checks the values, and reports medians.

    python -m benchmarks.c_target [--write] [NAME or SET ...]

Three networks also run on ONNX Runtime and PyTorch, where those are installed. With `--write` it
rewrites the table and the chart in docs/performance.md; for the set `networks`, that one's table.
"""

import argparse
import multiprocessing
import os
import platform
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import unjax
from benchmarks import chart, timing
from benchmarks.applications import APPLICATIONS
from benchmarks.more_workloads import MORE_WORKLOADS
from benchmarks.peak import operations, peak_loop
from benchmarks.peers import NETWORKS, peers_of
from benchmarks.workloads import WORKLOADS
from unjax.files import write_files
from unjax.program import loaded_of, sized_call
from unjax.targets.c.toolchain import find_compiler
from unjax.targets.record import find_target
from unjax.tools.bench import amount, bench, duration, original_run, target_run

SETS = {"applications": APPLICATIONS, "workloads": WORKLOADS, "more_workloads": MORE_WORKLOADS}
ALL = {name: build for members in SETS.values() for name, build in members.items()}
DOCS = Path(__file__).parent.parent / "docs"
HEADER = (
    "| Program | Set | C | XLA | Speed-up | C memory | XLA memory | C build | XLA compile |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|--:|"
)
ENGINES = ("C", "XLA", "ONNX Runtime", "PyTorch")

_runs = {}  # In a worker process, what it has ready to be timed.


class Result(NamedTuple):
    name: str
    seconds: dict  # For each engine.
    first_calls: list  # For C and for XLA, with their memory and their time to compile.
    peak_seconds: float  # What its products would take at the machine's peak.

    @property
    def speedup(self):
        return self.seconds["XLA"] / self.seconds["C"]


def prepare(name):
    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["UNJAX_CACHE_DIR"] = cache
        # What either side sets up once, whatever the program, is not part of a build.
        bench(unjax.trace(lambda x: x + 1, 1.0), (1.0,), seconds=0)
        fn, args = ALL[name]()
        program = unjax.trace(fn, *args)
        first_calls = [x._replace(results=()) for x in bench(program, args, seconds=0).measurements]
        program.check(*args, target="c")
        loaded, leaves = sized_call(program, args)
        _runs["C"] = target_run(program, find_target("c"), leaves)
        _runs["XLA"] = original_run(loaded.live.run, program, leaves)
        _runs["peak"], in_peak_loop = peak_loop()
    return first_calls, operations(loaded_of(program).function().body) / in_peak_loop


def prepare_peer(name, engine):
    fn, args = ALL[name]()
    _runs[engine] = peers_of(name)[engine](fn, args)
    np.testing.assert_allclose(_runs[engine]()[0], fn(*args), rtol=1e-3, atol=1e-4)


def sample(engine, seconds):
    return timing.sample(_runs[engine], seconds)


def measure(name, seconds):
    """In new processes, so that no memory, compiled code or pool of threads is shared."""
    with ExitStack() as stack:

        def worker():
            pool = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            return lambda *call: pool.submit(*call).result()

        ours = worker()
        first_calls, peak_loops = ours(prepare, name)
        workers = dict.fromkeys(["C", "XLA", *["peak"] * (name in NETWORKS)], ours)
        for engine in peers_of(name):
            workers[engine] = worker()
            workers[engine](prepare_peer, name, engine)
        found = timing.medians({x: partial(run, sample, x) for x, run in workers.items()}, seconds)
    return Result(name, found, first_calls, found.pop("peak", 0) * peak_loops)


def row(result):
    cells = [
        result.name,
        next(title for title, members in SETS.items() if result.name in members),
        *(duration(result.seconds[engine]) for engine in ENGINES[:2]),
        f"{result.speedup:.1f}x",
        *(amount(x.memory_bytes) for x in result.first_calls),
        *(f"{x.compile_seconds:.2f} s" for x in result.first_calls),
    ]
    return f"| {' | '.join(cells)} |"


def network_table(results):
    def cell(result, engine):
        seconds = result.seconds.get(engine)
        return f"{duration(seconds)} ({result.peak_seconds / seconds:.0%})" if seconds else "absent"

    rows = [[x.name, *(cell(x, y) for y in ENGINES)] for x in results if x.name in NETWORKS]
    head = [f"| Network, with its share of peak | {' | '.join(ENGINES)} |", "|---|" + "--:|" * 4]
    return [*head, *(f"| {' | '.join(cells)} |" for cells in rows), ""] if rows else []


def means(results):
    parts = [
        f"{statistics.geometric_mean(found):.1f}x over the {len(found)} of `{title}.py`"
        for title, members in SETS.items()
        if (found := [x.speedup for x in results if x.name in members])
    ]
    return f"Geometric mean: {', '.join(parts)}."


def machine():
    return (
        f"Measured on {processor()} with {os.cpu_count()} cores, JAX {jax.__version__} and "
        f"{find_compiler().version.splitlines()[0]}."
    )


def processor():
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.machine()


def write_docs(marker, lines):
    page = DOCS / "performance.md"
    marked = re.compile(rf"(<!-- {marker} -->\n).*(<!-- end of {marker} -->)", re.DOTALL)
    table = "\n".join([*lines, machine()])
    write_files({page: marked.sub(lambda x: f"{x[1]}{table}\n{x[2]}", page.read_text())})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    sets = SETS | {"networks": NETWORKS}
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join([*sets, *ALL]))
    parser.add_argument("--seconds", type=float, default=1.5, help="timing for each engine")
    parser.add_argument("--write", action="store_true", help="rewrite the docs' figures")
    options = parser.parse_args()
    names = [name for given in options.names or SETS for name in sets.get(given, [given])]
    if unknown := [name for name in names if name not in ALL]:
        parser.error(f"there is no program or set {unknown[0]}")
    if options.write and options.names not in ([], ["networks"]):
        parser.error("--write takes no names, or just `networks`")

    results = []
    print(HEADER)
    for name in names:
        results.append(measure(name, options.seconds))
        print(row(results[-1]), flush=True)
    print("", means(results), "", *network_table(results), machine(), sep="\n")
    if options.write and options.names:
        write_docs("networks", network_table(results))
    elif options.write:
        write_docs("benchmark", [HEADER, *map(row, results), "", means(results)])
        write_files({DOCS / "performance.svg": chart.bars({x.name: x.speedup for x in results})})


if __name__ == "__main__":
    main()
