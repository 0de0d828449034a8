"""The one interpreter of calls, loops and branches. A subclass says what the other equations do.

`Evaluator` computes with NumPy, `find_nan` also follows NaNs, and `check` compares each body that
is entered. To count iterations, for example:

    class Counting(Evaluator):
        iterations = 0

        def enter(self, eqn, block, args, turn):
            self.iterations += eqn.op == "scan"
            return super().enter(eqn, block, args, turn)
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ops.control import CALLS, branch_on_cpu, split_at, taken_branch

V = TypeVar("V")
Array = NDArray[Any]
CONTROL_FLOW = frozenset((*CALLS, "scan", "while", "cond", "platform_dependent"))


class Interpreter(ABC, Generic[V]):
    """`V` is a value. It is a NumPy array, unless the last four methods say otherwise."""

    def __init__(self) -> None:
        self._last_uses: dict[Block, dict[Atom, Eqn | None]] = {}

    def run(self, block: Block, args: Sequence[V]) -> Sequence[V]:
        """The results of a block. Each value is let go after its last use."""
        values: dict[Atom, V] = dict(zip(block.params, args))
        if block not in self._last_uses:
            users = [*((eqn, eqn.inputs) for eqn in block.eqns), (None, block.results)]
            self._last_uses[block] = {x: eqn for eqn, xs in users for x in xs if type(x) is Var}
        last_uses = self._last_uses[block]

        def read(atoms: Sequence[Atom]) -> list[V]:
            return [self.from_array(x.value) if isinstance(x, Const) else values[x] for x in atoms]

        for eqn in block.eqns:
            values.update(zip(eqn.outputs, self.step(eqn, read(eqn.inputs))))
            for atom in eqn.inputs:
                if type(atom) is Var and last_uses[atom] is eqn:
                    values.pop(atom, None)
        return read(block.results)

    def step(self, eqn: Eqn, operands: Sequence[V]) -> Sequence[V]:
        """The results of any equation."""
        if eqn.op not in CONTROL_FLOW:
            return self.compute(eqn, operands)
        if eqn.op == "scan":
            return self._scan(eqn, operands)
        if eqn.op == "while":
            return self.until_done(eqn, operands)[0]
        if eqn.op == "cond":
            taken = taken_branch(eqn, self.as_array(operands[0]))
            return self.enter(eqn, eqn.attrs["branches"][taken], operands[1:], taken)
        body = eqn.attrs["body"] if eqn.op in CALLS else eqn.attrs["branches"][branch_on_cpu(eqn)]
        return self.enter(eqn, body, operands, None)

    def enter(self, eqn: Eqn, block: Block, args: Sequence[V], turn: int | None) -> Sequence[V]:
        """Runs a block of the equation once. `turn` is the iteration or the branch."""
        return self.run(block, args)

    def until_done(self, loop: Eqn, operands: Sequence[V]) -> tuple[Sequence[V], int]:
        """The results of a `while`, and the number of its iterations."""
        attrs, turn = loop.attrs, 0
        tested, consts, carry = split_at(operands, attrs["cond_nconsts"], attrs["body_nconsts"])
        while self.as_array(self.enter(loop, attrs["cond"], [*tested, *carry], turn)[0]):
            carry = self.enter(loop, attrs["body"], [*consts, *carry], turn)
            turn += 1
        return carry, turn

    def _scan(self, loop: Eqn, operands: Sequence[V]) -> Sequence[V]:
        attrs = loop.attrs
        consts, carry, xs = split_at(operands, attrs["num_consts"], attrs["num_carry"])
        order, rows = -1 if attrs["reverse"] else 1, []
        for turn in range(attrs["length"])[::order]:
            args = [*consts, *carry, *(self.row(x, turn) for x in xs)]
            carry, ys = split_at(self.enter(loop, attrs["body"], args, turn), len(carry))
            rows.append(ys)
        if rows:
            return [*carry, *map(self.stack, zip(*rows[::order]))]
        types = [var.type for var in loop.outputs[len(carry) :]]
        return [*carry, *(self.from_array(np.empty(x.storage_shape, x.dtype.numpy)) for x in types)]

    @abstractmethod
    def compute(self, eqn: Eqn, operands: Sequence[V]) -> Sequence[V]:
        """The results of an equation that is no call, loop or branch."""

    def from_array(self, array: Array) -> V:
        return array  # type: ignore[return-value]

    def as_array(self, value: V) -> Array:
        return np.asarray(value)

    def row(self, value: V, index: int) -> V:
        return self.from_array(self.as_array(value)[index, ...])

    def stack(self, rows: Sequence[V]) -> V:
        return self.from_array(np.stack(list(map(self.as_array, rows))))
