"""Sizes that are known only at run time, as expressions in names such as `batch`."""

from unjax.ir.sizes.named import NamedSizes
from unjax.ir.sizes.scope import LARGEST, Scope, scope_of
from unjax.ir.sizes.size import (
    Size,
    Undecided,
    at_most,
    count_of,
    exact_quotient,
    in_order,
    is_fixed,
    likely,
    maximum,
    may_be_empty,
    minimum,
    scaled_range,
    seems_at_most,
    size_of,
    terms_of,
    value_at,
    variable,
)

__all__ = [
    "LARGEST",
    "NamedSizes",
    "Scope",
    "Size",
    "Undecided",
    "at_most",
    "count_of",
    "exact_quotient",
    "in_order",
    "is_fixed",
    "likely",
    "maximum",
    "may_be_empty",
    "minimum",
    "scaled_range",
    "scope_of",
    "seems_at_most",
    "size_of",
    "terms_of",
    "value_at",
    "variable",
]
