"""Finds arguments on which a program means something, and the reference's results for them.

Zeros test no weight, and random numbers are no covariance matrix. So it tries several kinds of
arguments, and takes the first on which the results are finite and hardly moved by rounding.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from unjax.calling.samples import sample_leaves, sample_sizes
from unjax.check.closeness import Array, allowance, nudged, tolerance_of, widened
from unjax.check.report import subject_of
from unjax.check.subjects import Subject
from unjax.errors import UnjaxError, UnjaxWarning
from unjax.ir import Type, dtypes
from unjax.read.loaded import Loaded
from unjax.targets.c.library.self_test import LONGEST_PATTERN, Reference, Sample
from unjax.targets.record import TARGETS

_NEIGHBOURS = 6
_SAMPLES = 3
_MOST_ELEMENTS = 1024  # Of a sample that is joined by others. They all take flash memory.
_LOOSEST = 0.05  # An element that may be off by this share of the largest tests little.
_LOOSE_QUALITY = 0.5  # That of such a result.
_GOOD_ENOUGH = 0.99

# From what was traced, if that is known, and normal noise of its shape, to an array of floats.
Recipe = Callable[[Array | None, Array], Array]


class NoReferenceError(UnjaxError):
    pass


def _around(traced: Array | None, noise: Array) -> Array:
    if traced is None or not traced.any():
        return noise / 2
    usual = np.median(np.abs(traced[traced != 0]))
    return np.asarray(traced + noise * np.where(traced == 0, 0.02 * usual, 0.1 * traced))


def _scaled(traced: Array | None, noise: Array) -> Array:
    """It keeps zeros and signs."""
    if traced is None or not traced.any():
        return _tame(None, noise)
    return np.asarray(traced * (1 + 0.01 * noise))


def _tame(_: Array | None, noise: Array) -> Array:
    """Between 0 and 1, as most functions take them. A square matrix is positive definite."""
    values = 0.5 + 0.25 * np.tanh(noise.real)
    if values.ndim < 2 or values.shape[-1] != values.shape[-2]:
        return np.asarray(values)
    size = values.shape[-1]
    return np.asarray((values + values.swapaxes(-1, -2)) / (4 * size) + np.eye(size) / 2)


def _unchanged(traced: Array | None, noise: Array) -> Array:
    return np.zeros_like(noise) if traced is None else traced


_RECIPES: Sequence[Recipe] = (_around, _scaled, _tame, _unchanged)


class _Tried(NamedTuple):
    quality: float  # The share of the results that a comparison really tests.
    sample: Sample
    recipe: Recipe


def reference_of(loaded: Loaded) -> tuple[Reference, bool]:
    """Also whether its results are too uncertain to test much."""
    function = loaded.function()
    if any(eqn.op == "io_callback" for eqn in function.body.walk()):
        raise NoReferenceError("running it would run its io_callback")
    traced = loaded.live.example_values() if loaded.live else []
    failure: Exception | None = None
    for sizes in sample_sizes(function.named_sizes()):
        try:
            with warnings.catch_warnings(action="ignore", category=UnjaxWarning):
                subject = subject_of(loaded.at_sizes(sizes), TARGETS["c"])
        except UnjaxError as error:  # The function is not defined for these sizes.
            failure = error
            continue
        tolerance = tolerance_of(subject.function.body)
        repeated = [at for _, at in loaded.containers.returned_state] if loaded.containers else []
        samples, quality = _Search(subject, traced, tolerance, repeated).samples()
        return Reference(sizes, tolerance, samples), quality <= _LOOSE_QUALITY
    raise NoReferenceError(str(failure))


class _Search:
    def __init__(
        self,
        subject: Subject,
        traced: Sequence[Array | None],
        tolerance: float,
        repeated: Sequence[int],
    ) -> None:
        """The results at the positions `repeated` come once more, as state."""
        self._subject, self._tolerance, self._repeated = subject, tolerance, repeated
        self._types = subject.function.body.param_types
        self._traced = traced or [None] * len(self._types)
        self._failure = "its integer results depend on rounding"

    def samples(self) -> tuple[list[Sample], float]:
        """And the quality of the first."""
        tried: list[_Tried] = []
        for recipe in _RECIPES:
            if not any(x.quality >= _GOOD_ENOUGH for x in tried):
                tried += self._try(recipe, 0)
        if not tried:
            raise NoReferenceError(self._failure)
        quality, first, recipe = max(tried, key=lambda x: x.quality)
        size = sum(x.size for x in (*first.arguments, *first.results))
        count = _SAMPLES if size <= _MOST_ELEMENTS and first.arguments else 1
        others = (x for seed in range(1, count) for x in self._try(recipe, seed))
        return [first, *(x.sample for x in others if x.quality >= _GOOD_ENOUGH * quality)], quality

    def _try(self, recipe: Recipe, seed: int) -> list[_Tried]:
        """Nothing if the program fails on these arguments."""
        random = sample_leaves([_as_stored(x) for x in self._types], seed)
        leaves = [_argument(recipe, *pair) for pair in zip(self._traced, random)]
        try:
            with np.errstate(all="ignore"):
                results = self._results(leaves)
                others = [self._results(nudged(leaves, n)) for n in range(_NEIGHBOURS)]
        except Exception as error:  # Such as a run-time check.
            reason = next(iter(str(error).strip().splitlines()), "")
            self._failure = (
                f"it failed on each argument that was tried ({type(error).__name__}: {reason}). "
                "Those start from the traced ones, so trace it with arguments that it accepts"
            )
            return []
        margins, shares = [], []
        for result, *neighbours in zip(results, *others):
            if not dtypes.from_numpy(result.dtype).is_inexact:
                if any((x != result).any() for x in neighbours):
                    return []
                margins.append(0.0)
                continue
            margin, share = self._margin(widened(result), list(map(widened, neighbours)))
            margins.append(margin)
            shares += [share] * bool(result.size)
        return [_Tried(float(np.mean(shares or 1)), Sample(leaves, results, margins), recipe)]

    def _results(self, leaves: Sequence[Array]) -> list[Array]:
        if (message := self._subject.expected_error(leaves)) is not None:
            raise ValueError(message)
        results, count = self._subject.expected(leaves), len(self._subject.function.body.results)
        return [*results[:count], *(results[at] for at in self._repeated), *results[count:]]

    def _margin(self, result: Array, neighbours: Sequence[Array]) -> tuple[float, float]:
        """What any element may be off by beyond the relative tolerance, and the share tested."""
        is_finite = np.isfinite(result)
        size = np.abs(np.where(is_finite, result, 0))
        # The parts of a complex number are compared one by one, and either may be tiny.
        relative = self._tolerance * size * (result.dtype.kind != "c")
        allowed = allowance(result, self._tolerance, neighbours) - relative
        margin = float(np.max(allowed, initial=0))
        is_tight = margin <= max(_LOOSEST, 2 * self._tolerance) * size.max(initial=0)
        return margin, float(is_finite.sum() / max(result.size, 1)) * (
            1 if is_tight else _LOOSE_QUALITY
        )


def _as_stored(type: Type) -> Type:
    return Type(dtypes.from_numpy(type.dtype.numpy), type.storage_shape)


def _argument(recipe: Recipe, traced: Array | None, random: Array) -> Array:
    """A large one repeats, so that the test need not hold all of it."""
    traced = traced if traced is not None and traced.shape == random.shape else None
    if dtypes.from_numpy(random.dtype).is_inexact:
        with np.errstate(all="ignore"):
            known = None if traced is None else widened(traced)
            values = np.asarray(recipe(known, widened(random))).astype(random.dtype)
    elif traced is None:
        values = np.zeros_like(random) if recipe is _unchanged else random
    else:
        values = random if recipe is _around and traced.ndim and not traced.any() else traced
    return np.resize(values.reshape(-1)[:LONGEST_PATTERN], values.shape)
