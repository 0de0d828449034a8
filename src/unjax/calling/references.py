"""Gives a call the references that the original closes over, which are its last parameters."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.decompose.state import Replay
from unjax.ir import Function
from unjax.read.loaded import Loaded
from unjax.targets.arguments import for_jax, for_numpy
from unjax.targets.record import Flat, Target


def contents_now(loaded: Loaded, function: Function) -> list[NDArray[Any]]:
    """Copies of what the references hold. A program that was pickled has what was traced."""
    if loaded.live is None:
        return [np.array(x.value) for x in function.references]
    with loaded.live.as_traced():
        return [np.array(for_numpy(x.ref[...])) for x in loaded.live.references]


def with_references(loaded: Loaded, function: Function, target: Target, flat: Flat) -> Flat:
    """`flat` without those parameters. It reads and writes the user's own, as the original does."""
    live, count = loaded.live, len(function.references)
    if not count:
        return flat
    if live is None or target.uses_jax:
        held = [x.ref for x in live.references] if live else contents_now(loaded, function)
        return lambda *leaves: flat(*leaves, *held)
    writes = Replay().writes(function.body)[-count:]

    def call(*leaves: Any) -> Sequence[Any]:
        arrays = contents_now(loaded, function)
        try:
            return flat(*leaves, *arrays)
        finally:  # An error that was set comes after the writes.
            with sys.modules["jax"].enable_x64(live.x64):
                for x, array, const, is_written in zip(
                    live.references, arrays, function.references, writes
                ):
                    if is_written:
                        x.ref[...] = for_jax(array, const.type)

    return call
