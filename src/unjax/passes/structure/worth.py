"""Inlines the calls that deserve no `def`: all but the repeated ones, and long ones with a meaning.

block(block(x))   ->   the same, with `def block`        double(x), used once   ->   x * 2
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from unjax.analysis.likeness import Likeness, is_weightless
from unjax.ir import Atom, Block, Const, Eqn
from unjax.ops.builder import Builder
from unjax.ops.rewrite import map_blocks, rewrite

# The least number of steps, by the role of the function. None is a call that JAX itself recorded.
_REPEATED = {"module": 2, "user": 2, "library": 3, "jax": 3, None: 3}
_SINGLE = {"module": 8, "user": 10, "library": 24, "jax": 12, None: 12}
_FORMULA = 4  # The same, for one of JAX's functions from a few arrays to one, such as `softmax`.
_PRIVATE = 12  # And for a repeated helper that a library keeps to itself.
_MOST_RESULTS = 8
_MOST_OF_PROGRAM = 0.7  # A function with a greater share is the program itself.


def inline_minor_calls(block: Block) -> Block:
    if not any(eqn.op == "call" for eqn in block.walk()):
        return block
    inliner = _Inliner(_Judge(block))
    inlined = inliner.block(block)
    return inlined if inliner.has_inlined else block


class _Judge:
    """Counts where each function would be called, from the outside in."""

    def __init__(self, program: Block) -> None:
        self._likeness = Likeness()
        self._numbers: dict[Any, int] = {}
        self._steps: dict[Block, int] = {}
        self._members: dict[int, Eqn] = {}  # A callee gets a lower number than its callers.
        self._calls: Counter[int] = Counter()
        self._kept: set[int] = set()
        self._spine = self._spine_of(program)
        self._count(program, 1)
        for function in sorted(self._members, reverse=True):
            call, count = self._members[function], self._calls[function]
            if count and self._is_worth(call, count):
                self._kept.add(function)
            self._count(call.attrs["body"], 1 if function in self._kept else count)

    def keeps(self, call: Eqn) -> bool:
        is_constant = bool(call.inputs) and all(type(x) is Const for x in call.inputs)
        return self._function(call) in self._kept and not is_constant

    def _count(self, block: Block, times: int) -> None:
        pending, seen = [block], {block}
        while pending:
            for eqn in pending.pop().eqns:
                if eqn.op == "call":
                    self._calls[self._function(eqn)] += times
                elif eqn.attrs:
                    fresh = [inner for inner in eqn.blocks() if inner not in seen]
                    seen.update(fresh)
                    pending += fresh

    def _function(self, call: Eqn) -> int:
        """Equal for calls that will probably share a definition, once they are simplified."""
        function = self._number((call.attrs["name"], self._steps_of(call.attrs["body"])))
        self._members.setdefault(function, call)
        return function

    def _steps_of(self, block: Block) -> int:
        if block not in self._steps:
            steps = [self._step(eqn) for eqn in block.eqns if not is_weightless(eqn)]
            self._steps[block] = self._number(tuple(steps))
        return self._steps[block]

    def _step(self, eqn: Eqn) -> Any:
        if eqn.op == "call":
            return self._function(eqn)
        if eqn.op == "dot_general":
            return eqn.op, len(eqn.attrs["lhs_contracting"])
        return eqn.op, *map(self._steps_of, eqn.blocks() if eqn.attrs else ())

    def _number(self, structure: Any) -> int:
        return self._numbers.setdefault(structure, len(self._numbers))

    def _spine_of(self, program: Block) -> set[Eqn]:
        """The calls that are most of the block around them, or of its forward or backward pass."""
        spine: set[Eqn] = set()
        for block in program.nested():
            weights = [self._likeness.weight(eqn) for eqn in block.eqns]
            totals: Counter[bool] = Counter()
            for eqn, weight in zip(block.eqns, weights):
                totals[eqn.origin.backward] += weight
            for eqn, weight in zip(block.eqns, weights):
                if eqn.op == "call" and weight > _MOST_OF_PROGRAM * totals[eqn.origin.backward]:
                    spine.add(eqn)
        return spine

    def _is_worth(self, call: Eqn, count: int) -> bool:
        role, weight = call.attrs["role"], self._likeness.weight(call)
        inputs, outputs = len(call.inputs), len(call.outputs)
        if count > 1:
            # With about one step for each result, as `where` has under `grad`, it is best in place.
            is_private = role in ("library", "jax") and call.attrs["name"].startswith("_")
            for_results = 3 * outputs if role in (None, "library") or is_private else 0
            return weight >= max(_PRIVATE if is_private else _REPEATED[role], for_results)
        if any(type(x) is Const and not x.type.shape for x in call.inputs):
            return False  # In place, what follows from that number can be worked out.
        if weight >= _FORMULA and (_is_formula(call) or (role == "jax" and weight >= 2 * _FORMULA)):
            return True
        # The halves that `grad` makes of a function hand each other long lists of residuals.
        is_tangled = role != "module" and (weight < inputs + 3 * outputs or outputs > _MOST_RESULTS)
        return weight >= _SINGLE[role] and not is_tangled and call not in self._spine


def _is_formula(call: Eqn) -> bool:
    role, eqns = call.attrs["role"], call.attrs["body"].eqns
    is_jax = role == "jax" or (role is None and not any(eqn.origin.frames for eqn in eqns))
    is_public = call.attrs["name"][:1].isalpha() and not call.origin.backward
    gives_floats = [x.type.dtype.is_inexact for x in call.outputs] == [True]
    return is_jax and is_public and gives_floats and len(call.inputs) <= 2


class _Inliner:
    """Goes from the outside in, since a call is judged as it was found."""

    def __init__(self, judge: _Judge) -> None:
        self._judge, self.has_inlined = judge, False
        self._done: dict[Block, Block] = {}

    def block(self, block: Block) -> Block:
        if block not in self._done:
            self._done[block] = rewrite(block, self._equation, nested=False)
        return self._done[block]

    def _equation(self, builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op == "call" and not self._judge.keeps(eqn):
            self.has_inlined = True
            return builder.inline(self.block(eqn.attrs["body"]), eqn.inputs)
        attrs = map_blocks(eqn.attrs, self.block) if eqn.attrs else eqn.attrs
        if attrs is eqn.attrs:
            return None
        builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin))
        return eqn.outputs
