"""Puts numbers in place of a program's named sizes, for the tools that run it at one size.

(x: f32[n]) { dim_as_value[n] }, at n = 3   ->   (x: f32[3]) { 3 }
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from unjax.ir import Block, Const, Eqn, Function, Var
from unjax.ir.sizes import Size, value_at


def at_sizes(function: Function, values: Mapping[str, int]) -> Function:
    return replace(function, body=_Fixer(values).fixed(function.body))


class _Fixer:
    def __init__(self, values: Mapping[str, int]) -> None:
        self._values = values
        self._done: dict[Var | Block, Any] = {}

    def fixed(self, value: Any) -> Any:
        if isinstance(value, Size):
            return value_at(value, self._values)
        if isinstance(value, tuple):
            items = map(self.fixed, value)
            return value._make(items) if hasattr(value, "_make") else tuple(items)
        if not isinstance(value, Var | Block):
            return value
        if value not in self._done:
            self._done[value] = (
                Var(self.fixed(value.type), value.name, value.chosen)
                if isinstance(value, Var)
                else Block(
                    self.fixed(value.params),
                    tuple(map(self._equation, value.eqns)),
                    self.fixed(value.results),
                )
            )
        return self._done[value]

    def _equation(self, eqn: Eqn) -> Eqn:
        attrs, outputs = (
            {key: self.fixed(x) for key, x in eqn.attrs.items()},
            self.fixed(eqn.outputs),
        )
        if eqn.op != "dim_as_value":
            return Eqn(eqn.op, self.fixed(eqn.inputs), outputs, attrs, eqn.origin)
        number = Const.of(attrs["dim"], attrs["dtype"])
        return Eqn(
            "reshape", (number,), outputs, {"new_sizes": (), "out_sharding": None}, eqn.origin
        )
