"""The code that checks a call of the main function: its arrays, containers and positions."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

from unjax.ir import Block, Type
from unjax.read.weights import stored_type
from unjax.source.expr import Binary, Constant, Expr, Name, dict_of, keyword, tuple_of
from unjax.source.statements import assign
from unjax.targets.arguments import layout_of
from unjax.targets.python.layouts import baked_value, named_layout, spelled_layout
from unjax.targets.python.writer import Module

_LONGEST_INLINE = 40


class Check:
    """It leaves out the weights, which are checked when they are loaded."""

    def __init__(self, module: Module, block: Block, names: Sequence[Name]) -> None:
        self._module, function = module, module.function
        parameters, skipped = function.call_parameters, function.weight_count
        leaves, types = module.leaf_layouts(block)[skipped:], block.param_types[skipped:]
        remaining = iter(leaves)
        layouts = [layout_of(x.tree, remaining, lambda x: x, local=False) for x in parameters]
        # In memory there is a parameter for each array, which is called by the array's path.
        self._paths = [x.name if module.in_memory else y.text for x, y in zip(parameters, names)]
        self._layouts = [spelled_layout(module, *pair) for pair in zip(layouts, self._paths)]
        self.table: Expr | None = None
        if len(names) > 1 or len(self._layouts[0].text) > _LONGEST_INLINE:
            table = dict_of(zip(map(Constant, self._paths), self._layouts))
            self.table = named_layout(module, table, "types")
        early = map(module.converts_early, types)
        counts = [sum(islice(early, x.tree.leaf_count)) for x in parameters]
        # The positions of the arguments that the decorators must not see as they are.
        self.early = [
            at
            for at, (count, x) in enumerate(zip(counts, parameters))
            if count or (module.traces_arguments and x.tree.has("static", "same"))
        ]
        self.early_count = sum(counts)
        module.features |= _features(layouts, leaves, types)
        module.checker = module.helper(module.checks_with(module.features))

    def of_one(self, position: int, value: Expr) -> Expr:
        path, layout = Constant(self._paths[position]), self._layouts[position]
        if self.table is not None and len(layout.text) > _LONGEST_INLINE // 2:
            layout = self.table.index(path)
        return self._checker(value, layout, path)

    def of_all(self, values: Sequence[Expr]) -> Expr:
        """Gives them back: one bare, several as a sequence."""
        if len(values) == 1 or self.table is None:
            return self.of_one(0, values[0])
        layouts = self.table.attr("values")()
        return self._module.lib("map")(self._checker, tuple_of(values), layouts, self.table)

    @property
    def _checker(self) -> Expr:
        assert self._module.checker is not None
        return self._module.checker


def _features(layouts: Sequence[Any], leaves: Sequence[Any], types: Sequence[Type]) -> set[str]:
    """The optional parts of the runtime's check that these arguments need."""
    is_plain = all(map(_is_dictionaries, layouts))
    needs = {
        "containers": not is_plain,
        "dictionaries": is_plain and any(isinstance(x, Mapping) for x in layouts),
        "integers": any(x.dtype.kind in "iuk" for x in types),
        "narrow floats": any(x.dtype.kind == "f" and x.dtype.bits < 32 for x in types),
        "sizes": not all(x.is_fixed for x in types),
        "references": any(x.ref for x in types),
        "weak types": any(isinstance(x, str) and x[0] == "~" for x in leaves),
    }
    return {feature for feature, is_needed in needs.items() if is_needed}


def _is_dictionaries(layout: Any) -> bool:
    if isinstance(layout, dict):
        return all(map(_is_dictionaries, layout.values()))
    return isinstance(layout, str)


def publish_function(module: Module) -> None:
    """Gives the main function's name to what a user calls."""
    name = Name(module.function.name)
    if module.function.weights is not None and not module.embeds_weights:
        _bind_weights(module, name)
    accept_original_call(module, name)


def _bind_weights(module: Module, name: Name) -> None:
    """The main function takes the weights first. Its name then stands for it with those loaded."""
    function = module.function
    assert function.weights is not None and module.options.weights is not None
    types = (stored_type(x.type) for x in function.weights.arrays)
    table = spelled_layout(module, function.parameters[0].tree.build(types))
    layout = named_layout(module, table, "weights")
    path = module.own_path().attr("parent")
    _wrap(
        module,
        name,
        "with_weights",
        Binary(path, "/", Constant(module.options.weights)),
        layout,
        *[keyword("unused", module.literal(function.weights.unused))]
        * bool(function.weights.unused),
        *(keyword("place", x) for x in [module.placement()] if x),
    )


def accept_original_call(module: Module, function: Expr, *leading: str) -> None:
    """Where the original's call is not also one of the main function, a wrapper takes both.

    `function` has the `leading` parameters before those of the original.
    """
    original = module.function.original
    if shared := module.function.shared_parts():
        _wrap(module, function, "with_shared_parts", *map(module.literal, shared))
    if original.differs:
        _wrap(
            module,
            function,
            "with_baked_arguments",
            keyword("positions", module.literal((*leading, *original.positions))),
            keyword("required", module.literal(original.required)),
            keyword(
                "baked", dict_of((Constant(x), baked_value(module, y)) for x, y in original.baked)
            ),
        )


def _wrap(module: Module, function: Expr, helper: str, *args: Expr) -> None:
    module.epilogue.append(assign(function, module.helper(helper)(function, *args)))
