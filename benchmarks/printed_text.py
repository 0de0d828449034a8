"""Times decompiling a long printed jaxpr against JAX printing it, and shows how that scales.

    python benchmarks/printed_text.py

The program is a running sum, unrolled: three equations for each element.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import unjax

EQUATIONS = (30_000, 100_000, 300_000)
GOAL = 5  # Decompiling takes at most this many times as long as printing.


def running_sum(equations):
    import jax
    from jax import lax

    def fn(x):
        total = 0.0
        for index in range(x.shape[0]):
            total = total + lax.squeeze(lax.slice(x, (index,), (index + 1,)), (0,))
        return total

    return jax.make_jaxpr(fn)(jax.ShapeDtypeStruct((equations // 3,), "float32"))


def seconds(action, repeats=1):
    """The least processor time of some runs, so that other load on the machine matters little."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )


def decompile_alone(path):
    """Runs in a process of its own, whose peak memory is then that of decompiling."""
    unjax.parse("{ lambda ; a:f32[]. let b:f32[] = sin a in (b,) }").source()
    text, before = Path(path).read_text(), peak_megabytes()
    print(seconds(lambda: unjax.parse(text).source()), peak_megabytes() - before)


def print_alone(equations, path):
    Path(path).write_text(str(running_sum(int(equations))))


def in_new_process(*arguments):
    command = [sys.executable, __file__, *map(str, arguments)]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def main():
    # A child starts with its parent's peak memory, so JAX is not loaded here until the end.
    print("equations  seconds  µs each  memory, MB  kB each")
    with tempfile.TemporaryDirectory() as folder:
        for equations in EQUATIONS:
            path = Path(folder, "long.jaxpr")
            in_new_process("print", equations, path)
            spent, megabytes = map(float, in_new_process("decompile", path).split())
            print(
                f"{equations:9,}  {spent:7.2f}  {spent / equations * 1e6:7.1f}"
                f"  {megabytes:10.0f}  {megabytes / equations * 1e3:7.2f}"
            )
    closed = running_sum(EQUATIONS[0])
    text = str(closed)
    printing = seconds(lambda: str(closed), 3)
    decompiling = seconds(lambda: unjax.parse(text).source(), 3)
    print(
        f"{EQUATIONS[0]:,} equations: JAX prints them in {printing:.2f} s, and decompiling takes "
        f"{decompiling:.2f} s, which is {decompiling / printing:.1f} times as long (goal: {GOAL})"
    )
    return decompiling > GOAL * printing


if __name__ == "__main__":
    steps = {"print": print_alone, "decompile": decompile_alone}
    sys.exit(steps[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] else main())
