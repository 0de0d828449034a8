"""Facts through operations in which an element depends on a whole axis, window or matrix."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from unjax.evaluate.interpreter import Array
from unjax.ir import Attrs, Eqn, Shape
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS
from unjax.runtime.numpy.window import windows_of
from unjax.sparse.pattern.facts import (
    NOTHING,
    Facts,
    union_function,
    united,
    united_along,
    with_zeros,
)

Rule = Callable[[Eqn, Sequence[Facts]], Sequence[Facts]]
_FACTORISATIONS = (
    *("cholesky", "cholesky_update", "lu", "qr", "geqrf", "householder_product", "ormqr", "svd"),
    *("eigh", "eig", "schur", "hessenberg", "tridiagonal", "symmetric_product"),
)


def everything(eqn: Eqn, operands: Sequence[Facts], batch_axes: int = 0) -> list[Facts]:
    """Each result depends on all of each operand, but for the leading axes that they all share."""
    given = [x.sources for x in operands if x.sources is not None]
    totals = [united_along(x, range(batch_axes, x.ndim)) for x in given]
    total = Facts(united(totals, totals[0].shape) if totals else None)
    return [_stretched(total, range(batch_axes, x.type.ndim), x.type.shape) for x in eqn.outputs]


def _stretched(x: Facts, new_axes: Sequence[int], shape: Shape) -> Facts:
    return x.map(lambda array: np.broadcast_to(np.expand_dims(array, tuple(new_axes)), shape))


def _along(operands: Sequence[Facts], axes: Sequence[int]) -> Facts:
    """The union of operands of one shape, less these axes. The scalars among them count too."""
    given = [x.sources for x in operands if x.sources is not None]
    totals = [united_along(x, axes) if x.ndim else x for x in given]
    return Facts(united(totals, np.broadcast_shapes(*(x.shape for x in totals))))


def _reduction(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    axes, type = eqn.attrs["dimensions" if eqn.op == "reduce" else "axes"], eqn.outputs[0].type
    sources = united([_along(operands, axes).sources], type.shape)
    if eqn.op == "reduce_sum":
        zeros = operands[0].zeros(eqn.inputs[0].type.shape).all(axes)
        return [with_zeros(sources, np.asarray(zeros), type)]
    return [Facts(sources)] * len(eqn.outputs)


def _mixing(axes_of: Callable[[Eqn], Sequence[int]]) -> Rule:
    def rule(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
        total = _along(operands, axes := axes_of(eqn))
        return [_stretched(total, axes, x.type.shape) for x in eqn.outputs]

    return rule


def _accumulated(sources: Array | None, axis: int, reverse: bool) -> Array | None:
    if sources is None:
        return None
    flipped = (axis,) * reverse
    totals = union_function().accumulate(np.flip(sources, flipped), axis)
    return np.asarray(np.flip(totals, flipped))


def _cumulative(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    return [Facts(_accumulated(operands[0].sources, **eqn.attrs))]


def _windows(shape: Shape, attrs: Attrs) -> Array:
    """The positions in each window. That of padding is one past the end."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    geometry = attrs["window_dimensions"], attrs["window_strides"], attrs["padding"]
    dilations = attrs.get("base_dilation"), attrs.get("window_dilation")
    return np.asarray(windows_of(positions, positions.size, *geometry, *dilations))


def _pooled(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    type = eqn.inputs[0].type
    sources = united((x.sources for x in operands), type.shape)
    if sources is not None:
        padding = united((x.sources for x, y in zip(operands, eqn.inputs) if not y.type.shape), ())
        padded = np.append(sources, np.asarray(NOTHING) if padding is None else padding)
        windows = np.asarray(padded.take(_windows(type.shape, eqn.attrs)), object)
        sources = united_along(windows, range(type.ndim, 2 * type.ndim))
    return [Facts(sources)] * len(eqn.outputs)


def _unpooled(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    """Each element goes to some place in its window."""
    type, sources = eqn.output.type, operands[0].sources
    if sources is None:
        return [Facts()]
    spread = np.full(type.size + 1, NOTHING)
    each = np.expand_dims(sources, tuple(range(type.ndim, 2 * type.ndim)))
    union_function().at(spread, _windows(type.shape, eqn.attrs), each)
    return [Facts(spread[:-1].reshape(type.shape))]


def _triangular_solve(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    """An unknown depends on the right-hand sides that the substitution has passed."""
    attrs, type, (matrix, sides) = eqn.attrs, eqn.output.type, operands
    is_forward = (attrs["lower"] != attrs["transpose_a"]) == attrs["left_side"]
    passed = _accumulated(sides.sources, type.ndim - 1 - attrs["left_side"], not is_forward)
    (whole,) = everything(eqn, [matrix], type.ndim - 2)
    return [Facts(united([passed, whole.sources], type.shape))]


def _tridiagonal_solve(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    type, axes = eqn.output.type, [eqn.output.type.ndim - 2]
    columns = _stretched(_along(operands[3:], axes), axes, type.shape)
    (whole,) = everything(eqn, operands[:3], type.ndim - 2)
    return [Facts(united([columns.sources, whole.sources], type.shape))]


def _factorisation(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    return everything(eqn, operands, eqn.inputs[0].type.ndim - 2)


def _reinterpreted(eqn: Eqn, operands: Sequence[Facts]) -> list[Facts]:
    (x,), shared = operands, min(eqn.inputs[0].type.ndim, eqn.output.type.ndim)
    is_alike = eqn.inputs[0].type.shape == eqn.output.type.shape
    return [Facts(x.sources)] if is_alike else everything(eqn, operands, shared)


def _transformed_axes(eqn: Eqn) -> range:
    return range(eqn.output.type.ndim - len(eqn.attrs["fft_lengths"]), eqn.output.type.ndim)


RULES: dict[str, Rule] = {
    **dict.fromkeys((*REDUCTIONS, "reduce", "argmax", "argmin"), _reduction),
    **dict.fromkeys(CUMULATIVE, _cumulative),
    **dict.fromkeys((f"reduce_window{x}" for x in ("", "_sum", "_max", "_min")), _pooled),
    **dict.fromkeys(_FACTORISATIONS, _factorisation),
    "select_and_gather_add": _pooled,
    "select_and_scatter_add": _unpooled,
    "triangular_solve": _triangular_solve,
    "tridiagonal_solve": _tridiagonal_solve,
    "bitcast_convert_type": _reinterpreted,
    "fft": _mixing(_transformed_axes),
    "sort": _mixing(lambda eqn: [eqn.attrs["dimension"]]),
    "top_k": _mixing(lambda eqn: [eqn.attrs["axis"]]),
}
