"""Times a program on several targets, beside the original under `jax.jit` when there is one."""

import contextlib
import ctypes
import io
import re
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rich.console import Console
from rich.table import Column, Table

from unjax.errors import UnjaxError
from unjax.program import Program, loaded_of, sized_call
from unjax.targets.record import JAX, Target, find_target

ORIGINAL = "jax.jit"
_SHORTEST_BATCH = 1e-3  # Seconds. Quicker calls are timed many at a time.
_FEWEST_BATCHES = 3
_TABLE_WIDTH = 100

Run = Callable[[], Sequence[Any]]


class Measurement(NamedTuple):
    target: str
    seconds: float  # For one call: the best of many.
    compile_seconds: float
    memory_bytes: int | None  # How far the process grew during the calls, where Linux tells.
    results: Sequence[Any]


@dataclass(frozen=True)
class Report:
    """Prints as a table. Speeds are relative to the last measurement."""

    measurements: tuple[Measurement, ...]
    refusals: tuple[str, ...] = ()

    def __str__(self) -> str:
        base = self.measurements[-1]
        figures = ("time", f"against {base.target}", "memory", "compile")
        columns = [Column(heading, justify="right") for heading in figures]
        table = Table("target", *columns, box=None, pad_edge=False)
        for m in self.measurements:
            speed, memory = f"{base.seconds / m.seconds:.2f}x", amount(m.memory_bytes)
            table.add_row(m.target, duration(m.seconds), speed, memory, duration(m.compile_seconds))
        text = io.StringIO()
        Console(file=text, width=_TABLE_WIDTH, color_system=None, force_jupyter=False).print(table)
        return "\n".join([*text.getvalue().splitlines(), *self.refusals])


def bench(
    program: Program, args: Sequence[Any] = (), targets: Sequence[str] = ("c",), seconds: float = 1
) -> Report:
    """Calls each target for about `seconds`. Without `args` it takes random ones.

    A target that cannot express the program, or cannot run here, is left out with a note, unless
    that leaves none.
    """
    chosen, (sized, leaves) = list(map(find_target, targets)), sized_call(program, args)
    measured, errors = [], []
    for target in chosen:
        try:
            build = partial(target_run, program, target, leaves)
            with sized.live.apart_from_errors() if sized.live else nullcontext():
                measured.append(_measure(target.name, build, seconds, target.uses_jax))
        except UnjaxError as error:
            errors.append(error)
    if errors and not measured:
        raise errors[0]
    if (live := sized.live) is not None:
        with live.as_traced():
            build = partial(original_run, live.run, program, leaves)
            measured.append(_measure(ORIGINAL, build, seconds))
    return Report(tuple(measured), tuple(f"note: {error}" for error in errors))


def target_run(program: Program, target: Target, leaves: Sequence[Any]) -> Run:
    flat = target.load(loaded_of(program).function(target.keeps_rules))
    values = _arguments(program, target, leaves)
    return _finished(flat, values) if target.uses_jax else partial(flat, *values)


def original_run(run: Callable[..., Any], program: Program, leaves: Sequence[Any]) -> Run:
    import jax

    jitted, values = jax.jit(run), _arguments(program, JAX, leaves)
    jitted.lower(*values).compile()
    return _finished(jitted, values)


def _arguments(program: Program, target: Target, leaves: Sequence[Any]) -> list[Any]:
    """The leaves as the target keeps its arrays, so that no conversion is timed."""
    types = loaded_of(program).function(target.keeps_rules).body.param_types
    # A reference is written to, so it must not be the caller's.
    values = target.arguments((np.array(x) if t.ref else x for x, t in zip(leaves, types)), types)
    values = [
        x if t.dtype.kind == "k" or t.ref else np.asarray(x, t.dtype.numpy)
        for x, t in zip(values, types)
    ]
    if target.library == "torch":
        from unjax.targets.torch.tensors import as_tensor

        return [as_tensor(np.array(x)) for x in values]
    if not target.uses_jax:
        return values
    import jax

    with jax.enable_x64(True):  # Or 64-bit arguments would be narrowed.
        return [x if t.ref else jax.device_put(x) for x, t in zip(values, types)]


def _finished(function: Callable[..., Sequence[Any]], values: Sequence[Any]) -> Run:
    """JAX returns before its work is done."""

    def run() -> Sequence[Any]:
        results = function(*values)
        for result in results:
            result.block_until_ready()
        return results

    return run


def _measure(
    target: str, build: Callable[[], Run], budget: float, compiles_late: bool = False
) -> Measurement:
    start = time.perf_counter()
    run = build()
    built = time.perf_counter() - start
    before = _reset_peak_memory()
    start = time.perf_counter()
    results = run()
    first = time.perf_counter() - start
    peak = _memory("VmHWM")
    seconds = _best_time(run, budget)
    grown = None if before is None or peak is None else max(peak - before, 0)
    built += max(first - seconds, 0) * compiles_late  # As `jax.jit` does, on its first call.
    return Measurement(target, seconds, built, grown, results)


def _best_time(run: Run, budget: float) -> float:
    deadline, calls, times = time.perf_counter() + budget, 1, list[float]()
    while len(times) < _FEWEST_BATCHES or time.perf_counter() < deadline:
        start = time.perf_counter()
        for _ in range(calls):
            run()
        elapsed = time.perf_counter() - start
        times.append(elapsed / calls)
        calls *= 2 if elapsed < _SHORTEST_BATCH else 1
    return min(times)


def _reset_peak_memory() -> int | None:
    """The resident size of this process, from which its peak now starts again."""
    # Memory that compiling has freed would otherwise be reused without being counted.
    with contextlib.suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")
        return _memory("VmRSS")
    return None


def _memory(field: str) -> int | None:
    with contextlib.suppress(OSError):
        found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
        return int(found[1]) * 1024 if found else None
    return None


def duration(seconds: float) -> str:
    scale, unit = (
        (1, "s") if seconds >= 0.9995 else (1e3, "ms") if seconds >= 9.995e-4 else (1e6, "us")
    )
    return f"{seconds * scale:.3g} {unit}" if seconds < 999 else f"{seconds:.0f} s"


def amount(nbytes: int | None) -> str:
    return "unknown" if nbytes is None else f"{nbytes / 1e6:,.{int(nbytes < 1e7)}f} MB"
