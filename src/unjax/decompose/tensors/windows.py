"""Convolutions and pooling as layers, which take channels first and even padding.

conv(x: NHWC, padding=(0, 1))   ->   NHWC(convolution(pad(NCHW(x))))
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.tensors.elementwise import body_of, identity_of
from unjax.decompose.value import Value, emit, emit_all, formulas
from unjax.errors import CannotExpress
from unjax.ir import Block, Shape, Type, dtypes
from unjax.ir.sizes import at_most, is_fixed, maximum, may_be_empty
from unjax.ops.idioms import Span
from unjax.ops.reduce import Padding, windowed_shape

_MOST_SPATIAL_AXES = 3


def _padded(x: Value, fill: Value | int, padding: Padding, dilation: Shape) -> Value:
    """On its last axes."""
    config = [(low, high, step - 1) for (low, high), step in zip(padding, dilation)]
    return xp.pad(x, fill, [(0, 0, 0)] * (x.ndim - len(config)) + config)


def _with_room(
    lengths: Shape, size: Shape, padding: Padding, spacing: Shape, dilation: Shape
) -> Padding:
    """More padding where a window may not fit at all. A library would raise, and XLA gives none."""
    lacking = (
        (n - 1) * step + 1 - maximum((length - 1) * gap + 1, 0) - sum(pair)
        for length, n, pair, gap, step in zip(lengths, size, padding, spacing, dilation)
    )
    return tuple((low, high + maximum(n, 0)) for (low, high), n in zip(padding, lacking))


def _trimmed(x: Value, shape: Shape) -> Value:
    """Without what that padding has added."""
    key, type = [Span(0, size) for size in shape], Type(x.dtype, shape)
    return x if x.shape == shape else emit("index", x, key=key, type=type)


def _is_even(padding: Padding) -> bool:
    return all(low == high and is_fixed(low) and low >= 0 for low, high in padding)


def _slid(op: str, x: Value, *others: Value, channels: int, size: Shape, **attrs: Any) -> Value:
    places = windowed_shape(
        x.shape[2:],
        window_dimensions=size,
        window_strides=attrs["strides"],
        padding=tuple((n, n) for n in attrs["padding"]),
        window_dilation=attrs["dilation"],
    )
    return emit(op, x, *others, **attrs, type=Type(x.dtype, (x.shape[0], channels, *places)))


def _convolution(
    x: Value, weight: Value, strides: Shape, padding: Padding, spacing: Shape, **attrs: Any
) -> Value:
    ones = (1,) * len(strides)
    if not strides:
        return _convolution(
            x[..., None], weight[..., None], (1,), ((0, 0),), (1,), **attrs | {"dilation": (1,)}
        )[..., 0]
    if x.dtype.is_integer:  # Libraries dilate only floats, and sum small integers in no set way.
        dtype, dilation = x.dtype, attrs["dilation"]
        if dilation != ones or dtype is not dtypes.I64:
            wide = _padded(weight.astype(dtypes.I64), 0, ((0, 0),) * len(ones), dilation)
            plain = attrs | {"dilation": ones}
            result = _convolution(x.astype(dtypes.I64), wide, strides, padding, spacing, **plain)
            return result.astype(dtype)
    elif spacing != ones and strides == ones and attrs["groups"] == 1:
        return _transposed(x, weight, padding, spacing, attrs["dilation"])
    if spacing != ones or not _is_even(padding):
        x, padding = _padded(x, 0, padding, spacing), ((0, 0),) * len(ones)
    attrs |= {"strides": strides, "padding": tuple(low for low, _ in padding)}
    return _slid("convolution", x, weight, channels=weight.shape[0], size=weight.shape[2:], **attrs)


def _transposed(
    x: Value, weight: Value, padding: Padding, spacing: Shape, dilation: Shape
) -> Value:
    """Without padding of its own, it gives every position at which the kernel touches the input."""
    reach = [(size - 1) * step for size, step in zip(weight.shape[2:], dilation)]
    places = [(size - 1) * step + 1 + n for size, step, n in zip(x.shape[2:], spacing, reach)]
    full = emit(
        "convolution",
        x,
        xp.flip(weight, *range(2, weight.ndim)).moveaxis(0, 1),
        strides=spacing,
        padding=(0,) * len(reach),
        dilation=dilation,
        groups=1,
        transposed=True,
        type=Type(x.dtype, (x.shape[0], weight.shape[0], *places)),
    )
    rest = tuple((low - n, high - n) for (low, high), n in zip(padding, reach))
    return _padded(full, 0, rest, (1,) * len(reach))


def _conv_general(x: Value, weight: Value, *, out_spec: Shape, **attrs: Any) -> Value:
    if x.ndim - 2 > _MOST_SPATIAL_AXES:
        raise CannotExpress(f"it has over {_MOST_SPATIAL_AXES} spatial axes", "Use NumPy or C.")
    x, sets = x.transpose(attrs["lhs_spec"]), attrs["batch_group_count"]
    if sets > 1:
        batch, channels, *space = x.shape
        grouped = x.reshape((sets, batch // sets, channels, *space)).moveaxis(0, 1)
        x = grouped.reshape((batch // sets, sets * channels, *space))
    weight, strides = weight.transpose(attrs["rhs_spec"]), attrs["window_strides"]
    size, spacing, dilation = weight.shape[2:], attrs["lhs_dilation"], attrs["rhs_dilation"]
    padding = _with_room(x.shape[2:], size, attrs["padding"], spacing, dilation)
    groups = attrs["feature_group_count"] * sets
    result = _convolution(x, weight, strides, padding, spacing, dilation=dilation, groups=groups)
    places = windowed_shape(
        x.shape[2:],
        window_dimensions=size,
        window_strides=strides,
        padding=attrs["padding"],
        base_dilation=spacing,
        window_dilation=dilation,
    )
    result = _trimmed(result, (*result.shape[:2], *places))
    return result.transpose([out_spec.index(axis) for axis in range(result.ndim)])


def _windows(x: Value, fill: Value, **window: Any) -> Value:
    if not x.ndim:
        return x[None]
    size, spacing = window["window_dimensions"], window["base_dilation"]
    padding = _with_room(x.shape, size, window["padding"], spacing, window["window_dilation"])
    roomy: dict[str, Any] = window | {"padding": padding}
    windows = emit(
        "windows",
        _padded(x, fill, padding, spacing),
        window=size,
        strides=window["window_strides"],
        dilation=window["window_dilation"],
        type=Type(x.dtype, (*windowed_shape(x.shape, **roomy), math.prod(size))),
    )
    return _trimmed(windows, (*windowed_shape(x.shape, **window), math.prod(size)))


def _reduce_window(*operands: Value, body: Block, **window: Any) -> list[Value]:
    arrays, initial = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    windows = [_windows(x, fill, **window) for x, fill in zip(arrays, initial)]
    return emit_all("reduce", *windows, *initial, dimensions=(arrays[0].ndim,), body=body)


def _pool_layer(op: str, x: Value, **window: Any) -> Value | None:
    """For images, whose batch and channel axes the window leaves alone."""
    size, dilation = window["window_dimensions"], window["window_dilation"]
    rows = list(zip(size, window["window_strides"], window["padding"]))
    still = [axis for axis, row in enumerate(rows) if row == (1, 1, (0, 0))]
    is_plain = set(window["base_dilation"]) == set(dilation) == {1} and is_fixed(*size)
    if not is_plain or x.dtype.kind != "f" or op == "min" or len(still) < 2 or x.ndim not in (4, 5):
        return None
    if may_be_empty(windowed_shape(x.shape, **window)):
        return None
    order = [still[0], still[-1], *(at for at in range(x.ndim) if at not in (still[0], still[-1]))]
    size, strides, padding = zip(*(rows[axis] for axis in order[2:]))
    x, ones = x.transpose(order), (1,) * len(size)
    fits = all(at_most(n, length) for n, length in zip(size, x.shape[2:]))
    if not (fits and _is_even(padding) and all(2 * a <= n for (a, _), n in zip(padding, size))):
        x, padding = _padded(x, identity_of(op, x.dtype), padding, ones), ((0, 0),) * len(size)
    attrs = {"strides": strides, "padding": tuple(low for low, _ in padding), "dilation": ones}
    kind = "max" if op == "max" else "sum"
    result = _slid("pool", x, channels=x.shape[1], size=size, kind=kind, window=size, **attrs)
    return result.transpose([order.index(axis) for axis in range(x.ndim)])


def _pool(op: str, x: Value, **window: Any) -> Value | Sequence[Value]:
    if (layer := _pool_layer(op, x, **window)) is not None:
        return layer
    identity = identity_of(op, x.dtype)
    if op != "add" and x.dtype.kind == "c":
        return _reduce_window(x, identity, body=body_of(op, x.dtype), **window)
    windows = _windows(x, identity, **window)
    if op == "add":
        return windows.reduce("sum", -1)
    type = Type(x.dtype, windows.shape[:-1])
    return emit("reduction", windows, kind=f"first_{op}", axes=(x.ndim,), type=type)


DECOMPOSITIONS = formulas(
    {
        "conv_general_dilated": _conv_general,
        "reduce_window": _reduce_window,
        "reduce_window_sum": partial(_pool, "add"),
        "reduce_window_max": partial(_pool, "max"),
        "reduce_window_min": partial(_pool, "min"),
    }
)
