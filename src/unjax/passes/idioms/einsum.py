"""Writes a product and the transpositions around it as one `einsum`.

transpose(dot_general(v, p))   ->   einsum("hqk,khd->qhd", p, v)
"""

import math

from unjax.ir import Atom, Eqn, dtypes
from unjax.ops.subscripts import Labels, matmul_flips, product_labels, with_letters_of
from unjax.passes.idioms.matcher import Idiom, Matcher

_TYPES = (dtypes.F32, dtypes.F64, dtypes.C64, dtypes.C128)
_LONGEST_WITH_A_VECTOR = 1024  # A longer sum needs more care in NumPy than `einsum` takes.


def _labels(product: Eqn) -> Labels | None:
    (lhs, rhs), result = (x.type for x in product.inputs), product.output.type
    is_uniform = lhs.dtype is rhs.dtype is result.dtype and result.dtype in _TYPES
    summed = product.attrs["lhs_contracting"]
    if not is_uniform or product.attrs["precision"] is not None or not summed or not lhs.size:
        return None
    depth = math.prod(lhs.shape[axis] for axis in summed)
    sets = math.prod(lhs.shape[axis] for axis in product.attrs["lhs_batch"])
    is_thin = depth > _LONGEST_WITH_A_VECTOR and sets * depth in (lhs.size, rhs.size)
    return None if is_thin else product_labels(product)


def _emit(matcher: Matcher, labels: Labels, operands: list[Atom], letters: str, like: Eqn) -> Atom:
    terms = list(labels)
    for position, x in enumerate(operands):
        if (source := matcher.made_by(x, "transpose")) and not source.output.chosen:
            order = source.attrs["permutation"]
            terms[position] = "".join(terms[position][order.index(at)] for at in range(len(order)))
            operands[position] = source.inputs[0]
    attrs = {"labels": Labels(*terms), "letters": letters, "type": like.output.type.plain()}
    return matcher.builder.emit("einsum", *operands, **attrs)


def _product(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """`a @ b` is shorter, unless the user wrote just this `einsum`."""
    labels, letters = _labels(eqn), eqn.origin.subscripts
    if labels is None:
        return None
    is_written = letters and not eqn.origin.backward and with_letters_of(labels, letters)
    is_transposed = any(matcher.absorbable(x, "transpose") for x in eqn.inputs)
    if is_written or (matmul_flips(eqn) is None and (letters or is_transposed)):
        return _emit(matcher, labels, list(eqn.inputs), letters, eqn)
    return None


def _transposed(matcher: Matcher, eqn: Eqn) -> Atom | None:
    if product := matcher.absorbable(eqn.inputs[0], "einsum"):
        labels, letters = product.attrs["labels"], product.attrs["letters"]
    elif product := matcher.absorbable(eqn.inputs[0], "dot_general"):
        labels, letters = _labels(product), product.origin.subscripts
    if not product or labels is None or eqn.output.type.ndim <= 2 - bool(letters):
        return None
    if matcher.must_keep_order(product):
        return None
    if not letters and matcher.uses(eqn.output) > 1:
        return None  # Its users may be products with letters, which it would put out of order.
    out = "".join(labels.out[axis] for axis in eqn.attrs["permutation"])
    return _emit(matcher, labels._replace(out=out), list(product.inputs), letters, eqn)


IDIOMS: dict[str, Idiom] = {"dot_general": _product, "transpose": _transposed}
