"""The intermediate form: immutable, ordered SSA with closed, nested blocks."""

from unjax.ir.dtypes import DType
from unjax.ir.function import Function, NodeClass, Original, Parameter, Tree
from unjax.ir.nodes import (
    NO_ORIGIN,
    Atom,
    Attrs,
    Block,
    Const,
    Context,
    Eqn,
    Opaque,
    Origin,
    Var,
)
from unjax.ir.types import Shape, Type

__all__ = [
    "NO_ORIGIN",
    "Atom",
    "Attrs",
    "Block",
    "Const",
    "Context",
    "DType",
    "Eqn",
    "Function",
    "NodeClass",
    "Opaque",
    "Origin",
    "Original",
    "Parameter",
    "Shape",
    "Tree",
    "Type",
    "Var",
]
