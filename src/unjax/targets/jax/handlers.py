"""Equations that a user's handler writes. See `unjax.register_prim_handler`."""

import ast
from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Eqn
from unjax.source.expr import Expr, Name
from unjax.source.statements import UserCode, assign
from unjax.targets.python.writer import Rule, Writer

_MODULES = ("jax", "jnp", "lax", "np")


class State:
    """What a handler gets, to name the variables of JAX's equation."""

    def __init__(self, writer: Writer, eqn: Eqn, original: Any) -> None:
        self._writer = writer
        self._operands = {id(var): atom for var, atom in zip(original.invars, eqn.inputs)}
        self.results = [
            writer.fresh(var.name or original.primitive.name + "_out") for var in eqn.outputs
        ]
        self._names = {id(var): name.text for var, name in zip(original.outvars, self.results)}

    def str_name(self, var: Any) -> str:
        if id(var) not in self._names:
            if id(var) not in self._operands:
                raise CannotExpress("its handler names a variable of another equation")
            value = self._writer.variable(self._operands[id(var)])
            if not isinstance(value, Name):
                name = self._writer.fresh("operand")
                self._writer.add(assign(name, value))
                value = name
            self._names[id(var)] = value.text
        return self._names[id(var)]

    def name(self, var: Any, ctx: ast.expr_context | None = None) -> ast.Name:
        return ast.Name(self.str_name(var), ctx or ast.Load())

    def skolem(self, prefix: str) -> str:
        return self._writer.fresh(prefix).text


def _handled(writer: Writer, eqn: Eqn) -> Sequence[Expr] | None:
    if eqn.attrs["handler"] is None:
        return None
    handler, original = eqn.attrs["handler"].value
    state = State(writer, eqn, original)
    written = handler(state, original)
    statements = written if isinstance(written, list | tuple) else [written]
    if not all(isinstance(statement, ast.stmt) for statement in statements):
        raise CannotExpress(
            "its handler gave something else than statements", "Return `ast.Assign`."
        )
    for statement in statements:
        writer.add(UserCode(statement))
        code = ast.parse(ast.unparse(ast.fix_missing_locations(statement)))
        for node in ast.walk(code):
            if isinstance(node, ast.Name) and node.id in _MODULES:
                writer.module.lib(node.id)
    return state.results


RULES: dict[str, Rule] = {"foreign": _handled}
