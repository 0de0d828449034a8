"""Tells `simplify` which calls stay functions in Python output: repeated ones and long ones.

block(block(x))   ->   the same, with `def block`        double(x), used once   ->   x * 2
"""

from collections import Counter
from collections.abc import Callable

from unjax.ir import Block, Eqn

_SMALLEST_REPEATED = 3  # Equations in a function that is called from several places.
_SMALLEST_SINGLE = 12  # Equations in one that is called once.
_EQUATIONS_PER_VALUE = 4  # And for each of its parameters and results.


def worth_a_function(block: Block) -> Callable[[Eqn], bool]:
    """For `simplify`: keeps calls that repeat, and large ones that are not the whole program."""
    calls = [eqn for eqn in block.walk() if eqn.op == "call"]
    repeats = Counter(map(_callee, calls))
    wrappers = {_callee(inner.eqns[0]) for inner in block.nested() if _only_calls(inner)}

    def keep(eqn: Eqn) -> bool:
        size, callee = sum(1 for _ in eqn.attrs["body"].walk()), _callee(eqn)
        if repeats[callee] > 1:
            # A function with about one step for each of its results, as `where` has under `grad`,
            # is shorter in place.
            return size >= max(_SMALLEST_REPEATED, 2 * len(eqn.outputs))
        # The halves that `grad` makes of a function hand each other long lists of residuals.
        is_tangled = size < _EQUATIONS_PER_VALUE * (len(eqn.inputs) + len(eqn.outputs))
        return size >= _SMALLEST_SINGLE and not is_tangled and callee not in wrappers

    return keep


def _callee(eqn: Eqn) -> tuple[object, ...]:
    """Enough to tell calls apart, and unchanged when their bodies are simplified."""
    return eqn.attrs["name"], *(param.type.plain() for param in eqn.attrs["body"].params)


def _only_calls(block: Block) -> bool:
    return len(block.eqns) == 1 and block.eqns[0].op == "call"
