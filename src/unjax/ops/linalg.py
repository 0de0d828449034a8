"""Matrix products, convolutions, Fourier transforms and factorisations."""

from collections.abc import Callable
from typing import Any

from unjax.ir import DType, Shape, Type, dtypes
from unjax.ir.sizes import maximum, minimum
from unjax.ops import spec
from unjax.ops.elementwise import ANY, INEXACT, shared_dtype
from unjax.ops.reduce import Padding, padding, windowed_shape
from unjax.ops.shape import OUT_SHARDING, without
from unjax.ops.spec import Default, Op, require, require_axes


def _dot_general(
    lhs: Type,
    rhs: Type,
    *,
    lhs_contracting: Shape,
    rhs_contracting: Shape,
    lhs_batch: Shape,
    rhs_batch: Shape,
    preferred_element_type: DType | None,
    **_: Any,
) -> Type:
    free = without(lhs.shape, lhs_batch + lhs_contracting)
    free += without(rhs.shape, rhs_batch + rhs_contracting)
    for left, right in ((lhs_contracting, rhs_contracting), (lhs_batch, rhs_batch)):
        require(
            [lhs.shape[axis] for axis in left] == [rhs.shape[axis] for axis in right],
            f"the axes {left} and {right} differ in size",
        )
    batch = tuple(lhs.shape[axis] for axis in lhs_batch)
    return Type(preferred_element_type or _wider(lhs, rhs), batch + free)


def _wider(lhs: Type, rhs: Type) -> DType:
    def rank(dtype: DType) -> tuple[int | bool, ...]:
        family = {"b": 0, "f": 2, "c": 3}.get(dtype.kind, 1)
        return family, dtype.bits, dtype is dtypes.BF16, dtype.kind == "i"

    return max(shared_dtype([lhs], ANY), shared_dtype([rhs], ANY), key=rank)


def _ragged_dot_general(
    lhs: Type, rhs: Type, sizes: Type, *, lhs_ragged: int, rhs_group: Shape, **attrs: Any
) -> Type:
    require(sizes.dtype.is_integer and sizes.ndim > 0, "the group sizes must be integers")
    require_axes([lhs_ragged], lhs.ndim)
    contracting, batch = attrs["rhs_contracting"], attrs["rhs_batch"]
    require_axes(rhs_group + contracting + batch, rhs.ndim)
    require(all(rhs.shape[axis] == sizes.shape[-1] for axis in rhs_group), "the groups differ")
    for key in ("rhs_contracting", "rhs_batch"):
        attrs[key] = tuple(axis - sum(group < axis for group in rhs_group) for axis in attrs[key])
    product = _dot_general(lhs, Type(rhs.dtype, without(rhs.shape, rhs_group)), **attrs)
    groups = sizes.shape[-1:] if lhs_ragged in attrs["lhs_contracting"] else ()
    return Type(product.dtype, groups + product.shape)


def _conv(
    lhs: Type,
    rhs: Type,
    *,
    lhs_spec: Shape,
    rhs_spec: Shape,
    out_spec: Shape,
    window_strides: Shape,
    padding: Padding,
    lhs_dilation: Shape,
    rhs_dilation: Shape,
    feature_group_count: int,
    batch_group_count: int,
    preferred_element_type: DType | None,
    **_: Any,
) -> Type:
    axes = list(range(lhs.ndim))
    orders = all(sorted(order) == axes for order in (lhs_spec, rhs_spec, out_spec))
    require(orders and lhs.ndim == rhs.ndim >= 2, "the dimension numbers do not fit its rank")
    batch, features, *image = (lhs.shape[axis] for axis in lhs_spec)
    out_features, in_features, *kernel = (rhs.shape[axis] for axis in rhs_spec)
    require(
        features == in_features * feature_group_count
        and out_features % (feature_group_count * batch_group_count) == 0
        and batch % batch_group_count == 0
        and 1 in (feature_group_count, batch_group_count),
        "the features do not divide into the groups",
    )
    positions = windowed_shape(
        tuple(image),
        window_dimensions=tuple(kernel),
        window_strides=window_strides,
        padding=padding,
        base_dilation=lhs_dilation,
        window_dilation=rhs_dilation,
    )
    sizes = dict(zip(out_spec, (batch // batch_group_count, out_features, *positions)))
    return Type(preferred_element_type or _wider(lhs, rhs), tuple(sizes[axis] for axis in axes))


def _fft(x: Type, *, fft_type: str, fft_lengths: Shape) -> Type:
    require(0 < len(fft_lengths) <= x.ndim, "it has too few axes")
    batch, axes = x.shape[: -len(fft_lengths)], x.shape[-len(fft_lengths) :]
    half = (*fft_lengths[:-1], minimum(fft_lengths[-1] // 2 + 1, fft_lengths[-1]))
    shared_dtype([x], "f" if fft_type == "rfft" else "c")
    require(axes == (half if fft_type == "irfft" else fft_lengths), "the lengths do not fit")
    if fft_type == "irfft":
        return Type(dtypes.real_part(x.dtype), batch + fft_lengths)
    return Type(dtypes.complex_of(x.dtype), batch + half if fft_type == "rfft" else x.shape)


def _batched(rule: Callable[..., list[Type]], *ranks: int) -> Callable[..., list[Type]]:
    """Lifts a rule for single matrices and vectors, of these ranks, to any leading batch axes."""

    def infer(*operands: Type, **attrs: Any) -> list[Type]:
        require(len(operands) == len(ranks), f"it takes {len(ranks)} operands")
        lead = operands[0].ndim - ranks[0]
        batch = operands[0].shape[:lead]
        fits = all(x.ndim == lead + n and x.shape[:lead] == batch for x, n in zip(operands, ranks))
        require(lead >= 0 and fits, "the ranks or batch axes do not fit")
        results = rule(*(Type(x.dtype, x.shape[lead:]) for x in operands), **attrs)
        return [Type(result.dtype, batch + result.shape) for result in results]

    return infer


def _sides(a: Type, *others: Type) -> tuple[int, int]:
    shared_dtype([a, *others], INEXACT)
    return a.shape[0], a.shape[1]


def _order(a: Type, *others: Type) -> int:
    rows, columns = _sides(a, *others)
    require(rows == columns, "the matrix must be square")
    return rows


def _like(a: Type, *shape: int) -> Type:
    return Type(a.dtype, shape)


def _real(a: Type, *shape: int) -> Type:
    return Type(dtypes.real_part(a.dtype), shape)


def _indices(count: int) -> Type:
    return Type(dtypes.I32, (count,))


def _cholesky(a: Type) -> list[Type]:
    _order(a)
    return [a]


def _cholesky_update(r: Type, w: Type) -> list[Type]:
    require(w.shape == (_order(r, w),), "the vector does not fit the matrix")
    return [r]


def _lu(a: Type) -> list[Type]:
    m, n = _sides(a)
    return [a, _indices(minimum(m, n)), _indices(m)]


def _pivots_to_permutation(pivots: Type, *, permutation_size: int) -> list[Type]:
    require(pivots.dtype is dtypes.I32 and pivots.size <= permutation_size, "the pivots do not fit")
    return [_indices(permutation_size)]


def _qr(a: Type, *, full_matrices: bool, pivoting: bool) -> list[Type]:
    m, n = _sides(a)
    k = m if full_matrices else minimum(m, n)
    return [_like(a, m, k), _like(a, k, n)] + [_indices(n)] * pivoting


def _geqrf(a: Type) -> list[Type]:
    return [a, _like(a, minimum(*_sides(a)))]


def _householder_product(a: Type, taus: Type) -> list[Type]:
    m, n = _sides(a, taus)
    require(m >= n >= taus.size, "the reflectors do not fit the matrix")
    return [a]


def _ormqr(a: Type, taus: Type, c: Type, *, left: bool, transpose: bool) -> list[Type]:
    m, n = _sides(a, taus, c)
    require(
        m == c.shape[0 if left else 1] and taus.size <= minimum(m, n), "the matrices do not fit"
    )
    return [c]


def _subset_size(size: int, subset: Shape | None) -> int:
    require(subset is None or subset[0] <= subset[1] <= size, "the subset is out of range")
    return size if subset is None else subset[1] - subset[0]


def _svd(
    a: Type, *, full_matrices: bool, compute_uv: bool, subset_by_index: Shape | None, **_: Any
) -> list[Type]:
    m, n = _sides(a)
    k = _subset_size(minimum(m, n), subset_by_index)
    vectors = [_like(a, m, m if full_matrices else k), _like(a, n if full_matrices else k, n)]
    return [_real(a, k)] + vectors * compute_uv


def _eigh(a: Type, *, subset_by_index: Shape | None, **_: Any) -> list[Type]:
    k = _subset_size(_order(a), subset_by_index)
    return [_like(a, _order(a), k), _real(a, k)]


def _eig(
    a: Type, *, compute_left_eigenvectors: bool, compute_right_eigenvectors: bool, **_: Any
) -> list[Type]:
    vectors = Type(dtypes.complex_of(a.dtype), a.shape)
    count = compute_left_eigenvectors + compute_right_eigenvectors
    return [_like(vectors, _order(a))] + [vectors] * count


def _schur(a: Type, *, compute_schur_vectors: bool) -> list[Type]:
    return _cholesky(a) * (1 + compute_schur_vectors)


def _hessenberg(a: Type) -> list[Type]:
    return [a, _like(a, maximum(_order(a) - 1, 0))]


def _tridiagonal(a: Type, *, lower: bool) -> list[Type]:
    n = _order(a)
    require(n > 0, "the matrix is empty")
    return [a, _real(a, n), _real(a, n - 1), _like(a, n - 1)]


def _triangular_solve(a: Type, b: Type, *, left_side: bool, **_: Any) -> list[Type]:
    require(_order(a, b) == b.shape[0 if left_side else 1], "the matrices do not fit")
    return [b]


def _tridiagonal_solve(lower: Type, middle: Type, upper: Type, b: Type, **_: Any) -> list[Type]:
    rows = _sides(b, lower, middle, upper)[0]
    require(lower.size == middle.size == upper.size == rows, "the diagonals do not fit")
    return [b]


def _symmetric_product(a: Type, c: Type, **_: Any) -> list[Type]:
    require(_order(c, a) == a.shape[0], "the matrices do not fit")
    return [c]


def _precision(value: Any) -> Any:
    """A level for each operand, the name of an algorithm preset, or an algorithm's fields."""
    if isinstance(value, str):
        require(value.isascii() and value.isidentifier() and value.isupper(), "not a preset")
        return value
    if isinstance(value, tuple) and len(value) == 7:
        return *map(spec.dtype, value[:3]), *map(spec.positive, value[3:6]), spec.flag(value[6])
    return spec.tuple_of(spec.choice("default", "high", "highest"), 2)(value)


_PRODUCT = {
    "precision": spec.optional(_precision),
    "preferred_element_type": spec.optional(spec.dtype),
    **OUT_SHARDING,
}
_AXES = Default(spec.naturals, ())
_DOT = dict.fromkeys(("lhs_contracting", "rhs_contracting", "lhs_batch", "rhs_batch"), _AXES)
_SUBSET = {"subset_by_index": spec.optional(spec.tuple_of(spec.natural, 2))}

OPS = [
    # The operands' element types may differ from each other and from the result's.
    Op("dot_general", _dot_general, {**_DOT, **_PRODUCT}),
    Op(
        "ragged_dot_general",
        _ragged_dot_general,
        {**_DOT, "lhs_ragged": spec.natural, "rhs_group": _AXES, **_PRODUCT},
    ),
    Op(
        "conv_general_dilated",
        _conv,
        {
            **dict.fromkeys(("lhs_spec", "rhs_spec", "out_spec"), spec.naturals),
            "window_strides": spec.positives,
            "padding": padding,
            "lhs_dilation": spec.positives,
            "rhs_dilation": spec.positives,
            "feature_group_count": Default(spec.positive, 1),
            "batch_group_count": Default(spec.positive, 1),
            **_PRODUCT,
        },
    ),
    Op(
        "fft",
        _fft,
        {"fft_type": spec.choice("fft", "ifft", "rfft", "irfft"), "fft_lengths": spec.naturals},
    ),
    Op("cholesky", _batched(_cholesky, 2)),
    Op("cholesky_update", _batched(_cholesky_update, 2, 1)),
    Op("lu", _batched(_lu, 2)),
    Op(
        "lu_pivots_to_permutation",
        _batched(_pivots_to_permutation, 1),
        {"permutation_size": spec.natural},
    ),
    Op("qr", _batched(_qr, 2), {"full_matrices": spec.on, "pivoting": spec.off}),
    Op("geqrf", _batched(_geqrf, 2)),
    Op("householder_product", _batched(_householder_product, 2, 1)),
    Op("ormqr", _batched(_ormqr, 2, 1, 2), {"left": spec.on, "transpose": spec.off}),
    Op(
        "svd",
        _batched(_svd, 2),
        {
            "full_matrices": spec.on,
            "compute_uv": spec.on,
            **_SUBSET,
            "algorithm": spec.optional(
                spec.choice("default", "qr", "jacobi", "polar", "divide_and_conquer")
            ),
        },
    ),
    Op(
        "eigh",
        _batched(_eigh, 2),
        {
            "lower": spec.on,
            "sort_eigenvalues": spec.on,
            **_SUBSET,
            "algorithm": spec.optional(spec.choice("qr", "jacobi", "qdwh")),
        },
    ),
    Op(
        "eig",
        _batched(_eig, 2),
        {
            "compute_left_eigenvectors": spec.on,
            "compute_right_eigenvectors": spec.on,
            "enable_eigvec_derivs": spec.off,
            "implementation": spec.optional(spec.choice("cusolver", "magma", "lapack")),
        },
    ),
    Op("schur", _batched(_schur, 2), {"compute_schur_vectors": spec.on}),
    Op("hessenberg", _batched(_hessenberg, 2)),
    Op("tridiagonal", _batched(_tridiagonal, 2), {"lower": spec.on}),
    Op(
        "triangular_solve",
        _batched(_triangular_solve, 2, 2),
        dict.fromkeys(
            ("left_side", "lower", "transpose_a", "conjugate_a", "unit_diagonal"), spec.off
        ),
    ),
    Op(
        "tridiagonal_solve",
        _batched(_tridiagonal_solve, 1, 1, 1, 2),
        {"perturb_singular": spec.off},
    ),
    Op(
        "symmetric_product",
        _batched(_symmetric_product, 2, 2),
        {"alpha": spec.real, "beta": spec.real},
    ),
]
