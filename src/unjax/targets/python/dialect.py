"""What a Python target decides for itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from unjax.ir import Block, Const, DType, Eqn, Type
from unjax.source.expr import Expr
from unjax.targets.arguments import Special
from unjax.targets.python.context import Settings

if TYPE_CHECKING:
    from unjax.targets.python.module import Module
    from unjax.targets.python.writer import Writer

# Spells an equation. It gives one expression (for several results, a sequence to unpack), or a list
# with an expression for each result, or None to have the equation decomposed. It may add statements
# first, and may raise CannotExpress.
Rule = Callable[["Writer", Eqn], Expr | Sequence[Expr] | None]


class Dialect(ABC):
    """One is made for each module that is written, so it may keep state."""

    name: str  # Of the target, and of its package under `unjax.runtime`.
    arrays: str  # The array module, "jnp" or "np".
    rules: Mapping[str, Rule]
    checks_arguments = True

    @abstractmethod
    def prepare(self, module: Module) -> Block:
        """The body of `module.function` after this target's passes."""

    @abstractmethod
    def dtype(self, module: Module, dtype: DType) -> Expr: ...

    @abstractmethod
    def constant(self, module: Module, constant: Const) -> Expr:
        """An array of exactly the constant's type. See `module.constants`."""

    @abstractmethod
    def leaf_layouts(self, module: Module, block: Block) -> list[str | Special]:
        """What the check on entry expects of each array."""

    def converts_early(self, type: Type) -> bool:
        """Whether an argument of this type must be converted outside of the decorators."""
        return False

    def require_dtypes(self, module: Module, block: Block) -> None:  # noqa: B027
        """Imports what it takes to find the arguments' dtypes by name."""

    def decorators(self, module: Module, block: Block) -> list[Expr]:
        """Those of the main function. Asked after its body is written."""
        return []

    def results(self, writer: Writer, block: Block) -> list[Expr]:
        """What the main function returns, flat."""
        return writer.values(block.results)

    def managers(self, writer: Writer, settings: Settings) -> list[Expr]:
        """The heads of the `with` statement that puts these settings in force."""
        return []

    def after(self, writer: Writer, eqn: Eqn) -> None:  # noqa: B027
        """Runs when an equation has been written or set aside for its one user."""

    def header(self, module: Module, imported: Sequence[str]) -> list[str]:
        """More lines for the module's docstring, given the packages that it imports."""
        return []
