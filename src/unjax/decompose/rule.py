"""What a decomposition is."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder

# Emits equations that compute the results of the given one, and returns those results. Where it
# does not apply it returns None, or raises CannotExpress to say why; what it emitted is dropped.
Decomposition = Callable[[Builder, Eqn], Sequence[Atom] | None]


class Stage(NamedTuple):
    """A rewrite that must see a whole program at once, such as turning references into values."""

    needed_by: Callable[[Eqn], bool]  # It runs if such an equation is left, and is not kept.
    run: Callable[[Block], Block]
