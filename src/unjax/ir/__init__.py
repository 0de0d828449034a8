"""unjax's intermediate representation, which is much like a jaxpr.

A block is a list of equations, and each variable is assigned once. Blocks nest, never change, and
use no variable from outside: what they need is passed in.
"""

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
