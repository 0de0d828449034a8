"""Products, convolutions, Fourier transforms and factorisations in NumPy."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from unjax.decompose.precision import accumulator_type, product_types
from unjax.evaluate.rules.elementwise import convert
from unjax.evaluate.rules.shape import transposed
from unjax.evaluate.terms import (
    Rule,
    Term,
    attribute,
    call,
    cast,
    dtype_of,
    only_result,
    promoted,
    unless,
    wide,
)
from unjax.ir import DType, Eqn, Shape, dtypes
from unjax.ir.sizes import likely, minimum
from unjax.ops.subscripts import product_labels
from unjax.runtime.numpy import lapack, window
from unjax.runtime.numpy import linalg as helpers

_TALL = 32


def product(eqn: Eqn, multiply: Callable[[Term, Term], Term], in_order: int = 0) -> Term:
    """Brings the two operands to the type in which XLA accumulates, and rounds the result.

    `in_order` is the number of terms that `multiply` may add one after another.
    """
    types = product_types(eqn)
    inner = accumulator_type("add", _accumulator(types.sums, types.lhs, types.rhs), in_order)
    lhs, rhs = (
        convert(convert(x, dtype_of(x), rounded), rounded, inner)
        for x, rounded in zip(eqn.inputs, types)
    )
    return convert(convert(multiply(lhs, rhs), inner, types.sums), types.sums, dtype_of(eqn.output))


def _accumulator(result: DType, *operands: DType) -> DType:
    inexact = [wide(dtype) for dtype in (result, *operands) if dtype.is_inexact]
    if not inexact:
        return wide(result)
    return dtypes.from_numpy(np.result_type(*(dtype.numpy for dtype in inexact)))


def _matrix_axis(x: Term, batch: Shape, summed: Shape) -> int | None:
    """Which of its last axes, -1 or -2, an operand sums over, if it is a stack of matrices."""
    rank = x.type.ndim
    in_order = batch == tuple(range(len(batch))) and len(summed) == 1
    fits = rank == len(batch) + 2 or (rank == 1 and not batch)
    return summed[0] - rank if in_order and fits else None


def _dot_general(eqn: Eqn, lhs: Term, rhs: Term) -> Term:
    attrs = eqn.attrs
    axes = attrs["lhs_contracting"], attrs["rhs_contracting"]
    batch = attrs["lhs_batch"], attrs["rhs_batch"]
    left, right = map(_matrix_axis, (lhs, rhs), batch, axes)
    stack, rows = lhs.type.shape[:-2], math.prod(lhs.type.shape[-2:-1])
    # `@` takes a stack of matrices one at a time, which is slow if they are many and short.
    is_tall = likely(rows) >= min(likely(math.prod(stack)), _TALL)
    if not batch[0] and axes[0] == (lhs.type.ndim - 1,) and is_tall:
        left = -1

    def multiply(x: Term, y: Term) -> Term:
        if _is_long_and_thin(eqn):
            return call(
                helpers.dot_general, x, y, axes=axes, batch=batch, matmul=helpers.long_matmul
            )
        if left is not None and right is not None:
            x = _swapped(x, lhs.type.ndim) if left == -2 else x
            y = _swapped(y, rhs.type.ndim) if right == -1 and rhs.type.ndim > 1 else y
            return call(operator.matmul, x, y)
        if batch[0]:
            labels = (
                product_labels(eqn) if dtype_of(lhs).is_inexact and lhs.type.size != 0 else None
            )
            if labels is None:
                return call(helpers.dot_general, x, y, axes=axes, batch=batch)
            return call(np.einsum, str(labels), x, y, optimize=True)
        if not lhs.type.ndim or not rhs.type.ndim:
            return call(operator.mul, *promoted(x, y))
        if not axes[0] and lhs.type.ndim == rhs.type.ndim == 1:
            return call(np.outer, x, y)
        count, rank = len(axes[0]), lhs.type.ndim
        is_usual = axes == (tuple(range(rank - count, rank)), tuple(range(count)))
        return call(np.tensordot, x, y, axes=count if is_usual else axes)

    return product(eqn, multiply)


def _is_long_and_thin(eqn: Eqn) -> bool:
    """BLAS adds up a product of matrices in blocks, but one with a vector term by term."""
    (lhs, rhs), attrs = (x.type for x in eqn.inputs), eqn.attrs
    depth = math.prod(lhs.shape[axis] for axis in attrs["lhs_contracting"])
    sets = math.prod(lhs.shape[axis] for axis in attrs["lhs_batch"])
    dtype = _accumulator(*product_types(eqn))
    has_vector = sets * depth in (lhs.size, rhs.size)
    return has_vector and accumulator_type("add", dtype, depth) is not dtype


def _swapped(x: Term, rank: int) -> Term:
    return attribute(x, "T" if rank == 2 else "mT")


def _conv(eqn: Eqn, *_: Term) -> Term:
    attrs = eqn.attrs
    batch, feature, *space = attrs["lhs_spec"]
    outputs, inputs, *taps = attrs["rhs_spec"]
    out_batch, out_feature, *out_space = attrs["out_spec"]
    placed, ones = [out_batch, *out_space, out_feature], (1,) * len(space)

    def multiply(x: Term, kernel: Term) -> Term:
        result = call(
            window.conv,
            transposed(x, [batch, *space, feature]),
            transposed(kernel, [*taps, inputs, outputs]),
            strides=attrs["window_strides"],
            padding=attrs["padding"],
            input_dilation=unless(attrs["lhs_dilation"], ones),
            kernel_dilation=unless(attrs["rhs_dilation"], ones),
            feature_groups=unless(attrs["feature_group_count"], 1),
            batch_groups=unless(attrs["batch_group_count"], 1),
        )
        return transposed(result, [placed.index(axis) for axis in range(len(placed))])

    weights, result = eqn.inputs[1].type, eqn.output.type
    features = weights.shape[outputs]
    groups = attrs["feature_group_count"] * attrs["batch_group_count"]
    # With one feature in a group or one place in an image, the products are with a vector.
    is_thin = features == groups or all(result.shape[axis] == 1 for axis in out_space)
    depth = math.prod(weights.shape[axis] for axis in (inputs, *taps)) * (features != 0)
    return product(eqn, multiply, depth if is_thin else 0)


def _fft(eqn: Eqn, x: Term) -> Term:
    kind, lengths = eqn.attrs["fft_type"], eqn.attrs["fft_lengths"]
    if 0 in lengths:
        return call(np.zeros, eqn.output.type.shape, dtype_of(eqn.output))
    if len(lengths) == 1:
        return call(getattr(np.fft, kind), x, n=lengths[0] if kind == "irfft" else None)
    axes = tuple(range(-len(lengths), 0))
    return call(getattr(np.fft, f"{kind}n"), x, s=lengths if kind == "irfft" else None, axes=axes)


def _factorisation(rule: Rule, eqn: Eqn, *operands: Term) -> Term:
    """Settles what no factorisation does: empty results, half precision and subsets."""
    types = [output.type for output in eqn.outputs]
    if all(type.size == 0 for type in types):
        empty = [call(np.zeros, type.shape, type.dtype) for type in types]
        return empty[0] if len(empty) == 1 else tuple(empty)
    dtype, subset = dtype_of(operands[0]), eqn.attrs.get("subset_by_index")
    if dtype is not wide(dtype) or subset not in (None, (0, minimum(*operands[0].type.shape[-2:]))):
        return None
    return rule(eqn, *operands)


def _each(function: Callable[..., Any], eqn: Eqn, *operands: Term, **options: Any) -> Term:
    batched = operands[0].type.ndim > 2
    arguments = (function, *operands) if batched else operands
    return only_result(
        eqn, call(lapack.each_matrix if batched else function, *arguments, **options)
    )


def _qr(eqn: Eqn, a: Term) -> Term:
    full = eqn.attrs["full_matrices"]
    if eqn.attrs["pivoting"]:
        return _each(lapack.pivoted_qr, eqn, a, full_matrices=full)
    return call(np.linalg.qr, a, mode="complete" if full else None)


def _svd(eqn: Eqn, a: Term) -> Term:
    options = {key: unless(eqn.attrs[key], True) for key in ("full_matrices", "compute_uv")}
    return only_result(eqn, call(helpers.svd, a, **options))


def _eig(eqn: Eqn, a: Term) -> Term:
    right = eqn.attrs["compute_right_eigenvectors"]
    if eqn.attrs["compute_left_eigenvectors"]:
        return _each(lapack.eig_both_sides, eqn, a, right=right)
    return only_result(eqn, call(helpers.eig, a))


def _triangular_solve(eqn: Eqn, a: Term, b: Term) -> Term:
    attrs, dtype = eqn.attrs, dtype_of(a)
    a, b = cast(a, dtype, wide(dtype)), cast(b, dtype, wide(dtype))
    swap = partial(_swapped, rank=eqn.output.type.ndim)
    # x @ a = b is a.T @ x.T = b.T.
    left, turned = attrs["left_side"], attrs["transpose_a"] == attrs["left_side"]
    if attrs["conjugate_a"] and dtype.kind == "c":
        a = call(np.conj, a)
    x = call(
        helpers.solve_triangular,
        swap(a) if turned else a,
        b if left else swap(b),
        lower=attrs["lower"] != turned,
        unit_diagonal=attrs["unit_diagonal"] or None,
    )
    return cast(x if left else swap(x), wide(dtype), dtype)


def _tridiagonal_solve(eqn: Eqn, lower: Term, middle: Term, upper: Term, b: Term) -> Term:
    if eqn.attrs["perturb_singular"]:
        return None
    return _each(lapack.tridiagonal_solve, eqn, b, lower, middle, upper)


def _with_reflectors(function: Callable[..., Any], eqn: Eqn, *operands: Term) -> Term:
    return _each(function, eqn, *operands, **eqn.attrs) if operands[1].type.size != 0 else None


_FACTORISATIONS: dict[str, Rule] = {
    "cholesky": lambda _, a: call(helpers.cholesky, a),
    "lu": lambda _, a: call(helpers.lu, a),
    "qr": _qr,
    "svd": _svd,
    "eigh": lambda eqn, a: call(helpers.eigh, a, lower=unless(eqn.attrs["lower"], True)),
    "eig": _eig,
    "schur": lambda eqn, a: _each(lapack.schur, eqn, a, vectors=len(eqn.outputs) > 1),
    "geqrf": partial(_each, lapack.geqrf),
    "hessenberg": partial(_each, lapack.hessenberg),
    "tridiagonal": lambda eqn, a: _each(lapack.tridiagonal, eqn, a, **eqn.attrs),
    "householder_product": partial(_with_reflectors, lapack.householder_product),
    "ormqr": partial(_with_reflectors, lapack.ormqr),
    "tridiagonal_solve": _tridiagonal_solve,
}

RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "conv_general_dilated": _conv,
    "fft": _fft,
    "triangular_solve": _triangular_solve,
    "lu_pivots_to_permutation": lambda eqn, pivots: call(
        helpers.pivots_to_permutation, pivots, eqn.attrs["permutation_size"]
    ),
    **{name: partial(_factorisation, rule) for name, rule in _FACTORISATIONS.items()},
}
