"""unjax's intermediate representation, which is much like a jaxpr.

A block is a list of equations, and each variable is assigned once. Blocks nest, never change, and
use no variable from outside: what they need is passed in.
"""

from unjax.ir.dtypes import DType
from unjax.ir.function import (
    Baked,
    Function,
    NodeClass,
    Original,
    Parameter,
    Path,
    Tree,
    Weights,
    dotted,
    is_literal,
    shared_length,
)
from unjax.ir.nodes import (
    NO_ORIGIN,
    Atom,
    Attrs,
    Block,
    Const,
    Context,
    Eqn,
    Frame,
    Invocation,
    Opaque,
    Origin,
    Var,
)
from unjax.ir.sparsity import Sparsity
from unjax.ir.types import Shape, Type

__all__ = [
    "NO_ORIGIN",
    "Atom",
    "Attrs",
    "Baked",
    "Block",
    "Const",
    "Context",
    "DType",
    "Eqn",
    "Frame",
    "Function",
    "Invocation",
    "NodeClass",
    "Opaque",
    "Origin",
    "Original",
    "Parameter",
    "Path",
    "Shape",
    "Sparsity",
    "Tree",
    "Type",
    "Var",
    "Weights",
    "dotted",
    "is_literal",
    "shared_length",
]
