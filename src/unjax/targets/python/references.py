"""Writes the references that a function closes over as variables at the top of the module."""

from collections.abc import Callable

from unjax.ir import Block, Const, Eqn
from unjax.ops.builder import Builder
from unjax.source.expr import Expr
from unjax.source.statements import Comment, assign
from unjax.targets.python.writer import Module

_NOTE = "State that lasts from call to call. It starts as it was when the function was traced."


def with_held_references(module: Module, block: Block) -> Block:
    """Takes their parameters from the prepared block, and from `module.function`."""
    if not (contents := module.function.references):
        return block
    module.function, count = module.function.without_references(), len(contents)
    builder = Builder()
    for param, const in zip(block.params[-count:], contents):
        attrs = {"contents": const, "types": (param.type,)}
        builder.append(Eqn("held_reference", (), (param,), attrs))
    for eqn in block.eqns:
        if eqn.op == "get" and not eqn.output.name:
            eqn.output.name = eqn.inputs[0].name
    return Block(block.params[:-count], (*builder.eqns, *block.eqns), block.results)


def variable_for(module: Module, eqn: Eqn, own: Callable[[Expr, bool], Expr]) -> Expr:
    """`own` makes a reference of an array, and is told whether anything else holds that."""
    const: Const = eqn.attrs["contents"]
    name, type = module.global_name(str(const.name).upper()), const.type
    if type.dtype.kind != "k" and not any(const.value.tobytes()):
        zeros = module.lib(f"{module.arrays}.zeros")
        value = own(zeros(module.literal(type.shape), dtype=module.literal(type.dtype)), False)
    else:
        value = own(module.constant(Const(const.value, type, f"first_{const.name}")), True)
    module.once("references", lambda: module.preamble.append(Comment(_NOTE)))
    module.preamble.append(assign(name, value))
    return name
