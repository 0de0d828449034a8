"""Idioms for broadcasts, reductions, identity matrices, stacks and products.

x + broadcast(b)   ->   x + b        iota(0) == iota(1)   ->   eye(n)
concatenate([a[None], b[None]])   ->   stack([a, b])
"""

import math

from unjax.ir import Atom, Const, Eqn, Shape, Type, Var, dtypes
from unjax.ir.sizes import may_be_empty
from unjax.ops import reduce
from unjax.ops.builder import Builder
from unjax.ops.elementwise import broadcast_shape
from unjax.passes.algebra import is_size, made_by
from unjax.passes.idioms.matcher import Idiom, Matcher
from unjax.passes.products import swapped

_INDICES = (dtypes.I32, dtypes.I64)
_WIDE_FLOATS = (dtypes.F32, dtypes.F64)


def with_new_axes(builder: Builder, x: Atom, rank: int, axes: Shape) -> Atom:
    """`x` on these axes of an array whose other axes have size 1."""
    if x.type.ndim in (0, rank):
        return x
    sizes = dict(zip(axes, x.type.shape))
    shape = tuple(sizes.get(axis, 1) for axis in range(rank))
    if (source := made_by(builder, x, "squeeze")) and source.inputs[0].type.shape == shape:
        return source.inputs[0]
    return builder.emit("broadcast_in_dim", x, shape=shape, broadcast_dimensions=axes)


def unstretched(matcher: Matcher, x: Atom) -> Atom:
    """The least array that broadcasts to `x`: a scalar, or one of the same rank."""
    builder, rank = matcher.builder, x.type.ndim
    if isinstance(x, Const) or x.chosen:
        return x
    if source := matcher.made_by(x, "broadcast_in_dim"):
        (inner,), axes = source.inputs, source.attrs["broadcast_dimensions"]
        if inner.type.size != x.type.size != 0 and list(axes) == sorted(axes):
            return with_new_axes(builder, inner, rank, axes)
    if (source := matcher.made_by(x, "iota")) and x.type.size != 0:
        axis = source.attrs["dimension"]
        if x.type.shape[axis] != x.type.size:
            line = builder.emit("iota", dtype=x.type.dtype, shape=[x.type.shape[axis]], dimension=0)
            return with_new_axes(builder, line, rank, (axis,))
    return x


def implicit_broadcast(matcher: Matcher, eqn: Eqn) -> Atom | None:
    sources = [matcher.builder.producer(x) for x in eqn.inputs]
    if not any(source and source.op in ("broadcast_in_dim", "iota") for source in sources):
        return None
    shape, inputs = eqn.output.type.shape, list(eqn.inputs)
    for position, x in enumerate(inputs if len(inputs) > 1 and shape else ()):
        small = unstretched(matcher, x)
        if small is not x:
            trial = [*inputs[:position], small, *inputs[position + 1 :]]
            if broadcast_shape([operand.type for operand in trial]) == shape:
                inputs[position] = small
    if all(new is old for new, old in zip(inputs, eqn.inputs)):
        return None
    return matcher.builder.emit(eqn.op, *inputs, **eqn.attrs)


def late_leading_axes(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """`rsqrt(v[None, :] + 1)` is `rsqrt(v + 1)[None, :]`, whose new axis a broadcast drops."""
    if eqn.output.type.ndim < 2:
        return None
    arrays, builder = [x for x in eqn.inputs if x.type.shape], matcher.builder
    sources = [matcher.made_by(x, "broadcast_in_dim") for x in arrays]
    views = [x for x in sources if x and x.inputs[0].type.size == x.output.type.size]
    axes = [view.attrs["broadcast_dimensions"] for view in views]
    if len(views) < len(arrays) or not all(x and list(x) == sorted(x) for x in axes):
        return None
    skipped, rank = min((x[0] for x in axes), default=0), eqn.output.type.ndim
    if not skipped or eqn.output.chosen or any(view.output.chosen for view in views):
        return None
    lower = {
        x: with_new_axes(
            builder, view.inputs[0], rank - skipped, tuple(at - skipped for at in kept)
        )
        for x, view, kept in zip(arrays, views, axes)
    }
    result = builder.emit(eqn.op, *(lower.get(x, x) for x in eqn.inputs), **eqn.attrs)
    return with_new_axes(builder, result, rank, tuple(range(skipped, rank)))


def merged_broadcasts(matcher: Matcher, eqn: Eqn) -> Atom | None:
    source = matcher.absorbable(eqn.inputs[0], "broadcast_in_dim")
    if source is None:
        return None
    axes = [eqn.attrs["broadcast_dimensions"][at] for at in source.attrs["broadcast_dimensions"]]
    return matcher.builder.emit(
        eqn.op, *source.inputs, shape=eqn.attrs["shape"], broadcast_dimensions=axes
    )


def eye(matcher: Matcher, eqn: Eqn) -> Atom | None:
    counters = [matcher.made_by(x, "iota") for x in eqn.inputs]
    result = eqn.output.type
    exact = all(x.type.shape == result.shape and x.type.dtype in _INDICES for x in eqn.inputs)
    if exact and result.ndim == 2 and {x and x.attrs["dimension"] for x in counters} == {0, 1}:
        return matcher.builder.emit("eye", type=result.plain())
    return None


def converted_eye(matcher: Matcher, eqn: Eqn) -> Atom | None:
    source, result = matcher.made_by(eqn.inputs[0], "eye"), eqn.output.type
    if source is None or source.output.chosen or not result.dtype.is_native:
        return None
    return matcher.builder.emit("eye", type=result.plain())


def stack(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """Joining arrays along an axis that each was just given."""
    axis, rank = eqn.attrs["dimension"], eqn.output.type.ndim
    parts: list[Atom] = []
    for x in eqn.inputs:
        # JAX joins a long list sixteen at a time.
        if (group := matcher.absorbable(x, "stack")) and group.attrs["axis"] == axis:
            parts += group.inputs
            continue
        source = matcher.made_by(x, "broadcast_in_dim")
        others = tuple(other for other in range(rank) if other != axis)
        if x.type.shape[axis] != 1 or source is None:
            return None
        (inner,) = source.inputs
        if source.attrs["broadcast_dimensions"] != others or inner.type.size != x.type.size:
            return None
        parts.append(inner)
    return matcher.builder.emit("stack", *parts, axis=axis)


def swapped_product(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """The transpose of a product is the product of its operands the other way round."""
    product = matcher.absorbable(eqn.inputs[0], "dot_general")
    if (
        product is None
        or product.attrs["precision"] is not None
        or matcher.must_keep_order(product)
    ):
        return None
    return swapped(matcher.builder, eqn, product)


def untransposed_factors(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """A product can read a matrix either way round, so `x.T.T @ y` is never needed."""
    inputs, attrs = list(eqn.inputs), dict(eqn.attrs)
    for position, side in enumerate(("lhs", "rhs")):
        x, summed = inputs[position], attrs[f"{side}_contracting"]
        is_unnamed_matrix = isinstance(x, Var) and not x.chosen and x.type.ndim == 2
        source = matcher.made_by(x, "transpose") if is_unnamed_matrix else None
        is_flipped = source is not None and source.attrs["permutation"] == (1, 0)
        if source and is_flipped and len(summed) == 1 and not attrs[f"{side}_batch"]:
            inputs[position], attrs[f"{side}_contracting"] = source.inputs[0], (1 - summed[0],)
    return None if tuple(inputs) == eqn.inputs else matcher.builder.emit(eqn.op, *inputs, **attrs)


def outer_product(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """A product that sums over nothing, as gradients of products with vectors do, is a `*`."""
    attrs, (lhs, rhs), result = eqn.attrs, eqn.inputs, eqn.output.type
    batch = tuple(range(len(attrs["lhs_batch"])))
    is_simple = attrs["lhs_batch"] == attrs["rhs_batch"] == batch and not attrs["lhs_contracting"]
    is_exact = lhs.type.dtype is rhs.type.dtype is result.dtype and result.dtype in _WIDE_FLOATS
    if not (is_simple and is_exact) or attrs["precision"] is not None or result.sharding:
        return None
    left = tuple(range(lhs.type.ndim))
    right = (*batch, *range(lhs.type.ndim, result.ndim))
    factors = [
        with_new_axes(matcher.builder, x, result.ndim, axes)
        for x, axes in ((lhs, left), (rhs, right))
    ]
    return matcher.builder.emit("mul", *factors)


def _reduction(matcher: Matcher, x: Atom) -> tuple[str, Eqn, bool] | None:
    """The kind of reduction that made `x` alone, its equation, and whether it kept its axes."""
    eqn = matcher.builder.producer(x)
    if eqn is None or not matcher.absorbable(x, eqn.op):
        return None
    if eqn.op == "reduction":
        return eqn.attrs["kind"], eqn, eqn.attrs["keepdims"]
    plain = eqn.op in reduce.REDUCTIONS and is_usual_reduction(eqn.op, eqn.inputs[0].type)
    return (eqn.op, eqn, False) if plain else None


def is_usual_reduction(op: str, operand: Type) -> bool:
    """Whether `sum`, `max`, `any` and the like do the same. They widen narrow types."""
    dtype = operand.dtype
    if op in ("reduce_and", "reduce_or"):
        return dtype is dtypes.BOOL
    if op in ("reduce_max", "reduce_min"):
        return dtype.is_native and dtype.kind in "iuf" and not may_be_empty(operand.shape)
    return op != "reduce_xor" and dtype.is_inexact and dtype.bits >= 32


def _kept_axes(matcher: Matcher, eqn: Eqn) -> Atom | None:
    found = _reduction(matcher, eqn.inputs[0])
    if found is None or found[2]:
        return None
    kind, source, _ = found
    (x,), axes, result = source.inputs, source.attrs["axes"], eqn.output.type.plain()
    others = tuple(axis for axis in range(x.type.ndim) if axis not in axes)
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.type.shape))
    if result.shape != shape or eqn.attrs.get("broadcast_dimensions", others) != others:
        return None
    return matcher.builder.emit("reduction", x, kind=kind, axes=axes, keepdims=True, type=result)


def _mean(matcher: Matcher, eqn: Eqn) -> Atom | None:
    total, divisor = eqn.inputs
    found = None if divisor.type.shape else _reduction(matcher, total)
    if found is None or found[0] != "reduce_sum" or 0 in found[1].inputs[0].type.shape:
        return None
    _, source, keepdims = found
    (x,), axes = source.inputs, source.attrs["axes"]
    counted = [x.type.shape[axis] for axis in axes]
    if may_be_empty(counted) or not is_size(matcher.builder, divisor, math.prod(counted)):
        return None
    result = total.type.plain()
    return matcher.builder.emit(
        "reduction", x, kind="mean", axes=axes, keepdims=keepdims, type=result
    )


REDUCTIONS: dict[str, Idiom] = {"broadcast_in_dim": _kept_axes, "reshape": _kept_axes, "div": _mean}
