"""The symbolic sizes of a C function: the variables that stand for them."""

from unjax.ir.sizes import NamedSizes, Undecided, at_most, maximum, minimum, scope_of, variable
from unjax.ir.sizes.forms import Form, computed
from unjax.loops.ir.expr import INDEX, Expr, Pool

BROKEN_CONSTRAINT, TOO_LARGE = -1, -2  # The statuses for sizes that are refused.


class SizeVariables:
    """One for each named size, and for each longer expression that the code asks for."""

    def __init__(self, named: NamedSizes, is_tested: bool = True) -> None:
        """Unless the sizes are tested already, the constraints cannot be relied on."""
        self._pool, scope = Pool(), named.scope if is_tested else scope_of(())
        self._values = {name: variable(name, scope) for name in named.names}
        self.parameters = {name: self._pool.symbol(INDEX, name) for name in named.names}
        self.derived: dict[Form, Expr] = {}

    def of(self, form: Form) -> Expr:
        if not isinstance(form, str):
            if form not in self.derived:
                self.derived[form] = self._pool.symbol(INDEX, "size")
            return self.derived[form]
        if form not in self.parameters:
            raise Undecided(f"it needs the size {form}, which no argument has")
        return self.parameters[form]

    def is_natural(self, form: Form) -> bool:
        return at_most(0, computed(form, self._values, max=maximum, min=minimum))
