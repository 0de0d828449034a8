"""Runs every workload as C and under `jax.jit`, checks the values, and reports the figures.

    python -m benchmarks.c_target [--write] [NAME ...]

With `--write` it also rewrites the table and the chart in docs/performance.md.
"""

import argparse
import multiprocessing
import os
import platform
import re
import statistics
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax

import unjax
from benchmarks import chart
from benchmarks.more_workloads import MORE_WORKLOADS
from benchmarks.workloads import WORKLOADS
from unjax.files import write_files
from unjax.targets.c.toolchain import find_compiler
from unjax.tools.bench import amount, bench, duration

ALL = WORKLOADS | MORE_WORKLOADS
DOCS = Path(__file__).parent.parent / "docs"
HEADER = (
    "| Workload | C | XLA | Speed-up | C memory | XLA memory | C build | XLA compile |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|"
)


def measure(name, seconds):
    """Runs in a process of its own, so that neither memory nor compiled code is left over."""
    jax.config.update("jax_enable_x64", True)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["UNJAX_CACHE_DIR"] = cache
        # What either side sets up once, whatever the program, is not part of a build.
        bench(unjax.trace(lambda x: x + 1, 1.0), (1.0,), seconds=0)
        fn, args = ALL[name]()
        program = unjax.trace(fn, *args)
        c, xla = bench(program, args, seconds=seconds).measurements
        program.check(*args, target="c")
    return c._replace(results=()), xla._replace(results=())


def row(name, c, xla):
    cells = [
        name,
        *(duration(m.seconds) for m in (c, xla)),
        f"{xla.seconds / c.seconds:.1f}x",
        *(amount(m.memory_bytes) for m in (c, xla)),
        *(f"{m.compile_seconds:.2f} s" for m in (c, xla)),
    ]
    return f"| {' | '.join(cells)} |"


def summary(speedups):
    means = [
        f"{statistics.geometric_mean(found):.1f}x over the {len(found)} of `{file}`"
        for file, names in (("workloads.py", WORKLOADS), ("more_workloads.py", MORE_WORKLOADS))
        if (found := [speedups[name] for name in names if name in speedups])
    ]
    return (
        f"Geometric mean: {', and '.join(means)}.\n"
        f"Measured on {processor()} with {os.cpu_count()} cores, JAX {jax.__version__} and "
        f"{find_compiler().version.splitlines()[0]}, at a load average of {os.getloadavg()[0]:.1f}."
    )


def processor():
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"model name\s*: (.*)", info.read_text())
    return found[1] if found else platform.machine()


def write_docs(table, speedups):
    page = DOCS / "performance.md"
    marked = re.compile(r"(<!-- benchmark -->\n).*(<!-- end of benchmark -->)", re.DOTALL)
    text = marked.sub(lambda found: f"{found[1]}{table}\n{found[2]}", page.read_text())
    write_files({page: text, DOCS / "performance.svg": chart.bars(speedups)})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(ALL))
    parser.add_argument("--seconds", type=float, default=1.5, help="timing for each side")
    parser.add_argument("--write", action="store_true", help="rewrite the docs' table and chart")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in ALL]:
        parser.error(f"there is no workload {unknown[0]}")
    if options.write and options.names:
        parser.error("--write runs all the workloads: give no names")

    rows, speedups = [HEADER], {}
    print(HEADER)
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        for name in options.names or ALL:
            c, xla = pool.submit(measure, name, options.seconds).result()
            rows.append(row(name, c, xla))
            speedups[name] = xla.seconds / c.seconds
            print(rows[-1], flush=True)
    print(f"\n{summary(speedups)}")
    if options.write:
        write_docs("\n".join([*rows, "", summary(speedups)]), speedups)


if __name__ == "__main__":
    main()
