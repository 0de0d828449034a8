"""The two kinds of rule that bring an equation up to date."""

from collections.abc import Callable, Sequence

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading

# Changes the equation in place.
Update = Callable[[RawEqn], None]
# Emits the IR for it and returns the results, or else None to have it translated as usual.
Replacement = Callable[[Builder, RawEqn, Reading], Sequence[Atom] | None]
