"""The type of a decomposition: a function that rewrites one equation as simpler ones."""

from collections.abc import Callable, Sequence

from unjax.ir import Atom, Eqn
from unjax.ops.builder import Builder

# Emits equations that compute the results of the given one, and returns those results. Where it
# does not apply it returns None, or raises CannotExpress to say why; what it emitted is dropped.
Decomposition = Callable[[Builder, Eqn], Sequence[Atom] | None]


def pass_through(_: Builder, eqn: Eqn) -> Sequence[Atom]:
    """The decomposition of an operation whose results are its operands."""
    return eqn.inputs
