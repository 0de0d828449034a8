"""When two results count as the same. Every tolerance of unjax and its benchmarks is here."""

from collections.abc import Iterable, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from unjax.ir import Block, DType, dtypes

Array = NDArray[Any]

# Another order of summation and another library's `exp` move a result by some rounding errors.
_ROUNDINGS = 500
_MOST_RELATIVE = 0.04
_SHARE_OF_LARGEST = 0.05  # Small elements beside large ones have often been through cancellation.
_NOISE_MARGIN = 10


def tolerance_of(block: Block) -> float:
    """The relative tolerance for the narrowest float that a program computes in."""
    used = {x.type.dtype for eqn in block.walk() for x in eqn.outputs}
    return min(_ROUNDINGS * _coarsest_epsilon(used), _MOST_RELATIVE)


def coarse_tolerance(used: Iterable[DType]) -> float:
    """Half of the narrowest float's digits, for a comparison that cannot measure its own noise."""
    return float(f"{_coarsest_epsilon(used) ** 0.5:.0e}")


def _coarsest_epsilon(used: Iterable[DType]) -> float:
    return max((_epsilon(dtype) for dtype in used if dtype.is_inexact), default=0.0)


def _epsilon(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).eps)


def widened(x: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)


def nudged(leaves: Sequence[Array], seed: int) -> list[Array]:
    """The arguments, each float moved by about a rounding error."""
    rng = np.random.default_rng(seed)

    def nudge(x: Array) -> Array:
        dtype = dtypes.from_numpy(x.dtype)
        if not dtype.is_inexact:
            return x
        factor = 1 + _epsilon(dtype) * rng.integers(-1, 2, x.shape)
        with np.errstate(all="ignore"):
            return np.asarray(widened(x) * factor).astype(x.dtype)

    return [nudge(leaf) for leaf in leaves]


def difference(
    got: Array, expected: Array, tolerance: float, neighbours: Iterable[Array] = ()
) -> str | None:
    """Describes how the arrays differ, if they do.

    `neighbours` are the reference's own results for nudged arguments: a result cannot be asked to
    agree more closely than they do.
    """
    if (got.dtype, got.shape) != (expected.dtype, expected.shape):
        return f"it is {got.dtype}{list(got.shape)}, not {expected.dtype}{list(expected.shape)}"
    if dtypes.from_numpy(expected.dtype).is_inexact:
        wrong = _beyond(widened(got), widened(expected), tolerance, map(widened, neighbours))
    else:
        wrong = got != expected
    if not wrong.any():
        return None
    index = tuple(map(int, np.argwhere(wrong)[0]))
    where = f"element {list(index)}" if index else "it"
    count = f" ({int(wrong.sum())} of {wrong.size} elements differ)" if index else ""
    return f"{where} is {got[index]}, not {expected[index]}{count}"


def _beyond(got: Array, expected: Array, tolerance: float, neighbours: Iterable[Array]) -> Array:
    with np.errstate(all="ignore"):
        same = (got == expected) | (np.isnan(got) & np.isnan(expected))
        is_close = np.abs(got - expected) <= allowance(expected, tolerance, neighbours)
        return np.asarray(~(same | is_close))


def allowance(expected: Array, tolerance: float, neighbours: Iterable[Array]) -> Array:
    """How far each element may be from the reference's. The arrays are `widened`."""
    with np.errstate(all="ignore"):
        size = np.abs(np.where(np.isfinite(expected), expected, 0))
        allowed = tolerance * (size + _SHARE_OF_LARGEST * size.max(initial=0))
        for neighbour in neighbours if size.size else ():
            noise = np.nan_to_num(np.abs(neighbour - expected), nan=0, posinf=0)
            # An array that is all rounding, as is the gradient of a bias before a normalisation,
            # has no element that is known better than another.
            typical = np.median(noise)
            typical = noise.max() if typical * _NOISE_MARGIN > np.median(size) else typical
            allowed = np.maximum(allowed, _NOISE_MARGIN * np.maximum(noise, typical))
        return np.asarray(allowed)
