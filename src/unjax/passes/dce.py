"""Removes dead code, down to the unused results and operands of loops and branches.

x, n = scan((x, n) -> (sin(x), n + 1)); return x   ->   x = scan(x -> sin(x)); return x
"""

from collections.abc import Sequence
from itertools import compress
from typing import TypeVar

from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.links import Removal, note_removal
from unjax.ops.control import split_at
from unjax.ops.handover import all_links
from unjax.ops.rewrite import map_blocks
from unjax.ops.table import ARRAY_OPS, has_effects

T = TypeVar("T")
Mask = tuple[bool, ...]


def eliminate_dead_code(block: Block) -> Block:
    """The block, with the same parameters and results, less what neither they nor effects need."""
    return _Pruner().whole(block)


def _kept(items: Sequence[T], mask: Sequence[bool]) -> tuple[T, ...]:
    return tuple(compress(items, mask))


def _either(*masks: Sequence[bool]) -> Mask:
    return tuple(map(any, zip(*masks, strict=True)))


def _with_params(block: Block, mask: Sequence[bool]) -> Block:
    return block if all(mask) else Block(_kept(block.params, mask), block.eqns, block.results)


class _Pruner:
    def __init__(self) -> None:
        self._done: dict[tuple[Block, Mask], tuple[Block, Mask]] = {}

    def whole(self, block: Block) -> Block:
        return self._prune(block, (True,) * len(block.results))[0]

    def _prune(self, block: Block, wanted: Mask) -> tuple[Block, Mask]:
        """The block with only the wanted results, and which of its parameters it still uses."""
        if (block, wanted) not in self._done:
            results = _kept(block.results, wanted)
            live: set[Atom] = {x for x in results if type(x) is Var}
            eqns = []
            for eqn in reversed(block.eqns):
                if live.isdisjoint(eqn.outputs) and not has_effects(eqn):
                    if eqn.origin.links or eqn.op == "call":
                        note_removal(all_links([eqn]), Removal.UNUSED)
                    continue
                if eqn.op not in ARRAY_OPS:
                    eqn = self._inside(eqn, tuple(output in live for output in eqn.outputs))
                eqns.append(eqn)
                live.update([x for x in eqn.inputs if type(x) is Var])
            used = tuple(param in live for param in block.params)
            self._done[block, wanted] = Block(block.params, tuple(reversed(eqns)), results), used
        return self._done[block, wanted]

    def _inside(self, eqn: Eqn, wanted: Mask) -> Eqn:
        if eqn.op == "scan":
            return self._scan(eqn, wanted)
        if eqn.op == "while":
            return self._while(eqn, wanted)
        if eqn.op in ("cond", "platform_dependent"):
            return self._branches(eqn, wanted)
        # A call keeps its results, so that all the calls of one function go on sharing it.
        attrs = map_blocks(eqn.attrs, self.whole)
        return (
            eqn if attrs is eqn.attrs else Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin)
        )

    def _loop_body(self, body: Block, first: int, carry: Mask, rest: Mask) -> tuple[Block, Mask]:
        """Prunes until each carried value that the body reads is also one that it hands on."""
        while True:
            pruned, used = self._prune(body, carry + rest)
            grown = _either(carry, used[first : first + len(carry)])
            if grown == carry:
                return pruned, (*used[:first], *carry, *used[first + len(carry) :])
            carry = grown

    def _scan(self, eqn: Eqn, wanted: Mask) -> Eqn:
        first, count = eqn.attrs["num_consts"], eqn.attrs["num_carry"]
        body, used = self._loop_body(eqn.attrs["body"], first, wanted[:count], wanted[count:])
        consts, carry, _ = split_at(used, first, count)
        attrs = {**eqn.attrs, "body": _with_params(body, used)}
        attrs |= {"num_consts": sum(consts), "num_carry": sum(carry)}
        outputs = _kept(eqn.outputs, [*carry, *wanted[count:]])
        return Eqn(eqn.op, _kept(eqn.inputs, used), outputs, attrs, eqn.origin)

    def _while(self, eqn: Eqn, wanted: Mask) -> Eqn:
        cond, cond_used = self._prune(eqn.attrs["cond"], (True,))
        for_cond, tested = split_at(cond_used, eqn.attrs["cond_nconsts"])
        first = eqn.attrs["body_nconsts"]
        body, used = self._loop_body(eqn.attrs["body"], first, _either(wanted, tested), ())
        attrs = {
            "cond": _with_params(cond, [*for_cond, *used[first:]]),
            "body": _with_params(body, used),
            "cond_nconsts": sum(for_cond),
            "body_nconsts": sum(used[:first]),
        }
        inputs = _kept(eqn.inputs, [*for_cond, *used])
        return Eqn(eqn.op, inputs, _kept(eqn.outputs, used[first:]), attrs, eqn.origin)

    def _branches(self, eqn: Eqn, wanted: Mask) -> Eqn:
        branches, masks = zip(*(self._prune(branch, wanted) for branch in eqn.attrs["branches"]))
        used = _either(*masks)
        attrs = {**eqn.attrs, "branches": tuple(_with_params(branch, used) for branch in branches)}
        inputs = _kept(eqn.inputs, (True, *used) if eqn.op == "cond" else used)
        return Eqn(eqn.op, inputs, _kept(eqn.outputs, wanted), attrs, eqn.origin)
