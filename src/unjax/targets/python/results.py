"""Puts the main function's results into containers: named tuples, literals and the new state."""

from collections.abc import Iterator, Mapping, Sequence

from unjax.ir import Function, Path, Tree, dotted, is_literal
from unjax.source.expr import NONE, Constant, Expr, dict_of, list_of, packed, tuple_of
from unjax.source.names import identifier, is_identifier
from unjax.source.statements import assign
from unjax.targets.python.writer import Module

_AS_TRACED = dict_of([])  # The check on entry takes this for any part that is baked in.


def plain(tree: Tree, leaves: Iterator[Expr]) -> Expr:
    """Tuples, lists and dictionaries around the next leaves."""
    if tree.kind in ("leaf", "none"):
        return next(leaves) if tree.kind == "leaf" else NONE
    return _container(tree, [plain(child, leaves) for child in tree.children])


def _container(tree: Tree, items: Sequence[Expr]) -> Expr:
    if tree.kind == "dict":
        return dict_of(zip(map(Constant, tree.keys), items))
    return list_of(items) if tree.kind == "list" else tuple_of(items)


def returned(module: Module, leaves: Sequence[Expr], arguments: Mapping[str, Expr]) -> Expr:
    """The result, and after it each argument that the original changes."""
    function, builder = module.function, _Builder(module, iter(leaves), arguments)
    result = builder.build(function.result, ("result",))
    state = [builder.build(x.tree, (x.name,)) for x in function.state]
    return packed([result] * (function.result.kind != "none" or not state) + state)


def returns_literals(function: Function) -> bool:
    """Whether a string or the like is among the results, which `jax.jit` cannot return."""

    def has(tree: Tree) -> bool:
        if tree.baked is not None:
            return is_literal(tree.baked.value)
        return tree.kind != "object" and any(map(has, tree.children))

    return any(map(has, (function.result, *(x.tree for x in function.state))))


class _Builder:
    def __init__(
        self, module: Module, leaves: Iterator[Expr], arguments: Mapping[str, Expr]
    ) -> None:
        self._module, self._leaves, self._arguments = module, leaves, arguments
        self._trees = {x.name: x.tree for x in module.function.parameters}

    def build(self, tree: Tree, path: Path, in_module: bool = False) -> Expr:
        if tree.kind in ("leaf", "none"):
            return plain(tree, self._leaves)
        if tree.kind == "same":
            return self._argument(tree.keys)
        if tree.baked is not None:
            return _AS_TRACED if in_module else self._static(tree.baked.value, path)
        in_module |= tree.kind == "object"
        items = [self.build(child, (*path, key), in_module) for key, child in tree.items()]
        fields = [key for key in tree.keys if isinstance(key, str) and _is_field(key)]
        if tree.node is None or not fields:
            return _container(tree, items)
        kind = self._named_tuple(tree.node.name, tree.keys)
        return kind(**dict(zip(fields, items))) if len(fields) == len(items) > 1 else kind(*items)

    def _static(self, value: object, path: Path) -> Expr:
        if is_literal(value):
            return self._module.literal(value)
        self._module.warn(
            f"{dotted(path)} is a {type(value).__name__}, which source cannot hold, so "
            "the saved function has {} there. `compile` gives the value itself."
        )
        return _AS_TRACED

    def _argument(self, path: Path) -> Expr:
        """A part of an argument, in the form that the check on entry has given it."""
        expr, tree = self._arguments[path[0]], self._trees[path[0]]
        for key in path[1:]:
            position = [name for name, _ in tree.items()].index(key)
            if not tree.is_box:
                expr = expr.index(Constant(position if tree.kind == "tuple" else key))
            tree = tree.children[position]
        return expr

    def _named_tuple(self, class_name: str, keys: Path) -> Expr:
        module = self._module

        def define() -> Expr:
            name = module.global_name(identifier(class_name.rpartition(".")[2], "Result"))
            fields = [x if isinstance(x, str) and _is_field(x) else "_" for x in keys]
            definition = module.helper("result_class")(*map(Constant, (name.text, *fields)))
            module.epilogue.insert(0, assign(name, definition))
            return name

        return module.once(("named tuple", class_name, keys), define)


def _is_field(key: str) -> bool:
    return is_identifier(key) and not key.startswith("_")
