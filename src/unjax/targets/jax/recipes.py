"""Prints recipes: the calls of Pallas's functions that an equation of a kernel stands for."""

from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Eqn
from unjax.ir.sizes import at_most
from unjax.ops import recipes
from unjax.ops.recipes import MODULES, Keywords, Recipe
from unjax.source.expr import (
    ELLIPSIS,
    UNUSED,
    Binary,
    Constant,
    Expr,
    Slice,
    dict_of,
    tuple_of,
)
from unjax.source.link import Import
from unjax.source.statements import assign, evaluate
from unjax.targets.python.callbacks import callback_name, keyword_of
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Rule, Writer


def public(writer: Writer, path: str) -> Expr:
    root, *names = path.split(".")
    if root not in MODULES:
        return (
            writer.module.lib(path) if names or root == "frozenset" else writer.module.helper(root)
        )
    package, _, module = MODULES[root].rpartition(".")
    found: Expr = writer.module.imported(Import(package, module), root)
    for name in names:
        found = found.attr(name)
    return found


class Printer:
    def __init__(
        self, writer: Writer, operands: Sequence[Atom] = (), bodies: Sequence[Block] = ()
    ) -> None:
        self._writer, self._operands, self._bodies = writer, operands, bodies

    def __call__(self, recipe: Recipe) -> Expr:
        writer = self._writer
        match recipe:
            case recipes.Input(position):
                return writer.value(self._operands[position])
            case recipes.Public(path):
                return public(writer, path)
            case recipes.Member(owner, name):
                return self(owner).attr(name)
            case recipes.Call(recipes.Member(owner, "__matmul__"), (other,)):
                return Binary(self(owner), "@", self(other))
            case recipes.Call(function, args, keywords):
                return self(function)(*map(self, args), *self.keywords(keywords))
            case recipes.Subscript(owner, items):
                return self(owner).index(*self._items(items))
            case recipes.Window(start, size, stride):
                return public(writer, "pl.ds")(*map(self, (start, size, *[stride] * (stride > 1))))
            case recipes.Dictionary(items):
                return dict_of((self(key), self(value)) for key, value in items)
            case recipes.Untiled(inner) | recipes.Memory(inner):
                return self(inner)
            case recipes.Closure():
                return self.function(recipe)
            case recipes.UserFunction(callback):
                assert writer.frame.eqn is not None
                return callback_name(writer.module, callback, writer.frame.eqn.origin.place)
            case recipes.Private(what):
                raise CannotExpress(f"JAX has no public name for {what}", "Leave it out.")
            case tuple():
                return tuple_of(map(self, recipe))
        return ELLIPSIS if recipe is ... else writer.spell(recipe)

    def keywords(self, keywords: Keywords) -> list[Expr]:
        return [keyword_of(key, self(value)) for key, value in keywords]

    def function(self, closure: recipes.Closure, decorators: Sequence[Expr] = ()) -> Expr:
        block = self._bodies[closure.index]
        captured = [self._operands[x.position] for x in closure.captured]
        own = block.params[len(captured) :]
        apart = len(own) if closure.packs_from is None else closure.packs_from
        groups = [("ref" if x.type.ref else "i", 1) for x in own[:apart]]
        groups += [("state", len(own) - apart)] * (closure.packs_from is not None)
        return local_function(
            self._writer,
            block,
            closure.name,
            captured,
            groups,
            decorators=decorators,
            is_kernel=bool(closure.axes),
        )

    def _items(self, items: Sequence[Recipe]) -> list[Expr]:
        spelled = list(map(self._item, items))
        while spelled and spelled[-1].text == ":":
            spelled.pop()
        return spelled or [ELLIPSIS]

    def _item(self, item: Recipe) -> Expr:
        match item:
            case recipes.Window(int(start), int(size), stride, int(extent)) if (
                start >= 0 and size > 0 and at_most(start + (size - 1) * stride + 1, extent)
            ):
                is_last = start + size * stride >= extent
                stop = None if is_last else start + (size - 1) * stride + 1
                parts = start or None, stop, stride if stride > 1 else None
                return Slice(*(None if x is None else Constant(x) for x in parts))
        return self(item)


def _recipe(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
    recipe, pattern = eqn.attrs["recipe"], eqn.attrs["pattern"]
    printer = Printer(writer, eqn.inputs, eqn.attrs["bodies"])
    is_used = not writer.frame.uses.keys().isdisjoint(eqn.outputs)
    if is_used and pattern == ():
        raise CannotExpress("JAX has no public function that gives its result", "Read it first.")
    match recipe:
        case recipes.Assignment(recipes.Subscript(owner, items), value) if is_used:
            view = recipes.Subscript(recipes.Member(owner, "at"), items)
            return printer(recipes.call("jax.ref.swap", view, ..., value))
        case recipes.Assignment(target, value):
            writer.add(assign(printer(target), printer(value)))
        case recipes.Call(decorator, (recipes.Closure() as closure,), ()) if not eqn.outputs:
            printer.function(closure, [printer(decorator)])
        case _ if not is_used:
            writer.add(evaluate(printer(recipe)))
        case _ if pattern is not None:
            return writer.unpack(_variables(pattern, eqn), printer(recipe))
        case _:
            return printer(recipe)
    return [UNUSED] * len(eqn.outputs)


def _variables(pattern: Any, eqn: Eqn) -> Any:
    if isinstance(pattern, int):
        return eqn.outputs[pattern]
    return tuple(_variables(part, eqn) for part in pattern)


RULES: dict[str, Rule] = dict.fromkeys(("pallas_function", "pallas_effect"), _recipe)
