"""Decides which updates in NumPy output may overwrite their operand instead of a copy.

    y = exp(x); z = y.copy(); z[0] = 1   ->   y = exp(x); y[0] = 1

Each array lies in some buffers: a parameter's, or one that an equation made. An equation may
overwrite an operand if nothing reads those buffers afterwards, and they are the block's own. A
loop, branch or call owns the operands that its blocks overwrite: it takes them over in the same
way, or gets a copy. The decisions are extra attributes; without them, everything is copied.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from unjax.evaluate.rules.idioms import term_for
from unjax.evaluate.views import overwrites_operand, sharing_of
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.sizes import at_most, likely
from unjax.ops.rewrite import last_uses, map_blocks
from unjax.ops.structure import operands_of, results_of

OVERWRITES = "overwrites"  # True: some operand is taken over.
COPY_RESULT = "copy_result"  # True: the result is a view of something that will be overwritten.
COPY_OPERANDS = "copy_operands"  # Positions: blocks overwrite them, but they are needed later.
COPY_CARRY = "copy_carry"  # Positions: the next iteration overwrites them, but they are shared.

Buffers = frozenset[Hashable]
_READ_ONLY = "read-only"  # Among the buffers of a constant or a broadcast.
_GIVE_NEW_ARRAYS = ("get", "swap", "pure_callback", "io_callback")
_SMALL_SHARE = 4  # Views up to this fraction of an array are copied, so that it need not be.


class _Plan(NamedTuple):
    block: Block
    consumed: frozenset[int]  # The parameters that it overwrites.
    results: list[Buffers]  # A parameter's buffer is its position.

    def exclusive(self, count: int) -> list[bool]:
        """For the first results: is it in writable memory of the block, apart from the others?"""
        users = Counter(buffer for buffers in self.results[:count] for buffer in buffers)
        return [all(_is_local(x) and users[x] == 1 for x in each) for each in self.results[:count]]


def _is_local(buffer: Hashable) -> bool:
    return not isinstance(buffer, int | str)


def _is_joined_from_shards(eqn: Eqn, index: int) -> bool:
    shape = eqn.outputs[index].type.shape
    return eqn.op == "shard_map" and eqn.attrs["body"].results[index].type.shape != shape


def plan_updates(block: Block) -> tuple[Block, frozenset[int]]:
    """The marked block, and the results to copy so that the caller gets arrays of its own."""
    plan = _Planner().plan(block)
    seen: set[Hashable] = set()
    shared = set()
    for position, buffers in enumerate(plan.results):
        if all(map(_is_local, buffers)) and seen.isdisjoint(buffers):
            seen |= buffers
        else:
            shared.add(position)
    return plan.block, frozenset(shared)


class _Planner:
    def __init__(self) -> None:
        self._plans: dict[tuple[Block, range], _Plan] = {}

    def plan(self, block: Block, offered: range = range(0)) -> _Plan:
        """`offered` are the parameters that the block may overwrite."""
        if (block, offered) not in self._plans:
            self._plans[block, offered] = _Sweep(self, block, offered).run()
        return self._plans[block, offered]


class _Sweep:
    def __init__(self, planner: _Planner, block: Block, offered: range) -> None:
        self._planner, self._block, self._offered = planner, block, offered
        self._last_use = last_uses(block.eqns, block.results)
        self._position = 0
        self._buffers: dict[Var, Buffers] = {}
        self._residents: dict[Hashable, list[Var]] = {}
        self._views: dict[Var, Eqn] = {}
        self._marks: dict[Eqn, dict[str, Any]] = {}
        self._consumed: set[int] = set()

    def run(self) -> _Plan:
        block = self._block
        for position, param in enumerate(block.params):
            self._place(param, [position])
        for position, eqn in enumerate(block.eqns):
            self._position = position
            self._visit(eqn)
        eqns = tuple(
            Eqn(x.op, x.inputs, x.outputs, {**x.attrs, **self._marks[x]}, x.origin)
            if x in self._marks
            else x
            for x in block.eqns
        )
        results = [self._of(result) for result in block.results]
        return _Plan(Block(block.params, eqns, block.results), frozenset(self._consumed), results)

    def _of(self, atom: Atom) -> Buffers:
        if isinstance(atom, Var) and atom in self._buffers:
            return self._buffers[atom]
        return frozenset([_READ_ONLY] if atom.type.storage_shape else [])

    def _place(self, var: Var, buffers: Iterable[Hashable]) -> None:
        # No rule gives a scalar that is a view of a larger array, and none overwrites a scalar.
        if var.type.storage_shape:
            self._reside(var, buffers)

    def _reside(self, var: Var, buffers: Iterable[Hashable]) -> None:
        self._buffers[var] = frozenset(buffers)
        for buffer in self._buffers[var] - {_READ_ONLY}:
            self._residents.setdefault(buffer, []).append(var)

    def _mark(self, eqn: Eqn, **attrs: Any) -> None:
        self._marks.setdefault(eqn, {}).update(attrs)

    def _visit(self, eqn: Eqn) -> None:
        if eqn.op in ("scan", "while"):
            return self._loop(eqn)
        if eqn.op == "repeat":
            return self._repeat(eqn)
        if eqn.op in ("cond", "call"):
            return self._branches(eqn)
        if eqn.attrs and eqn.blocks():
            self._mark(eqn, **map_blocks(eqn.attrs, lambda x: self._planner.plan(x).block))
        term = term_for(eqn)
        if term is None:
            return self._unknown(eqn)
        if overwrites_operand(term):
            self._take(eqn, 0)
        operand, read_only = sharing_of(term)
        for output in eqn.outputs:
            buffers = {output} if operand is None else self._of(operand) or {_READ_ONLY}
            self._place(output, [*buffers, *[_READ_ONLY] * read_only])
        if operand is not None and len(eqn.outputs) == 1:
            self._views[eqn.output] = eqn

    def _unknown(self, eqn: Eqn) -> None:
        """Of the other families' results, even a scalar may be a view."""
        anything = self._anything(eqn)
        for index, output in enumerate(eqn.outputs):
            if eqn.op in _GIVE_NEW_ARRAYS or _is_joined_from_shards(eqn, index):
                self._place(output, [output])
            elif output.type.storage_shape or len(anything) > 2:
                self._reside(output, anything)

    def _anything(self, eqn: Eqn) -> Buffers:
        """The buffers of a result about which nothing is known."""
        return frozenset([eqn, _READ_ONLY]).union(*map(self._of, eqn.inputs))

    def _take(self, eqn: Eqn, position: int) -> bool:
        """Hands an operand over to the equation, if that is safe."""
        x = eqn.inputs[position]
        buffers = self._of(x)
        if not isinstance(x, Var) or not buffers or self._last_use[x] > self._position:
            return False
        if eqn.inputs.count(x) > 1 or not all(_is_local(b) or b in self._offered for b in buffers):
            return False
        others = {var for buffer in buffers for var in self._alive(buffer) if var is not x}
        small = sum(likely(y.type.size) for y in others) * _SMALL_SHARE <= likely(x.type.size)
        if not small or not others <= self._views.keys():
            return False
        for view in others:
            self._mark(self._views[view], **{COPY_RESULT: True})
            self._reside(view, [(view, "copy")])
        self._consumed.update(buffer for buffer in buffers if isinstance(buffer, int))
        self._mark(eqn, **{OVERWRITES: True})
        return True

    def _alive(self, buffer: Hashable) -> list[Var]:
        alive = self._residents[buffer] = [
            var
            for var in self._residents[buffer]
            if self._last_use.get(var, -1) >= self._position and buffer in self._buffers[var]
        ]
        return alive

    def _hand_over(self, eqn: Eqn, positions: Iterable[int]) -> None:
        copies = tuple(position for position in sorted(positions) if not self._take(eqn, position))
        self._mark(eqn, **{COPY_OPERANDS: copies})

    def _loop(self, eqn: Eqn) -> None:
        attrs = eqn.attrs
        if eqn.op == "scan":
            skipped, first, count = 0, attrs["num_consts"], attrs["num_carry"]
        else:
            skipped, first, count = attrs["cond_nconsts"], attrs["body_nconsts"], len(eqn.outputs)
            self._mark(eqn, cond=self._planner.plan(attrs["cond"]).block)
        plan = self._planner.plan(attrs["body"], range(first, first + count))
        exclusive = plan.exclusive(count)
        shared = [i for i in range(count) if first + i in plan.consumed and not exclusive[i]]
        self._mark(eqn, body=plan.block, **{COPY_CARRY: tuple(shared)})
        self._hand_over(eqn, [skipped + position for position in plan.consumed])
        anything = self._anything(eqn)
        for index, output in enumerate(eqn.outputs):
            if (
                index >= count
                or first + index in plan.consumed
                or (exclusive[index] and at_most(1, attrs.get("length", 0)))
            ):
                self._place(output, [output])
            elif exclusive[index] or plan.results[index] == {first + index}:
                self._place(output, [output, *self._of(eqn.inputs[skipped + first + index])])
            else:
                self._place(output, anything)

    def _repeat(self, eqn: Eqn) -> None:
        """A row of results is kept as it is, so it must not share memory that is overwritten."""
        consts, carry, rows = operands_of(eqn)
        first, count = len(consts), len(carry)
        plans = [self._planner.plan(x, range(first, first + count)) for x in eqn.attrs["bodies"]]
        consumed = frozenset[int]().union(*(plan.consumed for plan in plans))
        exclusive = [plan.exclusive(len(plan.results)) for plan in plans] if consumed else []
        shared = [at - first for at in consumed if not all(x[at - first] for x in exclusive)]
        self._mark(eqn, bodies=tuple(x.block for x in plans), **{COPY_CARRY: tuple(shared)})
        self._hand_over(eqn, consumed)
        fixed, carried = list(map(self._of, consts)), list(map(self._of, carry))
        for plan, operands, outputs in zip(plans, rows, results_of(eqn).rows):
            given = enumerate([*fixed, *carried, *map(self._of, operands)])
            results = _seen_from_outside([plan], {at: x for at, x in given if at not in consumed})
            carried = results[:count]
            for output, buffers in zip(outputs, results[count:]):
                self._place(output, buffers)
        for output, buffers in zip(eqn.outputs, carried):
            self._place(output, buffers)

    def _branches(self, eqn: Eqn) -> None:
        skipped = int(eqn.op == "cond")
        operands = eqn.inputs[skipped:]
        blocks: Sequence[Block] = eqn.attrs["branches"] if skipped else [eqn.attrs["body"]]
        plans = [self._planner.plan(block, range(len(operands))) for block in blocks]
        marked = tuple(plan.block for plan in plans)
        self._mark(eqn, **({"branches": marked} if skipped else {"body": marked[0]}))
        consumed = frozenset[int]().union(*(plan.consumed for plan in plans))
        self._hand_over(eqn, [skipped + position for position in consumed])
        given = {at: self._of(x) for at, x in enumerate(operands) if at not in consumed}
        for output, buffers in zip(eqn.outputs, _seen_from_outside(plans, given)):
            self._place(output, buffers)


def _seen_from_outside(plans: Sequence[_Plan], operands: Mapping[Any, Buffers]) -> list[Buffers]:
    """The buffers of the results of any of these blocks. Those that they made are new ones."""
    renamed: dict[Hashable, Buffers] = {_READ_ONLY: frozenset([_READ_ONLY]), **operands}
    results = []
    for each in zip(*(plan.results for plan in plans)):
        inner = frozenset[Hashable]().union(*each)
        outer = [renamed.setdefault(buffer, frozenset([object()])) for buffer in inner]
        results.append(frozenset[Hashable]().union(*outer))
    return results
