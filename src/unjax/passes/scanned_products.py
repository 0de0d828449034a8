"""Multiplies all the rows that a scan takes by a fixed matrix at once, before the scan.

    for t: h = f(h, x[t] @ w)   ->   p = x @ w; for t: h = f(h, p[t])

One large product reads `w` once and has threads, where each small one would read all of it.
"""

from collections.abc import Mapping, Sequence

from unjax.ir import Atom, Block, Eqn
from unjax.ir.sizes import is_fixed
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite

_FEWEST_STEPS = 8
_SMALLEST_MATRIX = 1 << 12  # A smaller one stays in the first-level cache.
_MOST_ROWS = 16  # A step with more makes good use of the matrix by itself.
_LARGEST_RESULT_BYTES = 1 << 24


def multiply_before_scans(block: Block) -> Block:
    return rewrite(block, _with_products_first)


def _with_products_first(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    if eqn.op != "scan" or not is_fixed(length := eqn.attrs["length"]) or length < _FEWEST_STEPS:
        return None
    body, count = eqn.attrs["body"], eqn.attrs["num_consts"]
    pairs = list(zip(body.params, eqn.inputs))
    consts: dict[Atom, Atom] = dict(pairs[:count])
    rows: dict[Atom, Atom] = {
        param: x
        for param, x in pairs[count + eqn.attrs["num_carry"] :]
        if not builder.producer(x, "rows")
    }
    moved = [x for x in body.eqns if _pays(x, consts, rows, length)]
    if not moved:
        return None
    stacks = [_for_all_steps(builder, x, consts, rows) for x in moved]
    params = (*body.params, *(x.output for x in moved))
    rest = Block(params, tuple(x for x in body.eqns if x not in moved), body.results)
    attrs = {**eqn.attrs, "body": rest}
    builder.append(Eqn("scan", (*eqn.inputs, *stacks), eqn.outputs, attrs, eqn.origin))
    return eqn.outputs


def _pays(eqn: Eqn, consts: Mapping[Atom, Atom], rows: Mapping[Atom, Atom], length: int) -> bool:
    if eqn.op != "dot_general" or eqn.attrs["lhs_batch"]:
        return False
    row, matrix = eqn.inputs if eqn.inputs[0] in rows else eqn.inputs[::-1]
    if row not in rows or matrix not in consts or not (row.type.is_fixed and matrix.type.is_fixed):
        return False
    # With m rows, these sizes are m k, m n and k n.
    is_few = row.type.size * eqn.output.type.size <= _MOST_ROWS**2 * matrix.type.size
    fits = length * eqn.output.type.nbytes <= _LARGEST_RESULT_BYTES
    return is_few and fits and matrix.type.size >= max(_SMALLEST_MATRIX, eqn.output.type.size * 8)


def _for_all_steps(
    builder: Builder, eqn: Eqn, consts: Mapping[Atom, Atom], rows: Mapping[Atom, Atom]
) -> Atom:
    lhs, rhs = (rows.get(x) or consts[x] for x in eqn.inputs)
    key = "lhs_contracting" if eqn.inputs[0] in rows else "rhs_contracting"
    builder.origin = eqn.origin
    attrs = {**eqn.attrs, key: tuple(axis + 1 for axis in eqn.attrs[key])}
    product = builder.emit("dot_general", lhs, rhs, **attrs)
    if eqn.inputs[0] in rows:
        return product
    steps = lhs.type.ndim - len(attrs["lhs_contracting"])
    order = sorted(range(product.type.ndim), key=lambda axis: axis != steps)
    return builder.emit("transpose", product, permutation=order)
