"""Estimates how long expressions and loops take, counted in additions."""

from collections.abc import Callable, Iterable, Sequence

from unjax.ir import DType
from unjax.ir.sizes import likely
from unjax.loops import tuning
from unjax.loops.ir.expr import Expr, walk
from unjax.loops.ir.statements import Loop, Statement
from unjax.loops.ir.uses import operands

# The cost of an elementwise operation, where 1 is an addition.
Cost = Callable[[str, DType], int]

_FREE = frozenset(["const", "symbol", "affine", "from_index", "to_index", "table"])
_REMEMBERED = 256
_UNIT = frozenset(["load", "least", "greatest", "negative", "zero", "select", "pick"])


def cost_of_node(node: Expr, cost: Cost) -> int:
    if node.op in _FREE or node.op in _UNIT:
        return node.op in _UNIT
    divides = node.op in ("quotient", "remainder")
    return tuning.INDEX_DIVISION_COST if divides else cost(node.op, node.args[0].dtype)


def cost_of(roots: Iterable[Expr], cost: Cost) -> int:
    return sum(cost_of_node(node, cost) for node in walk(roots))


class GrowingCosts:
    """`cost_of`, without a new walk over the recent expressions that a new one is made of."""

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._units: dict[Expr, set[int]] = {}  # A number for each unit of cost in it.

    def __call__(self, root: Expr) -> int:
        known = self._units
        if root not in known:
            nodes = list(walk([root], skip=known))
            parts = (known[x] for x in {x for node in nodes for x in node.args} if x in known)
            own = (x.number << 16 | k for x in nodes for k in range(cost_of_node(x, self._cost)))
            known[root] = set(own).union(*parts)
            if len(known) > _REMEMBERED:
                del known[next(iter(known))]
        return len(known[root])


def work(body: Sequence[Statement], cost: Cost, steps: Callable[[int], int] = likely) -> int:
    """About how many additions some statements are worth. `steps` counts those of an extent."""
    loops = [s for s in body if isinstance(s, Loop)]
    own = cost_of([expr for s in body for expr in operands(s)], cost) + len(body)
    return own + sum(steps(loop.variable.extent) * work(loop.body, cost, steps) for loop in loops)
