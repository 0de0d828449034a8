"""The IR as text, for people who work on unjax and for reports."""

from collections.abc import Callable
from typing import Any

from unjax.ir.nodes import Atom, Block, Const, Eqn, Opaque, Var


def format_block(block: Block, indent: str = "") -> str:
    names: dict[Var, str] = {}

    def name(var: Var) -> str:
        return names.setdefault(var, f"%{len(names)}")

    params = ", ".join(f"{name(param)}:{param.type}" for param in block.params)
    inner = indent + "  "
    lines = [inner + format_eqn(eqn, name, inner) for eqn in block.eqns]
    results = ", ".join(_format_atom(result, name) for result in block.results)
    return "\n".join([f"({params}) {{", *lines, f"{inner}return {results}", f"{indent}}}"])


def format_eqn(eqn: Eqn, name: Callable[[Var], str], indent: str | None = None) -> str:
    """One equation. Without `indent`, nested blocks are left out and it fits on one line."""
    outputs = " ".join(f"{name(output)}:{output.type}" for output in eqn.outputs)
    attrs = " ".join(
        f"{key}={_format_attr(value, indent)}"
        for key, value in eqn.attrs.items()
        if value is not None and value is not False and value != ()
    )
    operands = "".join(" " + _format_atom(atom, name) for atom in eqn.inputs)
    return f"{outputs + ' = ' if outputs else ''}{eqn.op}{f'[{attrs}]' if attrs else ''}{operands}"


def _format_atom(atom: Atom, name: Callable[[Var], str]) -> str:
    return repr(atom) if isinstance(atom, Const) else name(atom)


def _format_attr(value: Any, indent: str | None) -> str:
    if isinstance(value, Block):
        return "{...}" if indent is None else format_block(value, indent)
    if isinstance(value, Opaque):
        return f"<{value.label}>"
    if type(value) is tuple:
        return f"({', '.join(_format_attr(item, indent) for item in value)})"
    return str(value)
