"""Small programs that run on every target. Each family lists `CASES`, by name."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tests.support import TARGETS


class Case(NamedTuple):
    fn: Callable
    args: tuple
    targets: tuple[str, ...] = TARGETS
    x64: bool = False


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(dtype)


def ints(*values, dtype=np.int32):
    return np.array(values, dtype)


EDGES = np.array([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -7.0, 3e9, np.inf, -np.inf, np.nan], np.float32)
