"""Adds several products to a row of sums in each pass over it, in their old order.

    for k in 0..47: for j in 0..63: y[j] += x[k] * w[k, j]
    ->   for k in 0..11: for j in 0..63: y[j] += x[4 * k] * w[4 * k, j]; and so on to 4 * k + 3

Where the row does not fit in registers, as on a chip without vectors, loading and storing the sums
is otherwise half of the work.
"""

from dataclasses import replace

from unjax.ir.sizes import is_fixed
from unjax.loops import tuning
from unjax.loops.ir import scalar
from unjax.loops.ir.expr import INDEX, Expr
from unjax.loops.ir.statements import Accumulate, Loop, Statement
from unjax.loops.ir.uses import read, substituted
from unjax.loops.ir.walks import loop_pair


def jam_terms(body: list[Statement]) -> list[Statement]:
    result: list[Statement] = []
    for s in body:
        if (pair := loop_pair(s)) and _is_legal(*pair) and _pays(*pair):
            result += _jammed(*pair)
            continue
        if isinstance(s, Loop):
            s.body = jam_terms(s.body)
        result.append(s)
    return result


def _is_legal(terms: Loop, row: Loop) -> bool:
    """Each element of the row has a sum of its own, which no term reads."""
    k, j = terms.variable, row.variable
    is_plain = k.op == j.op == "symbol" and is_fixed(k.low, k.high, j.low, j.high)
    if not is_plain or terms.span or terms.threads or row.span or row.threads or row.locals:
        return False
    match row.body:
        case [Accumulate(targets=(total,), values=(_,), trace=None) as s]:
            is_own = j in total.needs and k not in total.needs and total.buffer not in read(s)
            return is_own and row.order == "any"
    return False


def _pays(terms: Loop, row: Loop) -> bool:
    (s,) = row.body
    assert isinstance(s, Accumulate)
    (value,) = s.values
    is_product = value.op == "mul" and all(x.op == "load" for x in value.args)
    depth, width = terms.variable.extent, row.variable.extent
    is_long = depth >= 2 * tuning.JAMMED_TERMS and width > tuning.LONGEST_UNROLLED_ROW
    is_cached = depth * width * value.dtype.numpy.itemsize <= tuning.LARGEST_JAMMED_BYTES
    return is_product and is_long and is_cached


def _jammed(terms: Loop, row: Loop) -> list[Statement]:
    k, count = terms.variable, tuning.JAMMED_TERMS
    whole, rest = divmod(k.extent, count)

    def one_pass(first: Expr, count: int) -> Loop:
        copies = (substituted(row.body, scalar.Substitution({k: first + n})) for n in range(count))
        return replace(row, body=[s for copy in copies for s in copy])

    block = k.pool.symbol(INDEX, k.attr, (0, whole - 1))
    main = replace(terms, variable=block, body=[one_pass(block * count + k.low, count)])
    return [main, one_pass(k.pool.index(k.high + 1 - rest), rest)] if rest else [main]
