"""Runs a recipe on stand-ins for Pallas's functions, which emit plain reads and writes.

pltpu.make_async_copy(a, b, sem).start()   ->   b[...] = a[...]
"""

from collections.abc import Sequence
from typing import Any

from unjax.decompose.kernels import grids
from unjax.decompose.kernels.meanings import MEANINGS, Function
from unjax.decompose.kernels.parts import Part, Window
from unjax.decompose.value import Value, building
from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Eqn
from unjax.ops import recipes
from unjax.ops.builder import Builder
from unjax.ops.pallas import RECIPE_OPS
from unjax.ops.recipes import Recipe
from unjax.ops.rewrite import rewrite, with_blocks
from unjax.read.pallas import device_specific


def without_a_device(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    return _replaced(builder, with_blocks(eqn, lambda block: rewrite(block, _replaced)))


def _replaced(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """What has no meaning becomes `foreign`, so that the target names it beside all the others."""
    if eqn.op not in ("pallas_call", *RECIPE_OPS):
        return None
    attempt = Builder(eqn.origin)
    try:
        results = (grids.pallas_call if eqn.op == "pallas_call" else _run)(attempt, eqn)
    except CannotExpress as reason:
        return _refused(builder, eqn, reason)
    for each in attempt.eqns:
        builder.append(each)
    return results


def _refused(builder: Builder, eqn: Eqn, reason: CannotExpress) -> Sequence[Atom]:
    """On arrays alone, or the target would complain of the references as well."""
    attrs = {
        "primitive": eqn.primitive,
        "types": tuple(x.type.plain() for x in eqn.outputs),
        "cause": reason.cause,
        "remedy": reason.remedy,
    }
    results = builder.emit_all("foreign", [x for x in eqn.inputs if not x.type.ref], attrs)
    return [builder.emit("new_ref", x) if y.type.ref else x for x, y in zip(results, eqn.outputs)]


def _run(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    if eqn.op == "pallas_function" and eqn.attrs["bodies"]:
        return builder.inline(eqn.attrs["bodies"][0], eqn.inputs)
    with building(builder):
        operands = [Part(Value(x)) if x.type.ref else Value(x) for x in eqn.inputs]
        results = _Runner(operands, eqn.attrs["bodies"]).result_of(eqn.attrs["recipe"])
    return [x.atom for x in results][: len(eqn.outputs)]


class _Runner:
    def __init__(self, operands: Sequence[Value | Part], bodies: Sequence[Block]) -> None:
        self._operands, self._bodies = operands, bodies

    def result_of(self, recipe: Recipe) -> Sequence[Value]:
        found = self._action(recipe)
        return [found] if isinstance(found, Value) else found or []

    def _action(self, recipe: Recipe) -> Any:
        match recipe:
            case recipes.Call(recipes.Public(path)) if path not in MEANINGS:
                raise device_specific(f"`{path}`")
            case recipes.Call(function, args, keywords):
                is_public = isinstance(function, recipes.Public)
                callee = MEANINGS[function.path] if is_public else self._action(function)
                return callee(*map(self._value, args), **{k: self._value(x) for k, x in keywords})
            case recipes.Member(owner, name):
                if not hasattr(found := self._action(owner), name):
                    raise device_specific(f"`.{name}`")
                return getattr(found, name)
            case recipes.Subscript(recipes.Member(owner, "at"), items):
                return self._action(owner).indexed(self._value(items))
            case recipes.Subscript(owner, items):
                return self._place(owner, items).read()
            case recipes.Assignment(recipes.Subscript(owner, items), value):
                return self._place(owner, items).swap(self._value(value))
            case recipes.Untiled(owner, shape):
                return self._action(owner).reshape(shape)
            case recipes.Private(what):
                raise device_specific(what)
        return self._value(recipe)

    def _place(self, owner: Recipe, items: tuple[Recipe, ...]) -> Part:
        part: Part = self._action(owner)
        if (items != (...,) and len(items) != len(part.shape)) or part.shape == (0,):
            raise device_specific("a `RefUnion`")
        return part.indexed(self._value(items))

    def _value(self, recipe: Recipe) -> Any:
        """A setting stays a recipe: it is not run, and what has a meaning ignores it."""
        match recipe:
            case recipes.Input(position):
                return self._operands[position]
            case recipes.Window(start, size, stride):
                return Window(self._value(start), self._value(size), stride)
            case recipes.Closure(index, _, captured):
                return Function(self._bodies[index], self._value(captured), recipe)
            case tuple():
                return tuple(map(self._value, recipe))
        return self._action(recipe) if _is_of_an_operand(recipe) else recipe


def _is_of_an_operand(recipe: Recipe) -> bool:
    match recipe:
        case recipes.Call(function, args):
            return any(map(_is_of_an_operand, (function, *args)))
        case recipes.Member(owner) | recipes.Subscript(owner) | recipes.Untiled(owner):
            return _is_of_an_operand(owner)
        case recipes.Private():
            return recipe.is_view
    return isinstance(recipe, recipes.Input)
