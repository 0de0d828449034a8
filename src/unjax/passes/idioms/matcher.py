"""What an idiom can look up: the equation behind an operand, its users and its range."""

from collections.abc import Callable

from unjax.analysis.ranges import Ranges, parameter_ranges
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.builder import Builder
from unjax.passes.algebra import made_by


class Matcher:
    def __init__(self, block: Block, for_jax: bool) -> None:
        self.builder = Builder()
        self.for_jax = for_jax
        self.ranges = Ranges()
        self._uses: dict[Atom, int] = {}
        for inner in block.nested():
            for var, count in inner.use_counts().items():
                self._uses[var] = max(count, self._uses.get(var, 0))
        self._parameters = parameter_ranges(block)
        self._ranges_by_builder: dict[Builder, Ranges] = {}

    def start(self, builder: Builder, eqn: Eqn) -> None:
        if builder is not self.builder:
            self.builder = builder
            self.ranges = self._ranges_by_builder.setdefault(builder, Ranges(self._parameters))
        self.ranges.visit(eqn)

    def replaced(self, old: Var, new: Atom) -> None:
        self._uses[new] = self._uses.get(new, 0) + self._uses.get(old, 0)
        if old.type.dtype.is_integer:
            self.ranges.assume(new, self.ranges.of(old))

    def must_keep_order(self, product: Eqn) -> bool:
        """In a sum over several axes, the order of the operands decides which one XLA copies."""
        is_plain_product = product.op == "dot_general" and not product.origin.subscripts
        return self.for_jax and is_plain_product and len(product.attrs["lhs_contracting"]) > 1

    def uses(self, atom: Atom) -> int:
        return self._uses.get(atom, 1)

    def made_by(self, atom: Atom, op: str) -> Eqn | None:
        return made_by(self.builder, atom, op)

    def absorbable(self, atom: Atom, op: str) -> Eqn | None:
        """The equation that made `atom`, if it has one user and no name of the user's."""
        eqn = self.made_by(atom, op)
        is_free = eqn is not None and len(eqn.outputs) == 1 and not eqn.outputs[0].chosen
        return eqn if eqn and self.uses(atom) == 1 and is_free else None


Idiom = Callable[[Matcher, Eqn], Atom | None]
