"""Keeps the axes of a reduction whose results all get them back later, as `keepdims=True` does.

m = sum(x, 1) / n; y = x - sqrt(m)[:, None]   ->   m = sum(x, 1)[:, None] / n; y = x - sqrt(m)
"""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Eqn, Shape, Var
from unjax.ops.builder import Builder
from unjax.ops.elementwise import POINTWISE
from unjax.ops.reduce import REDUCTIONS
from unjax.ops.rewrite import pass_on_names, rewrite
from unjax.passes.algebra import is_plain, stretched
from unjax.passes.dce import eliminate_dead_code
from unjax.passes.idioms.arrays import with_new_axes

_GIVING_BACK = ("broadcast_in_dim", "reshape")


def keep_reduced_axes(block: Block) -> Block:
    lifted = {var: axes for inner in block.nested() for var, axes in _liftable(inner).items()}
    kept: dict[Atom, Atom] = {}

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.outputs and eqn.outputs[0] in lifted:
            output, axes, start = eqn.output, lifted[eqn.output], len(builder.eqns)
            if eqn.op in REDUCTIONS:
                reduced = builder.emit(eqn.op, *eqn.inputs, **eqn.attrs)
                rank = eqn.inputs[0].type.ndim
                kept[output] = with_new_axes(builder, reduced, rank, _others(axes, rank))
            else:
                rank = output.type.ndim + len(axes)
                operands = [
                    kept.get(x) or with_new_axes(builder, x, rank, _others(axes, rank))
                    for x in eqn.inputs
                ]
                kept[output] = builder.emit(eqn.op, *operands, **eqn.attrs)
            pass_on_names(eqn, [kept[output]], builder.eqns[start:])
        elif eqn.op in _GIVING_BACK and eqn.inputs[0] in kept:
            return [stretched(builder, kept[eqn.inputs[0]], eqn.output.type.shape)]
        return None

    return eliminate_dead_code(rewrite(block, rule)) if lifted else block


def _others(axes: Shape, rank: int) -> Shape:
    return tuple(axis for axis in range(rank) if axis not in axes)


def _liftable(block: Block) -> dict[Var, Shape]:
    """The values that are made of like reductions alone, and only ever used with their axes."""
    made: dict[Atom, Shape] = {}
    for eqn in filter(is_plain, block.eqns):
        if eqn.op in REDUCTIONS and eqn.output.type.shape:
            made[eqn.output] = tuple(sorted(eqn.attrs["axes"]))
        elif made and eqn.op in POINTWISE:
            arrays = [x for x in eqn.inputs if x.type.shape]
            sources = {made.get(x) if type(x) is Var else None for x in arrays}
            if len(sources) == 1 and (axes := sources.pop()):
                made[eqn.output] = axes
    found: dict[Var, Shape] = {}
    needed = {x for x in block.results if type(x) is Var}
    for eqn in reversed(block.eqns) if made else ():
        if eqn.outputs and eqn.outputs[0] in made and eqn.outputs[0] not in needed:
            found[eqn.output] = made[eqn.output]
            if eqn.op not in REDUCTIONS:
                continue
        if not (eqn.inputs and _gives_back(eqn, made)):
            needed.update([x for x in eqn.inputs if type(x) is Var])
    return found


def _gives_back(eqn: Eqn, made: dict[Atom, Shape]) -> bool:
    x = eqn.inputs[0]
    if eqn.op not in _GIVING_BACK or type(x) is not Var or x not in made or not is_plain(eqn):
        return False
    shape, others = eqn.output.type.shape, _others(made[x], x.type.ndim + len(made[x]))
    if len(shape) != x.type.ndim + len(made[x]):
        return False
    if eqn.op == "reshape":
        return tuple(shape[axis] for axis in others) == x.type.shape and x.type.size != 0
    return bool(eqn.attrs["broadcast_dimensions"] == others)
