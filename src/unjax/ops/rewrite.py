"""Applies a rule to each equation of a block, in one forward sweep. Many passes are built on this.

With a rule that answers `x * 1` with `x`, later equations get the new value:

    a = x * 1; b = sin(a)   ->   b = sin(x)
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unjax.ir import Atom, Attrs, Block, Eqn, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.handover import Handover

# Gets an equation whose operands and blocks are already rewritten. Returns what stands for its
# results, after emitting whatever computes them, or None to keep it.
Rule = Callable[[Builder, Eqn], Sequence[Atom] | None]


def rewrite(block: Block, rule: Rule, nested: bool = True) -> Block:
    """Applies `rule` to each equation in order and, if `nested`, first to the blocks inside it."""
    done: dict[Block, Block] = {}

    def sweep(block: Block) -> Block:
        if block not in done:
            done[block] = _sweep(block, rule, sweep if nested else None)
        return done[block]

    return sweep(block)


def _sweep(block: Block, rule: Rule, inner: Callable[[Block], Block] | None) -> Block:
    builder = Builder()
    handover, replaced = Handover(builder), dict[Atom, Atom]()
    for eqn in block.eqns:
        inputs, attrs = eqn.inputs, eqn.attrs
        if replaced:
            inputs = tuple([replaced.get(x, x) if type(x) is Var else x for x in inputs])
        if attrs and inner is not None:
            attrs = map_blocks(attrs, inner)
        if attrs is not eqn.attrs or inputs != eqn.inputs:
            eqn = Eqn(eqn.op, inputs, eqn.outputs, attrs, eqn.origin)
        builder.origin, start = eqn.origin, len(builder.eqns)
        results = rule(builder, eqn)
        if results is None:
            builder.append(eqn)
        else:
            replaced.update(zip(eqn.outputs, results, strict=True))
            added = builder.eqns[start:]
            pass_on_names(eqn, results, added)
            handover.replaced(eqn, results, added)
    results = [replaced.get(x, x) if type(x) is Var else x for x in block.results]
    return handover.finish(builder.finish(block.params, results))


def with_blocks(eqn: Eqn, change: Callable[[Block], Block]) -> Eqn:
    """The equation with its blocks changed; the same object if none of them is."""
    attrs = map_blocks(eqn.attrs, change)
    return eqn if attrs is eqn.attrs else Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin)


def last_uses(eqns: Sequence[Eqn], results: Sequence[Atom]) -> dict[Var, int]:
    """The position of each variable's last reader. The results come after the last equation."""
    uses = [*(eqn.inputs for eqn in eqns), results]
    return {x: at for at, atoms in enumerate(uses) for x in atoms if type(x) is Var}


def substituted(eqn: Eqn, replaced: Mapping[Any, Any]) -> Eqn:
    """The equation with other operands, and with other variables for its results."""
    inputs = tuple([replaced.get(x, x) if type(x) is Var else x for x in eqn.inputs])
    outputs = tuple([replaced.get(x, x) for x in eqn.outputs])
    return Eqn(eqn.op, inputs, outputs, eqn.attrs, eqn.origin)


def pass_on_names(old: Eqn, results: Sequence[Atom], added: Sequence[Eqn]) -> None:
    """Names the variables that were just made to replace the results of `old`."""
    for before, after in zip(old.outputs, results):
        fresh = before.name is not None and any(after in eqn.outputs for eqn in reversed(added))
        if fresh and isinstance(after, Var) and (before.chosen or not after.chosen):
            after.name, after.chosen = before.name, before.chosen


def map_blocks(attrs: Attrs, change: Callable[[Block], Block]) -> Attrs:
    """The attributes with each block changed; the same object if none is."""
    mapped = attrs
    for key, value in attrs.items():
        if isinstance(value, Block | tuple) and (new := _map(value, change)) is not value:
            mapped = {**mapped, key: new}
    return mapped


def _map(value: Any, change: Callable[[Block], Block]) -> Any:
    if isinstance(value, Block):
        return change(value)
    if not isinstance(value, tuple) or isinstance(value, Type):
        return value
    items = [item if type(item) is int else _map(item, change) for item in value]
    if all(new is old for new, old in zip(items, value)):
        return value
    named: Any = type(value)
    return tuple(items) if named is tuple else named(*items)
