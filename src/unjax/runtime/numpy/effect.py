"""Takes in the results of callbacks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.runtime.effect import promised_leaves
from unjax.runtime.numpy.aliases import Array


def callback_results(results: Any, types: Sequence[tuple[tuple[int, ...], Any]]) -> list[Array]:
    leaves = promised_leaves(results, [shape for shape, _ in types])
    return [np.array(leaf, dtype) for leaf, (_, dtype) in zip(leaves, types)]
