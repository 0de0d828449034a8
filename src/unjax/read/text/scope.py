"""The values that the names of one jaxpr stand for.

JAX names the results of a nested `jit` after the variables that receive them. If several of those
are unused, several values inside are all called `_`, and a later `sub _ _` does not say which is
which. Types may settle it. If not, one reading is taken, and whatever depends on it is in doubt:
harmless while it stays unused, and an error otherwise.
"""

from unjax.ir import Atom, Type, Var


class Scope:
    def __init__(self) -> None:
        self.values: dict[str, Atom] = {}
        # For a name that is bound more than once, its values by type.
        self.rivals: dict[str, dict[Type, list[Atom]]] = {}
        self.doubts: dict[Atom, int] = {}  # The offset of the unclear use that a value rests on.

    def bind(self, name: str, value: Atom) -> None:
        if name in self.values:
            first = self.values[name]
            by_type = self.rivals.setdefault(name, {_kind_of(first): [first]})
            by_type.setdefault(_kind_of(value), []).append(value)
        self.values[name] = value

    def candidates(self, name: str) -> list[tuple[Atom, bool]]:
        """For each type that the name has, a value of it, and whether it is the only one."""
        if name not in self.rivals:
            return [(self.values[name], True)]
        return [(values[-1], len(values) == 1) for values in self.rivals[name].values()]

    def doubt_about(self, values: list[Atom]) -> int | None:
        return next((self.doubts[x] for x in values if type(x) is Var and x in self.doubts), None)


def _kind_of(value: Atom) -> Type:
    return Type(value.type.dtype, value.type.shape, value.type.ref)
