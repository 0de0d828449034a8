"""Idioms for the triangles of matrices, which JAX's linear algebra is full of under `grad`.

where(row >= column, x, 0)   ->   tril(x)        tril(cholesky_p(x))   ->   lax.linalg.cholesky(x)
"""

from unjax.ir import Atom, Const, Eqn, dtypes
from unjax.passes.algebra import is_number
from unjax.passes.idioms.matcher import Matcher


def _line(matcher: Matcher, x: Atom, rank: int) -> tuple[int, int] | None:
    """If `x` counts along one axis: that axis, from the end, and where it starts."""
    start, eqn = 0, matcher.builder.producer(x)
    if eqn and eqn.op in ("add", "sub") and isinstance(step := eqn.inputs[1], Const):
        if step.type.shape or abs(int(step.value)) >= 1 << 30:
            return None
        start, eqn = (
            int(step.value) * (1 if eqn.op == "add" else -1),
            matcher.builder.producer(eqn.inputs[0]),
        )
    if eqn and eqn.op == "broadcast_in_dim" and eqn.inputs[0].type.ndim == 1:
        counter = matcher.made_by(eqn.inputs[0], "iota")
        is_whole = eqn.inputs[0].type.size == eqn.output.type.size
        return (
            (eqn.attrs["broadcast_dimensions"][0] - rank, start) if counter and is_whole else None
        )
    return (eqn.attrs["dimension"] - rank, start) if eqn and eqn.op == "iota" else None


def triangle(matcher: Matcher, eqn: Eqn) -> Atom | None:
    mask, *cases = eqn.inputs
    result, test = eqn.output.type, matcher.made_by(mask, "ge")
    if test is None or len(cases) != 2 or result.ndim != 2 or mask.type.shape != result.shape:
        return None
    row, column = (_line(matcher, x, 2) for x in test.inputs)
    is_wide = test.inputs[0].type.dtype in (dtypes.I32, dtypes.I64) and {0, 1}.isdisjoint(
        result.shape
    )
    if not (is_wide and row and column and (row[0], column[0]) == (-2, -1)):
        return None
    for lower, (zero, x) in ((True, cases), (False, cases[::-1])):
        is_zero = is_number(zero, 0) and isinstance(zero, Const) and not any(zero.value.tobytes())
        if is_zero and x.type.shape == result.shape and result.dtype.is_native:
            offset = row[1] - column[1] + (not lower)
            inner = matcher.made_by(x, "triangle")
            if inner and (inner.attrs["lower"], inner.attrs["offset"]) == (lower, offset):
                return x
            if lower and not offset and matcher.made_by(x, "cholesky_factor"):
                return x
            return matcher.builder.emit(
                "triangle", x, lower=lower, offset=offset, type=result.plain()
            )
    return None


def cholesky_factor(matcher: Matcher, eqn: Eqn) -> Atom | None:
    source = matcher.made_by(eqn.inputs[0], "cholesky")
    if source is None or not eqn.attrs["lower"] or eqn.attrs["offset"]:
        return None
    whole = _symmetrized(matcher, source.inputs[0])
    attrs = {"symmetrized": whole is not None, "type": eqn.attrs["type"]}
    return matcher.builder.emit("cholesky_factor", whole or source.inputs[0], **attrs)


def _symmetrized(matcher: Matcher, mean: Atom) -> Atom | None:
    """The real `x` of `(x + x.T) / 2`."""
    half = matcher.absorbable(mean, "div") if mean.type.dtype.kind == "f" else None
    total = matcher.absorbable(half.inputs[0], "add") if half else None
    if half is None or total is None or not is_number(half.inputs[1], 2):
        return None
    x, flipped = total.inputs[0], matcher.made_by(total.inputs[1], "transpose")
    is_mirror = flipped and flipped.inputs[0] is x and flipped.attrs["permutation"] == (1, 0)
    return x if is_mirror else None
