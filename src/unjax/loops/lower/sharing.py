"""Finds the values of a block that have several users, are overwritten, or are compared."""

from collections.abc import Callable
from dataclasses import dataclass, field

from unjax.ir import Block, Eqn, Var
from unjax.ops.spec import Trait
from unjax.ops.table import having

_UPDATES = ("dynamic_update_slice", "scatter")
_LOOPS = ("scan", "while")
_TESTS = ("eq", "ne")
_RANKINGS = (
    "reduce_max",
    "reduce_min",
    "reduce_window_max",
    "reduce_window_min",
    "cummax",
    "cummin",
)
_MOVES = having(Trait.MOVES) | {"select_n"}


@dataclass(slots=True)
class Sharing:
    # Values that would be computed more than once if each user inlined them.
    shared: set[Var] = field(default_factory=set)
    # Values whose memory a later equation would like to take over.
    overwritten: set[Var] = field(default_factory=set)
    # Floats that are tested for equality, as the gradient of a maximum does.
    tested: set[Var] = field(default_factory=set)
    # Floats whose extremes are taken: a softmax counts on `x - max(x)` being 0 at the maximum.
    ranked: set[Var] = field(default_factory=set)


def find_sharing(block: Block, is_elementwise: Callable[[Eqn], bool]) -> Sharing:
    """Elementwise users that end up in one expression count as one user: they compute it once."""
    sharing = Sharing()
    users: dict[Var, Var | tuple[Eqn | None, int]] = {}

    def use(var: Var, user: Var | tuple[Eqn | None, int]) -> None:
        if users.setdefault(var, user) != user:
            sharing.shared.add(var)

    for position, result in enumerate(block.results):
        if isinstance(result, Var):
            use(result, (None, position))
    for eqn in reversed(block.eqns):
        region = None
        if is_elementwise(eqn):
            user = users.get(eqn.output)
            inlined = isinstance(user, Var) and eqn.output not in sharing.shared
            region = user if inlined else eqn.output
        if eqn.op == "tiled":
            _note_in_tiles(sharing, eqn, find_sharing(eqn.attrs["body"], is_elementwise))
        for position, atom in enumerate(eqn.inputs):
            if isinstance(atom, Var):
                use(atom, region or (eqn, position))
                if atom.type.dtype.is_inexact:
                    _note_comparisons(sharing, eqn, atom)
                if eqn.op in _LOOPS or (eqn.op in _UPDATES and position == 0):
                    sharing.overwritten.add(atom)
    return sharing


def _note_in_tiles(sharing: Sharing, eqn: Eqn, inner: Sharing) -> None:
    for noted, inside in ((sharing.tested, inner.tested), (sharing.ranked, inner.ranked)):
        pairs = zip(eqn.inputs, eqn.attrs["body"].params)
        noted.update(x for x, param in pairs if param in inside and isinstance(x, Var))


def _note_comparisons(sharing: Sharing, eqn: Eqn, operand: Var) -> None:
    for noted, ops in ((sharing.tested, _TESTS), (sharing.ranked, _RANKINGS)):
        if eqn.op in ops or (eqn.op in _MOVES and not noted.isdisjoint(eqn.outputs)):
            noted.add(operand)
