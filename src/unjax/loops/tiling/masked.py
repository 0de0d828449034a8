"""Recognises a `while` under `vmap`: it runs while any member is active, and holds the rest still.

Such a loop gives the same results if each tile of the batch stops when its own members have.
"""

from collections.abc import Callable, Hashable, Sequence

from unjax.ir import Atom, Block, Const, Eqn
from unjax.ops.control import split_at

_DEEPEST_OUTSIDE = 8  # Of the equations that were moved out of the loop, and so are compared too.


def masked_test(loop: Eqn, producer: Callable[[Atom], Eqn | None]) -> Eqn | None:
    """The condition's `reduce_or`, if each carried element stays the same where that is false."""
    cond, body = loop.attrs["cond"], loop.attrs["body"]
    test = next((x for x in cond.eqns if x.outputs == cond.results and x.op == "reduce_or"), None)
    if test is None:
        return None
    for_cond, for_body, _ = split_at(
        loop.inputs, loop.attrs["cond_nconsts"], loop.attrs["body_nconsts"]
    )
    formulas = _Formulas(producer)
    active = formulas.of_block(cond, for_cond)(test.inputs[0])
    in_body, made_by = (
        formulas.of_block(body, for_body),
        {y: x for x in body.eqns for y in x.outputs},
    )

    def is_held(old: Atom, new: Atom) -> bool:
        choice = made_by.get(new)
        if choice is None or choice.op != "select_n" or choice.inputs[1] is not old:
            return new is old
        mask, spread = choice.inputs[0], made_by.get(choice.inputs[0])
        if in_body(mask) != active and spread is not None and spread.op == "broadcast_in_dim":
            mask = spread.inputs[0]
            if spread.attrs["broadcast_dimensions"] != tuple(range(mask.type.ndim)):
                return False
        return in_body(mask) == active

    return test if all(map(is_held, body.params[len(for_body) :], body.results)) else None


class _Formulas:
    """Gives values the same number if they are computed in the same way."""

    def __init__(self, producer: Callable[[Atom], Eqn | None]) -> None:
        self._producer = producer
        self._numbers: dict[Hashable, int] = {}

    def _number(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _result(self, eqn: Eqn, atom: Atom, operands: Sequence[int]) -> int:
        place = next(at for at, x in enumerate(eqn.outputs) if x is atom)
        return self._number((eqn.op, tuple(eqn.attrs.items()), place, *operands))

    def _outside(self, atom: Atom, depth: int = 0) -> int:
        if isinstance(atom, Const):
            return self._number((atom.type.dtype, atom.type.shape, atom.value.tobytes()))
        eqn = self._producer(atom)
        if eqn is None or eqn.blocks() or depth == _DEEPEST_OUTSIDE or len(eqn.inputs) > 2:
            return self._number(atom)
        if any(x.type.ref for x in eqn.inputs):
            return self._number(atom)
        return self._result(eqn, atom, [self._outside(x, depth + 1) for x in eqn.inputs])

    def of_block(self, block: Block, consts: Sequence[Atom]) -> Callable[[Atom], int]:
        carry = (self._number(at) for at in range(len(block.params) - len(consts)))
        known: dict[Atom, int] = dict(zip(block.params, [*map(self._outside, consts), *carry]))

        def number(atom: Atom) -> int:
            return known[atom] if atom in known else self._outside(atom)

        for eqn in block.eqns:
            operands = list(map(number, eqn.inputs))
            known.update((x, self._result(eqn, x, operands)) for x in eqn.outputs)
        return number
