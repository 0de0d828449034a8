"""Writes a transposed convolution as plain ones, which skip the zeros between its pixels.

conv(x, w) with x dilated by 2   ->   conv(x, w[0::2]) and conv(x, w[1::2]), interleaved
"""

import itertools
import math
from typing import Any, NamedTuple

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, emit, formula
from unjax.ir import Eqn, Shape
from unjax.ops.reduce import Padding

_FEWEST_PRODUCTS = 1 << 20
_MOST_PHASES = 16


def has_phases(eqn: Eqn) -> bool:
    """Whether it is large, and every phase of its result has some of the kernel."""
    if eqn.op != "conv_general_dilated" or not all(x.type.is_fixed for x in eqn.inputs):
        return False
    attrs, kernel, result = eqn.attrs, eqn.inputs[1].type, eqn.output.type
    window = [kernel.shape[axis] for axis in attrs["rhs_spec"][2:]]
    return (
        1 < math.prod(attrs["lhs_dilation"]) <= _MOST_PHASES
        and set(attrs["window_strides"]) == set(attrs["rhs_dilation"]) == {1}
        and all(n >= step for n, step in zip(window, attrs["lhs_dilation"]))
        and eqn.inputs[0].type.size > 0
        and result.size * kernel.size
        >= _FEWEST_PRODUCTS * max(kernel.shape[attrs["rhs_spec"][0]], 1)
    )


class _Phase(NamedTuple):
    """Every `step`-th result along one axis."""

    taps: slice
    first: int  # The pixels that it reads, counted from the image's first. Others are zeros.
    end: int


def _phases(length: int, window: int, low: int, step: int) -> list[_Phase]:
    """For a result of this length, rounded up to whole steps."""
    found = []
    for phase in range(step):
        tap = (low - phase) % step
        first = (phase + tap - low) // step
        count = -(-length // step) + len(range(tap, window, step)) - 1
        found.append(_Phase(slice(tap, None, step), first, first + count))
    return found


@formula
def by_phases(
    image: Value, kernel: Value, *, padding: Padding, lhs_dilation: Shape, **attrs: Any
) -> Value:
    image_axes, kernel_axes, out_axes = (attrs[f"{x}_spec"][2:] for x in ("lhs", "rhs", "out"))
    lengths, phases, edges = [], [], [(0, 0, 0)] * image.ndim
    for axis, side, (low, high), step in zip(image_axes, kernel_axes, padding, lhs_dilation):
        lengths.append(low + (image.shape[axis] - 1) * step + high + 2 - kernel.shape[side])
        phases.append(_phases(lengths[-1], kernel.shape[side], low, step))
        first, end = min(x.first for x in phases[-1]), max(x.end for x in phases[-1])
        edges[axis] = (-first, end - image.shape[axis], 0)
    padded = xp.pad(image, 0, edges)
    plain = {"padding": ((0, 0),) * len(phases), "lhs_dilation": (1,) * len(phases)}
    parts = []
    for choice in itertools.product(*phases):
        x, w = padded, kernel
        for axis, side, phase in zip(image_axes, kernel_axes, choice):
            x = x.along(axis, slice(phase.first + edges[axis][0], phase.end + edges[axis][0]))
            w = w.along(side, phase.taps)
        parts.append(emit("conv_general_dilated", x, w, **plain, **attrs))
    for axis, length, step in reversed(list(zip(out_axes, lengths, lhs_dilation))):
        groups = (parts[at : at + step] for at in range(0, len(parts), step))
        parts = [_interleaved(group, axis).along(axis, slice(length)) for group in groups]
    return parts[0]


def _interleaved(parts: list[Value], axis: int) -> Value:
    shape = parts[0].shape
    return xp.stack(parts, axis + 1).reshape(
        (*shape[:axis], shape[axis] * len(parts), *shape[axis + 1 :])
    )
