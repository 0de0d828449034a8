"""Gives the main function the parameters that read best, where every call stays as it was."""

import dataclasses

from unjax.ir import Function, Parameter, Var
from unjax.source.names import Namer, parameter_names


def with_named_arguments(function: Function) -> Function:
    """Flax's `apply(variables, *args)` becomes `apply(variables, tokens)`, as its module has it."""
    star = next((at for at, x in enumerate(function.parameters) if x.kind == "*"), None)
    if star is None or function.original.differs or function.state or function.shared_parts():
        return function
    before, (rest, *after) = function.parameters[:star], function.parameters[star:]
    if any(x.default is not None for x in before) or function.result.has("same"):
        return function
    namer, first = Namer(parameter_names(function)), sum(x.tree.leaf_count for x in before)
    named = []
    for tree in rest.tree.children:
        name = _name_inside(function, function.body.params[first]) if tree.kind == "leaf" else None
        if name is None:
            return function
        named.append(Parameter(namer.fresh(name), tree))
        first += 1
    return dataclasses.replace(function, parameters=(*before, *named, *after))


def _name_inside(function: Function, param: Var) -> str | None:
    """That of the parameter which receives it, in the outermost module that reads only one."""
    first_use = next((eqn for eqn in function.body.eqns if param in eqn.inputs), None)
    for frame in first_use.origin.frames if first_use else ():
        names = [name for name in frame.reads if name in frame.call.parameters]
        if frame.call.is_module and len(names) == 1:
            return names[0]
    return None
