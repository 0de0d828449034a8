"""Sliding windows: pooling, its derivatives, and convolution."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unjax.runtime.numpy.aliases import Array, ArrayFunction, Ints, Pairs
from unjax.runtime.numpy.reduce import tree_reduce
from unjax.runtime.numpy.shape import pad


def windows_of(
    x: Array,
    fill: Any,
    size: Ints,
    strides: Ints,
    padding: Pairs | None = None,
    base_dilation: Ints | None = None,
    dilation: Ints | None = None,
) -> Array:
    """A view of the padded array, with axes for the windows and then for their elements."""
    ones = (1,) * x.ndim
    padding, dilation = padding or ((0, 0),) * x.ndim, dilation or ones
    config = [(low, high, step - 1) for (low, high), step in zip(padding, base_dilation or ones)]
    if any(map(any, config)):
        x = pad(x, fill, config)
    spans = [max((count - 1) * step + 1, 0) for count, step in zip(size, dilation)]
    if any(span > length for span, length in zip(spans, x.shape)):
        counts = [max((n - span) // step + 1, 0) for n, span, step in zip(x.shape, spans, strides)]
        return np.empty((*counts, *size), x.dtype)
    steps = tuple(slice(None, None, step) for step in (*strides, *dilation))
    return sliding_window_view(x, spans)[steps]


def pool(combine: np.ufunc, x: Array, identity: Any, size: Ints, **geometry: Any) -> Array:
    """Reduces each window."""
    windows = windows_of(x, identity, size, **geometry)
    if not 1 < math.prod(size) <= math.prod(windows.shape[: x.ndim]):
        axes = tuple(range(x.ndim, windows.ndim))
        return combine.reduce(windows, axes, x.dtype, initial=identity)
    # Many small windows go faster a whole array at a time.
    return functools.reduce(combine, (windows[(..., *at)] for at in np.ndindex(*size)))


def reduce_window(
    combine: ArrayFunction, operands: Sequence[Array], initial: Sequence[Array], **geometry: Any
) -> list[Array]:
    windows = [windows_of(x, fill, **geometry) for x, fill in zip(operands, initial)]
    return tree_reduce(combine, windows, initial, range(operands[0].ndim, windows[0].ndim))


def select_in_windows(keep: np.ufunc, x: Array, fill: Any, size: Ints, **geometry: Any) -> Array:
    """The flat position in x of the element that each window selects; x.size for its padding.

    The choice so far stays as long as keep(choice, next) holds.
    """
    values = windows_of(x, fill, size, **geometry)
    places = windows_of(np.arange(x.size).reshape(x.shape), x.size, size, **geometry)
    first, *others = ((..., *at) for at in np.ndindex(*size))
    best, chosen = values[first], places[first]
    for at in others:
        stays = keep(best, values[at])
        best, chosen = np.where(stays, best, values[at]), np.where(stays, chosen, places[at])
    return chosen


def scatter_selected(source: Array, chosen: Array, shape: Ints) -> Array:
    """Adds each element of `source` at the position that its window selected."""
    flat = np.zeros(math.prod(shape) + 1, source.dtype)
    np.add.at(flat, chosen.reshape(-1), source.reshape(-1))
    return flat[:-1].reshape(shape)


def gather_selected(x: Array, chosen: Array) -> Array:
    return np.append(x, np.zeros(1, x.dtype))[chosen]


def conv(
    x: Array,
    kernel: Array,
    strides: Ints,
    padding: Pairs,
    input_dilation: Ints | None = None,
    kernel_dilation: Ints | None = None,
    feature_groups: int = 1,
    batch_groups: int = 1,
) -> Array:
    """Correlates x[batch, *space, in] with kernel[*space, in, out], by matrix products."""
    *size, inputs, outputs = kernel.shape
    rank, groups = len(size), feature_groups * batch_groups
    windows = windows_of(
        x,
        0,
        (1, *size, x.shape[-1]),
        (1, *strides, 1),
        ((0, 0), *padding, (0, 0)),
        input_dilation and (1, *input_dilation, 1),
        kernel_dilation and (1, *kernel_dilation, 1),
    )
    batch, places = x.shape[0] // batch_groups, windows.shape[1 : rank + 1]
    windows = windows.reshape(batch_groups, batch, *windows.shape[1:])
    taps, width = math.prod(size), outputs // groups
    weights = kernel.reshape(taps * inputs, groups, width).transpose(1, 0, 2)
    result = np.empty((batch, *places, outputs), x.dtype)
    # Copied out, the windows take many times the memory of x, so a few images go at a time.
    count = max(2**22 * batch // max(windows.nbytes, 1), 1)
    for start in range(0, batch, count):
        part = result[start : start + count]
        rows = math.prod(part.shape[:-1])
        patches = windows[:, start : start + count]
        patches = patches.reshape(batch_groups, rows, taps, feature_groups, inputs)
        patches = patches.transpose(0, 3, 1, 2, 4).reshape(groups, rows, taps * inputs)
        np.matmul(patches, weights, out=part.reshape(rows, groups, width).transpose(1, 0, 2))
    return result
