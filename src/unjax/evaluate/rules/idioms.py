"""The NumPy form of each idiom: `x[key]`, assignments to it, `np.mean` and the like."""

import operator
from typing import Any

import numpy as np

from unjax.evaluate.rules import RULES as ARRAY_RULES
from unjax.evaluate.rules.indexing import COMBINERS, native_index, read_window, write_window
from unjax.evaluate.rules.reduce import reduction
from unjax.evaluate.rules.shape import brief_position, slice_term, subscript, without_whole_tail
from unjax.evaluate.terms import (
    Owned,
    Rule,
    Store,
    Term,
    bare,
    call,
    cast,
    dtype_of,
    is_scalar,
    item,
    method,
    unless,
    wide,
)
from unjax.ir import Const, Eqn, dtypes
from unjax.ir.sizes import maximum, minimum
from unjax.ops.idioms import Span
from unjax.ops.subscripts import einsum_arguments
from unjax.runtime.numpy import indexing as helpers


def _key(eqn: Eqn, indices: tuple[Term, ...], clamp: bool) -> list[Term]:
    remaining = iter(indices)
    key: list[Term] = []
    for entry, size in zip(eqn.attrs["key"], eqn.inputs[0].type.shape):
        if isinstance(entry, Span):
            key.append(slice_term(*entry, size))
        elif entry is None:
            index = next(remaining)
            key.append(_clamped(eqn, index, size) if clamp else bare(native_index(index)))
        else:
            key.append(brief_position(entry, size))
    return key


def _clamped(eqn: Eqn, index: Term, size: int) -> Term:
    """What stays negative NumPy counts from the end."""
    low, high = dtype_of(index).limits
    first = -size if eqn.attrs["wraps"] else 0
    return call(np.clip, native_index(index), maximum(first, low), minimum(size - 1, high))


def _as_argument(key: list[Term]) -> Term:
    entries = without_whole_tail(key) or [...]
    if any(isinstance(entry, slice) for entry in entries):
        return item(np.s_, *entries)
    return entries[0] if len(entries) == 1 else tuple(entries)


def _index(eqn: Eqn, x: Term, *indices: Term) -> Term:
    attrs = eqn.attrs
    if attrs["in_bounds"] or attrs["mode"] != "fill":
        return subscript(x, _key(eqn, indices, clamp=not attrs["in_bounds"]))
    whole = [Span(0, size) for size in x.type.shape[1:]]
    if attrs["key"] == (None, *whole) and attrs["wraps"] and dtype_of(indices[0]).kind == "i":
        return call(helpers.take, x, native_index(indices[0]), bare(attrs["fill_value"]))
    key, fill = _as_argument(_key(eqn, indices, clamp=False)), bare(attrs["fill_value"])
    return call(helpers.pick_or_fill, x, key, fill, wrap=unless(attrs["wraps"], True))


def _index_update(eqn: Eqn, x: Term, update: Term, *indices: Term) -> Term:
    attrs, dtype = eqn.attrs, dtype_of(x)
    if not x.type.shape:
        combine = COMBINERS.get(attrs["combine"])
        return update if combine is None else call(combine, x, update)
    clamp = not attrs["in_bounds"] and attrs["mode"] == "clip"
    key, combine = _key(eqn, indices, clamp), COMBINERS.get(attrs["combine"])
    inside, may_repeat = attrs["in_bounds"] or clamp, any(index.type.shape for index in indices)
    # XLA accumulates narrow floats in float32.
    inner = wide(dtype) if combine is not None and may_repeat else dtype
    if inside and inner is dtype:
        return _stored(x, key, update, combine, may_repeat)
    updated = call(
        helpers.update_into,
        Owned(x) if inner is dtype else cast(x, dtype, inner),
        _as_argument(key),
        cast(update, dtype, inner) if combine is not None else bare(update),
        combine=combine,
        wrap=unless(attrs["wraps"], True),
    )
    return cast(updated, inner, dtype)


def _stored(x: Term, key: list[Term], update: Term, combine: Any, may_repeat: bool) -> Term:
    symbol = {np.add: "+", np.subtract: "-", np.multiply: "*"}.get(combine)
    if combine is None or (symbol and not may_repeat):
        return Store(Owned(x), tuple(without_whole_tail(key) or [...]), symbol, bare(update))
    return method(combine, "at", Owned(x), _as_argument(key), update)


def _reduction(eqn: Eqn, x: Term) -> Term:
    return reduction(eqn.attrs["kind"], x, eqn.attrs["axes"], eqn.attrs["keepdims"])


def _floored(eqn: Eqn, x: Term, divisor: Term) -> Term:
    return call(operator.floordiv if eqn.attrs["kind"] == "div" else operator.mod, x, bare(divisor))


def _eye(eqn: Eqn) -> Term:
    return call(np.eye, *dict.fromkeys(eqn.output.type.shape), dtype=dtype_of(eqn.output))


def _einsum(eqn: Eqn, *operands: Term) -> Term:
    subscripts, swaps = einsum_arguments(eqn)
    return call(np.einsum, subscripts, *operands[:: -1 if swaps else 1], optimize=True)


def _triangle(eqn: Eqn, x: Term) -> Term:
    return call(np.tril if eqn.attrs["lower"] else np.triu, x, k=unless(eqn.attrs["offset"], 0))


_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}


def comparison_function(eqn: Eqn) -> str | None:
    """The function for a comparison that linters take for a slip, like `x == x` or `x == True`."""
    if eqn.op not in _COMPARISONS or eqn.inputs[0].type.dtype.kind == "k":
        return None
    scalars = [x.value for x in eqn.inputs if isinstance(x, Const) and not x.type.shape]
    odd = any(x.dtype.kind == "b" or np.isnan(x) for x in scalars)
    return _COMPARISONS[eqn.op] if odd or eqn.inputs[0] == eqn.inputs[1] else None


def _comparison(eqn: Eqn, x: Term, y: Term) -> Term:
    """Avoids the spellings that look like slips, such as `x != x` and `mask == True`."""
    term, name = ARRAY_RULES[eqn.op](eqn, x, y), comparison_function(eqn)
    if name is None:
        return term
    if eqn.op == "ne" and x is y and dtype_of(x).is_inexact:
        return call(np.isnan, x)
    if eqn.op in ("eq", "ne") and dtype_of(y) is dtypes.BOOL and is_scalar(y):
        return x if bool(y.value) == (eqn.op == "eq") else call(operator.invert, x)
    return call(getattr(np, name), *term.args)


RULES: dict[str, Rule] = {
    **ARRAY_RULES,
    **dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge"), _comparison),
    "index": _index,
    "index_update": _index_update,
    "wrapping_slice": read_window,
    "wrapping_update_slice": write_window,
    "reduction": _reduction,
    "floored": _floored,
    "eye": _eye,
    "einsum": _einsum,
    "triangle": _triangle,
}


def term_for(eqn: Eqn) -> Term | None:
    """As the evaluator's, with the idioms."""
    rule = RULES.get(eqn.op)
    return None if rule is None else rule(eqn, *eqn.inputs)
