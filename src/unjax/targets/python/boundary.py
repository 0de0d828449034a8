"""The code that checks a call of the main function: its arrays, containers and positions."""

from collections.abc import Sequence
from itertools import islice

from unjax.ir import Baked, Block, is_literal
from unjax.read.weights import stored_type
from unjax.source.expr import Binary, Constant, Expr, Name, dict_of, keyword, starred
from unjax.source.names import is_identifier
from unjax.source.statements import assign
from unjax.targets.arguments import Special, layout_of
from unjax.targets.python.writer import Module

_LONGEST_INLINE = 48


def write_check(module: Module, block: Block, names: Sequence[Name]) -> Expr:
    """The call that gives the arguments back, checked: one bare, several as a sequence.

    It leaves out the weights, which are checked when they are loaded.
    """
    parameters, skipped = module.function.call_parameters, module.function.weight_count
    # In memory there is a parameter for each array, which is called by the array's path.
    paths = [x.name if module.in_memory else name.text for x, name in zip(parameters, names)]
    remaining = iter(module.leaf_layouts(block)[skipped:])
    layouts = [
        layout_of(parameter.tree, remaining, lambda special: _made(module, special), local=False)
        for parameter in parameters
    ]
    types = module.literal(dict(zip(paths, layouts)))
    early = [] if module.in_memory else _converted_early(module, block, paths)
    if early or len(types.text) > _LONGEST_INLINE:
        constant = module.global_name("TYPES")
        module.epilogue.append(assign(constant, types))
        types = constant
    if early:
        _wrap(module, "converting", types, *early)
    is_flat = all(isinstance(layout, str) for layout in layouts)
    module.checker = module.helper("checked" if is_flat else "checked_trees")
    return module.checker(types, *names)


def _converted_early(module: Module, block: Block, paths: Sequence[str]) -> list[Expr]:
    parameters = module.function.call_parameters
    early = map(module.converts_early, block.param_types[module.function.weight_count :])
    groups = [list(islice(early, x.tree.leaf_count)) for x in parameters]
    return [
        Constant(path)
        for path, group, parameter in zip(paths, groups, parameters)
        if any(group) or (module.traces_arguments and parameter.tree.has("static", "same"))
    ]


def _made(module: Module, special: Special) -> Expr:
    fields = {key: module.literal(part) for key, part in (special.fields or {}).items()}
    if all(map(is_identifier, fields)):
        named = [keyword(key, part) for key, part in fields.items()]
    else:
        named = [starred(module.literal(fields), double=True)]
    args = (_baked(module, x) if isinstance(x, Baked) else module.literal(x) for x in special.args)
    return module.helper(special.name)(*args, *named)


def _baked(module: Module, baked: Baked) -> Expr:
    if is_literal(baked.value):
        return module.literal(baked.value)
    return module.helper("Static")(Constant(baked.static))


def bind_weights(module: Module) -> None:
    """The main function takes the weights first. Its name then stands for it with those loaded."""
    function = module.function
    assert function.weights is not None and module.options.weights is not None
    types = (stored_type(x.type) for x in function.weights.arrays)
    layout = module.global_name("WEIGHTS")
    module.epilogue.append(assign(layout, module.literal(function.parameters[0].tree.build(types))))
    path = module.own_path().attr("parent")
    _wrap(
        module,
        "with_weights",
        Binary(path, "/", Constant(module.options.weights)),
        layout,
        *[keyword("unused", module.literal(function.weights.unused))]
        * bool(function.weights.unused),
        *(keyword("place", x) for x in [module.placement()] if x),
    )


def accept_original_call(module: Module) -> None:
    """Where the original's call is not also one of the main function, a wrapper takes both."""
    original = module.function.original
    if shared := module.function.shared_parts():
        _wrap(module, "with_shared_parts", *map(module.literal, shared))
    if original.differs:
        _wrap(
            module,
            "with_baked_arguments",
            keyword("positions", module.literal(original.positions)),
            keyword("required", module.literal(original.required)),
            keyword("baked", dict_of((Constant(x), _baked(module, y)) for x, y in original.baked)),
        )


def _wrap(module: Module, helper: str, *args: Expr) -> None:
    name = Name(module.function.name)
    module.epilogue.append(assign(name, module.helper(helper)(name, *args)))
