"""Runs a block on `Facts` in place of arrays.

A loop whose steps are known is followed step by step. Any other is repeated until nothing changes.
An operation without a rule makes all of its results depend on all of its operands, which is safe.
"""

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csr_array

from unjax.decompose import decompose, lower
from unjax.decompose.state import uses_references
from unjax.errors import CannotExpress, UnjaxError
from unjax.evaluate.evaluator import Evaluator
from unjax.evaluate.interpreter import Array, Interpreter
from unjax.ir import Block, Eqn, Type
from unjax.ops.control import split_at
from unjax.ops.elementwise import POINTWISE
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS
from unjax.ops.spec import Trait
from unjax.ops.table import ARRAY_OPS, having
from unjax.passes.dce import eliminate_dead_code
from unjax.sparse.pattern import indexing, mixing, products
from unjax.sparse.pattern.elementwise import pointwise
from unjax.sparse.pattern.facts import Facts, are_same, assembled, either

_RULES: dict[str, Callable[..., Facts]] = {
    "dynamic_slice": indexing.dynamic_slice,
    "dynamic_update_slice": indexing.dynamic_update_slice,
    "gather": indexing.gather,
    "scatter": indexing.scatter,
    "dot_general": products.dot_general,
    "conv_general_dilated": products.convolution,
}
_MOVES = having(Trait.MOVES) - _RULES.keys()
# With results that are no floats, these have one right answer.
_COUNTING = frozenset((*REDUCTIONS, *CUMULATIVE, "argmax", "argmin", "dot_general", *POINTWISE))
# After this many steps, a loop in which only values still change is taken to go on for ever.
_PATIENCE = 10_000


class TooDenseError(UnjaxError):
    """A matrix has more nonzeros than its user can take."""


def dependence_matrix(block: Block, count: int, most: int) -> csr_array:
    """The rows are the results' elements, and the columns those of the last `count` parameters."""
    block = eliminate_dead_code(lower(block, lambda eqn: not uses_references(eqn)))
    args, columns = [Facts()] * (len(block.params) - count), 0
    for type in block.param_types[len(args) :]:
        own = (frozenset([at]) for at in range(columns, columns + type.size))
        args.append(Facts(np.fromiter(own, object, type.size).reshape(type.shape)))
        columns += type.size
    with np.errstate(all="ignore"):
        results = Dependence().run(block, args)
    rows = [row for x, type in zip(results, block.result_types) for row in x.filled(type)[0].flat]
    starts = np.cumsum([0, *map(len, rows)])
    if starts[-1] > most:
        raise TooDenseError(f"it has {starts[-1]:,} nonzeros, and the limit is {most:,}")
    indices = np.fromiter(itertools.chain.from_iterable(rows), np.int64, starts[-1])
    return csr_array((np.ones(len(indices), bool), indices, starts), (len(rows), columns))


class Dependence(Interpreter[Facts]):
    def __init__(self) -> None:
        super().__init__()
        self._evaluator = Evaluator()
        self._positions = functools.cache(indexing.positions_through)
        self._decomposed = functools.cache(_decomposed)

    def from_array(self, array: Array) -> Facts:
        return Facts.of_constant(array)

    def as_array(self, value: Facts) -> Array:
        return np.asarray(value.values)

    def row(self, value: Facts, index: int) -> Facts:
        return value.map(lambda array: array[index, ...])

    def step(self, eqn: Eqn, operands: Sequence[Facts]) -> Sequence[Facts]:
        if any(x.type.dtype.kind == "k" for x in eqn.inputs):  # Their data has one more axis.
            operands = [
                Facts() if y.type.dtype.kind == "k" else x for x, y in zip(operands, eqn.inputs)
            ]
        if eqn.op == "cond" and operands[0].exactly() is None:
            branches = (self.run(branch, operands[1:]) for branch in eqn.attrs["branches"])
            types = [x.type for x in eqn.outputs]
            return functools.reduce(
                lambda x, y: list(map(either, x, y, types)), map(list, branches)
            )
        if eqn.op in ("scan", "while"):
            return (self._scanned if eqn.op == "scan" else self._repeated)(eqn, operands)
        return super().step(eqn, operands)

    def run(self, block: Block, args: Sequence[Facts]) -> Sequence[Facts]:
        results = zip(super().run(block, args), block.result_types)
        return [Facts() if type.dtype.kind == "k" else x for x, type in results]

    def compute(self, eqn: Eqn, operands: Sequence[Facts]) -> Sequence[Facts]:
        has_sources = any(x.sources is not None for x in operands)
        if has_sources and uses_references(eqn):
            raise CannotExpress(f"a derivative goes into a reference at {eqn.origin.place}")
        if operands and all(x.is_blank for x in operands):
            return [Facts()] * len(eqn.outputs)
        if not has_sources and (values := self._evaluated(eqn, operands)):
            return values
        if eqn.op in POINTWISE:
            knows = self._evaluator.knows(eqn) or eqn.op == "select_n"
            given = operands if knows else [Facts(x.sources) for x in operands]
            return [pointwise(eqn, given, self._evaluator.compute)]
        if eqn.op in _MOVES:
            return [indexing.moved(eqn, operands, each) for each in self._positions(eqn)]
        if eqn.op in _RULES and all(x.type.size for x in (*eqn.inputs[:1], eqn.output)):
            return [_RULES[eqn.op](eqn, *operands)]
        if eqn.op in mixing.RULES:
            return mixing.RULES[eqn.op](eqn, operands)
        if (has_sources or eqn.op not in ARRAY_OPS) and (block := self._decomposed(eqn)):
            return self.run(block, operands)
        return mixing.everything(eqn, operands)

    def _evaluated(self, eqn: Eqn, operands: Sequence[Facts]) -> list[Facts] | None:
        """The results of an operation that computes indices from known values."""
        is_sum = eqn.op == "scatter" and eqn.attrs["combine"] == "add"
        counts = (eqn.op in _COUNTING or is_sum) and not eqn.output.type.dtype.is_inexact
        if not (counts or eqn.op == "iota" or (eqn.op == "sort" and eqn.attrs["is_stable"])):
            return None
        values = [y for x in operands if (y := x.exactly()) is not None]
        if len(values) < len(operands) or not self._evaluator.knows(eqn):
            return None
        return list(map(Facts.of_constant, self._evaluator.compute(eqn, values)))

    def _repeated(self, loop: Eqn, operands: Sequence[Facts]) -> Sequence[Facts]:
        attrs, types = loop.attrs, [x.type for x in loop.outputs]
        tested, consts, carry = split_at(operands, attrs["cond_nconsts"], attrs["body_nconsts"])
        for _ in range(_PATIENCE):
            goes_on = self.run(attrs["cond"], [*tested, *carry])[0].exactly()
            if goes_on is None:
                break
            if not goes_on:
                return carry
            carry = self.run(attrs["body"], [*consts, *carry])
        return _settled(lambda x: self.run(attrs["body"], [*consts, *x]), carry, types)[0]

    def _scanned(self, loop: Eqn, operands: Sequence[Facts]) -> Sequence[Facts]:
        attrs, body, length = loop.attrs, loop.attrs["body"], loop.attrs["length"]
        consts, carry, xs = split_at(operands, attrs["num_consts"], attrs["num_carry"])
        types, row_types = split_at(body.result_types, len(carry))
        rows, blanks = list[Sequence[Facts]](), [Facts()] * len(xs)
        for turn in reversed(range(length)) if attrs["reverse"] else range(length):
            args = [*consts, *carry, *(self.row(x, turn) for x in xs)]
            before, (carry, ys) = carry, split_at(self.run(body, args), len(carry))
            rows.append(ys)
            if _has_stopped(before, carry, xs, types, len(rows) >= _PATIENCE):
                carry, ys = _settled(lambda x: self.run(body, [*consts, *x, *blanks]), carry, types)
                rows += [ys] * (length - len(rows) if ys else 0)
                break
        columns = zip(*(rows[::-1] if attrs["reverse"] else rows))
        stacked = [assembled(x, [y] * length, _stacked) for x, y in zip(columns, row_types)]
        return [*carry, *(stacked or [Facts()] * len(row_types))]


def _stacked(*rows: Array) -> Array:
    return np.stack(rows)


def _has_stopped(
    before: Sequence[Facts],
    after: Sequence[Facts],
    xs: Sequence[Facts],
    types: Sequence[Type],
    is_late: bool,
) -> bool:
    """Whether the later steps of a scan are like this one. Late in it, values no longer count."""
    if is_late:
        before, after, xs = ([Facts(x.sources) for x in each] for each in (before, after, xs))
    order = sorted(range(len(types)), key=lambda at: types[at].size)  # A counter tells at once.
    is_same = (are_same(before[at], after[at], types[at]) for at in order)
    return all(x.is_blank for x in xs) and all(is_same)


def _settled(
    step: Callable[[Sequence[Facts]], Sequence[Facts]],
    carry: Sequence[Facts],
    types: Sequence[Type],
) -> tuple[Sequence[Facts], Sequence[Facts]]:
    """What holds after any number of steps, for the carry and for the other results."""
    while True:
        after, others = split_at(step(carry), len(carry))
        merged = list(map(either, carry, after, types))
        if all(map(are_same, carry, merged, types)):
            return carry, others
        carry = merged


def _decomposed(eqn: Eqn) -> Block | None:
    try:
        return decompose(eqn)
    except CannotExpress:
        return None
