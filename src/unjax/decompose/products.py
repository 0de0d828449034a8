"""Writes ragged products as dense ones, and Fourier transforms as those along the last axis.

fft over both axes of x   ->   fft(fft(x).T).T
"""

from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, emit, formulas
from unjax.errors import CannotExpress
from unjax.ir import Shape, dtypes


def matmul(a: Value, b: Value) -> Value:
    """The product of matrices with the same batch axes."""
    batch = tuple(range(a.ndim - 2))
    axes = {"lhs_contracting": (a.ndim - 1,), "rhs_contracting": (b.ndim - 2,)}
    return emit("dot_general", a, b, lhs_batch=batch, rhs_batch=batch, **axes)


def _ragged_dot(
    lhs: Value, rhs: Value, sizes: Value, *, lhs_ragged: int, rhs_group: Shape, **attrs: Any
) -> Value:
    """One dense product for each group, on operands that are zero outside it."""
    contracting, batch = attrs["lhs_contracting"], attrs["lhs_batch"]
    if lhs_ragged in batch:
        return emit("dot_general", lhs, rhs, **attrs)
    ends = emit("cumsum", sizes, axis=sizes.ndim - 1)
    groups = range(sizes.shape[-1])
    free = [axis for axis in range(lhs.ndim) if axis not in batch + contracting]
    lhs_order = [*batch, *(contracting if lhs_ragged in contracting else free)]

    def masked(x: Value, order: list[int], group: int) -> Value:
        """The axes of `order` up to the ragged one are those of the sizes."""
        *leading, ragged = order[: lhs_order.index(lhs_ragged) + 1]
        if sizes.ndim - 1 not in (0, len(leading)):
            raise CannotExpress("the group sizes have unexpected axes", "Give them one axis.")
        end, size = (
            y[..., group].broadcast_to(x.shape, leading[: sizes.ndim - 1]) for y in (ends, sizes)
        )
        position = xp.iota(x.shape, ragged, sizes.dtype)
        return xp.where((end - size <= position) & (position < end), x, 0)

    if lhs_ragged in contracting:
        rhs_order = [*attrs["rhs_batch"], *attrs["rhs_contracting"]]
        pairs = [(masked(lhs, lhs_order, g), masked(rhs, rhs_order, g)) for g in groups]
        return xp.stack([emit("dot_general", *pair, **attrs) for pair in pairs])
    (group_axis,) = rhs_group
    for key in ("rhs_contracting", "rhs_batch"):
        attrs[key] = tuple(axis - (axis > group_axis) for axis in attrs[key])
    first, *others = (
        emit("dot_general", masked(lhs, lhs_order, g), rhs.along(group_axis, g), **attrs)
        for g in groups
    )
    return sum(others, start=first)


def _transform(x: Value, axis: int, fft_type: str) -> Value:
    moved = x.moveaxis(axis, -1)
    return emit("fft", moved, fft_type=fft_type, fft_lengths=moved.shape[-1:]).moveaxis(-1, axis)


def is_plain_fft(fft_type: str, lengths: Shape) -> bool:
    """Whether it is along one axis, whose length must be even for a real transform."""
    return len(lengths) == 1 and ("r" not in fft_type or (lengths[0] != 0 and lengths[0] % 2 == 0))


def _last_transform(x: Value, fft_type: str, length: int) -> Value:
    if is_plain_fft(fft_type, (length,)):
        return emit("fft", x, fft_type=fft_type, fft_lengths=(length,))
    if fft_type == "rfft":
        return _transform(x.astype(dtypes.complex_of(x.dtype)), -1, "fft")[..., : length // 2 + 1]
    mirrored = xp.conj(xp.flip(x[..., 1 : (length + 1) // 2], -1))
    return xp.real(_transform(xp.concatenate([x, mirrored], -1), -1, "ifft"))


def _fft(x: Value, *, fft_type: str, fft_lengths: Shape) -> Value | None:
    if is_plain_fft(fft_type, fft_lengths):
        return None
    if fft_type != "irfft":
        x = _last_transform(x, fft_type, fft_lengths[-1])
    for axis in range(-len(fft_lengths), -1):
        x = _transform(x, axis, fft_type.replace("r", ""))
    return _last_transform(x, fft_type, fft_lengths[-1]) if fft_type == "irfft" else x


DECOMPOSITIONS = formulas({"ragged_dot_general": _ragged_dot, "fft": _fft})
