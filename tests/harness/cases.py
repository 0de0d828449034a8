"""JAX's own primitive test harnesses, as plain ``(name, group, fn, args)`` cases.

The harnesses ship in the jax wheel under a private module, and importing them
needs ``absl-py``. Which harnesses exist depends on the JAX version and on
whether 64-bit mode is on, so set ``jax_enable_x64`` before the first call.
"""

from __future__ import annotations

import collections
import itertools
import sys
import warnings
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np


class Case(NamedTuple):
    name: str
    group: str
    fn: Callable[..., Any]
    args: tuple[Any, ...]


def cases(sample: int | None = None, seed: int = 0) -> Iterator[Case]:
    """Yields the harnesses that ``jax.jit`` runs on CPU.

    Groups take turns, so a sample holds about as many cases of a small group as
    of a large one, and a smaller sample is a prefix of a larger one. ``seed``
    picks the order within each group; a case's arguments depend only on its name.
    """
    built = (build(name, harness) for name, harness in interleaved(seed))
    return itertools.islice((case for case in built if case is not None), sample)


def _harnesses() -> dict[str, Any]:
    """The harnesses not marked as unimplemented on CPU, by unique name."""
    # The module parses sys.argv with absl when it is imported.
    with mock.patch.object(sys, "argv", sys.argv[:1]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from jax._src.internal_test_util import test_harnesses

    seen: collections.Counter[str] = collections.Counter()
    by_name = {}
    for harness in test_harnesses.all_harnesses:
        repeat = seen[harness.fullname]
        seen[harness.fullname] += 1
        if harness.filter("cpu"):
            by_name[harness.fullname + (f"#{repeat}" if repeat else "")] = harness
    return by_name


def interleaved(seed: int) -> Iterator[tuple[str, Any]]:
    harnesses = _harnesses()
    groups = collections.defaultdict(list)
    for name in sorted(harnesses, key=lambda name: (_hash(f"{seed}:{name}"), name)):
        groups[harnesses[name].group_name].append(name)
    for turn in itertools.zip_longest(*groups.values()):
        yield from ((name, harnesses[name]) for name in turn if name is not None)


def build(name: str, harness: Any) -> Case | None:
    """The case for a harness, or None when JAX itself cannot run it."""

    def fn(*args: Any) -> Any:
        return harness.dyn_fun(*args)

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            args = tuple(harness.dyn_args_maker(np.random.RandomState(_hash(name))))
            jax.block_until_ready(jax.jit(fn)(*args))
    except Exception:
        return None
    return Case(name, harness.group_name, fn, args)


def batch_of(case: Case, harness: Any, count: int) -> list[tuple[Any, ...]]:
    """The case's arguments, and others from the same harness."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        states = (np.random.RandomState(_hash(f"{n}:{case.name}")) for n in range(1, count))
        return [case.args, *(tuple(harness.dyn_args_maker(state)) for state in states)]


def _hash(text: str) -> int:
    """A hash that is the same in every process, unlike ``hash``."""
    return zlib.crc32(text.encode())
