"""Idioms: operations such as `x[i]` or `mean` that a person writes for several primitives.

Only the Python targets see them. `passes.idioms` makes them from well-typed equations, and states
their result type in `type`.
"""

from typing import Any, NamedTuple

from unjax.ir import Type
from unjax.ops import spec
from unjax.ops.spec import Op
from unjax.ops.subscripts import Labels


class Span(NamedTuple):
    """A slice that lies inside its axis."""

    start: int
    stop: int
    step: int = 1


def _stated(*_: Type, type: Type, **__: Any) -> Type:
    return type


def _entry(value: Any) -> Any:
    return value if value is None or isinstance(value, Span) else spec.natural(value)


_TYPE = {"type": spec.value_type}
_KEY: dict[str, Any] = {
    # For each axis a position, a Span, or None for the next operand. As in NumPy, the operands
    # broadcast, and their axes come first unless the entries that are not spans are neighbours.
    "key": spec.tuple_of(_entry),
    "wraps": spec.on,  # A negative index counts from the end, before `mode` applies.
    "in_bounds": spec.on,  # It is proved that neither `wraps` nor `mode` matters.
    "mode": spec.Default(spec.text, "promise_in_bounds"),  # As in gather and scatter.
    "indices_are_sorted": spec.off,
    "unique_indices": spec.off,
    **_TYPE,
}

OPS = [
    # x[key]. Operands: x, then the indices.
    Op("index", _stated, {**_KEY, "fill_value": spec.optional(spec.const)}),
    # x.at[key].<combine>(update). Operands: x, the update (it may be a scalar), then the indices.
    Op("index_update", _stated, {**_KEY, "combine": spec.text, "apply": spec.optional(spec.block)}),
    # The dynamic slices, with negative starts counted from the end.
    Op("wrapping_slice", _stated, {"slice_sizes": spec.naturals, **_TYPE}),
    Op("wrapping_update_slice", _stated, _TYPE),
    # `kind` is "mean", or the name of a reduction such as "reduce_sum". With "first_max" and
    # "first_min", the first of equal extremes gets all the gradient.
    Op(
        "reduction",
        _stated,
        {"kind": spec.text, "axes": spec.naturals, "keepdims": spec.off, **_TYPE},
    ),
    # x // n for "div" and x % n for "rem", on integers, rounding down.
    Op("floored", _stated, {"kind": spec.choice("div", "rem"), **_TYPE}),
    Op("eye", _stated, _TYPE),
    # `letters` are the subscripts that the user wrote, if any.
    Op("einsum", _stated, {"labels": spec.instance(Labels), "letters": spec.text, **_TYPE}),
    # tril(x, offset), or triu.
    Op("triangle", _stated, {"lower": spec.flag, "offset": spec.integer, **_TYPE}),
    # The Cholesky factor with zeros above it, of x or else of (x + x.T) / 2.
    Op("cholesky_factor", _stated, {"symmetrized": spec.flag, **_TYPE}),
]
