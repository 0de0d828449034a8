"""The code that checks a call of the main function: its arrays, containers and positions."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from unjax.ir import Block
from unjax.runtime.static import fingerprint
from unjax.source.expr import Constant, Expr, Name, dict_of, keyword, starred
from unjax.source.names import is_identifier
from unjax.source.statements import assign
from unjax.targets.arguments import Special, layout_of
from unjax.targets.python.writer import Module

_LONGEST_INLINE = 48


def write_check(module: Module, block: Block, names: Sequence[Name]) -> Expr:
    """The call that gives the arguments back, checked: one bare, several as a sequence."""
    function, leaves = module.function, module.leaf_layouts(block)
    # In memory there is a parameter for each array, which is called by the array's path.
    paths = [
        x.name if module.in_memory else name.text for x, name in zip(function.parameters, names)
    ]
    remaining = iter(leaves)
    layouts = [
        layout_of(parameter.tree, remaining, lambda special: _made(module, special), local=False)
        for parameter in function.parameters
    ]
    types = module.literal(dict(zip(paths, layouts)))
    early = [] if module.in_memory else _converted_early(module, block, paths)
    if early or len(types.text) > _LONGEST_INLINE:
        constant = module.global_name("TYPES")
        module.epilogue.append(assign(constant, types))
        types = constant
    if early:
        _wrap(module, "converting", types, *early)
    module.require_dtypes(block)
    is_flat = all(isinstance(layout, str) for layout in layouts)
    module.checker = module.helper("checked" if is_flat else "checked_trees")
    return module.checker(types, *names)


def _converted_early(module: Module, block: Block, paths: Sequence[str]) -> list[Expr]:
    early = map(module.converts_early, block.param_types)
    groups = [list(islice(early, x.tree.leaf_count)) for x in module.function.parameters]
    return [Constant(path) for path, group in zip(paths, groups) if any(group)]


def _made(module: Module, special: Special) -> Expr:
    fields = {key: module.literal(part) for key, part in (special.fields or {}).items()}
    if all(map(is_identifier, fields)):
        named = [keyword(key, part) for key, part in fields.items()]
    else:
        named = [starred(module.literal(fields), double=True)]
    return module.helper(special.name)(*map(module.literal, special.args), *named)


def accept_original_call(module: Module) -> None:
    """Where the original's call is not also one of the main function, a wrapper takes both."""
    original = module.function.original
    if not original.differs:
        return

    def baked(value: Any) -> Expr:
        if original.is_literal(value):
            return module.literal(value)
        return module.helper("Static")(Constant(fingerprint(value)))

    _wrap(
        module,
        "with_baked_arguments",
        keyword("positions", module.literal(original.positions)),
        keyword("required", module.literal(original.required)),
        keyword("baked", dict_of((Constant(name), baked(x)) for name, x in original.baked)),
    )


def _wrap(module: Module, helper: str, *args: Expr) -> None:
    name = Name(module.function.name)
    module.epilogue.append(assign(name, module.helper(helper)(name, *args)))
