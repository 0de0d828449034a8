"""Keeps the types inside a shard_map right while passes change the program, with few casts.

JAX tracks along which mesh axes each value varies. Array operations cast their operands as they
need, but loops, branches and collectives want exact types, and a simplified value may vary along
fewer axes than the original did. So `mark_varying` states the original type at each such place,
and after the passes `settle_varying` keeps only the casts that are still needed:

    shard * pcast(w, "i")   ->   shard * w        scan(f, pcast(zeros, "i"))   ->   the same
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.links import Removal, note_removal
from unjax.ops.builder import Builder
from unjax.ops.collective import COLLECTIVES
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite, with_blocks
from unjax.ops.table import ARRAY_OPS

Axes = frozenset[str]
_Varying = defaultdict[Atom, Axes]

_COLLECTIVES = frozenset(op.name for op in COLLECTIVES)
_TO_INVARIANT = ("psum", "pmax", "pmin")
# The public functions for these cast each operand to vary as the others do.
_SELF_CASTING = POINTWISE | {
    *("dot_general", "conv_general_dilated", "concatenate", "pad"),
    *("gather", "scatter", "dynamic_slice", "dynamic_update_slice"),
}


def mark_varying(block: Block) -> Block:
    """For a block as it was read, whose types are exact."""
    if not has_named_axes(block):
        return block

    @cache
    def visit(block: Block, exact_results: bool) -> Block:
        eqns = [
            with_blocks(eqn, partial(visit, exact_results=eqn.op != "call")) for eqn in block.eqns
        ]
        return _mark(Block(block.params, tuple(eqns), block.results), exact_results)

    return visit(block, True)


def settle_varying(block: Block) -> Block:
    return _Settler().block(block, None, True)[0] if has_named_axes(block) else block


def has_named_axes(block: Block) -> bool:
    return any(eqn.op in ("shard_map", "pcast") for eqn in block.walk())


def _is_cast(eqn: Eqn) -> bool:
    return eqn.op == "pcast" and eqn.attrs["to"] == "varying"


def _is_lenient(eqn: Eqn) -> bool:
    """Whether the equation takes operands that vary less than they did. A call may be inlined."""
    return eqn.op == "call" or _is_cast(eqn) or (eqn.op in ARRAY_OPS and not eqn.blocks())


def _mark(block: Block, exact_results: bool) -> Block:
    sources = _needless_casts(block)
    builder = Builder()

    def marked(atom: Atom) -> Atom:
        if not atom.type.varying or atom.type.ref:
            return atom
        attrs = {"axes": atom.type.varying, "to": "varying"}
        return builder.emit_all("pcast", [sources.get(atom, atom)], attrs, [atom.type])[0]

    for eqn in block.eqns:
        if _is_cast(eqn) and eqn.output in sources:
            note_removal(eqn.origin.links, Removal.NEEDLESS)
        else:
            builder.origin = eqn.origin
            inputs = [sources.get(x, x) if _is_lenient(eqn) else marked(x) for x in eqn.inputs]
            builder.append(Eqn(eqn.op, tuple(inputs), eqn.outputs, eqn.attrs, eqn.origin))
    results = [marked(x) if exact_results else sources.get(x, x) for x in block.results]
    return builder.finish(block.params, results)


def _needless_casts(block: Block) -> dict[Atom, Atom]:
    """The casts that can go, each with its operand.

    The gradient of a cast is a psum. So a cast of a value that can have a gradient goes only if it
    has one user, which JAX gives the same cast again.
    """
    sources: dict[Atom, Atom] = {eqn.output: eqn.inputs[0] for eqn in block.eqns if _is_cast(eqn)}
    users = _sole_users(block)

    def is_implied(cast: Atom) -> bool:
        user = users.get(cast)
        if user is None or user.op not in _SELF_CASTING or user.blocks():
            return False
        given = {axis for x in user.inputs for axis in sources.get(x, x).type.varying}
        return given.issuperset(cast.type.varying)

    needless: dict[Atom, Atom] = {}
    for cast, source in sources.items():
        has_gradient = isinstance(source, Var) and source.type.dtype.is_inexact
        # Without a note of its type, no mark would bring the cast back where it is needed.
        if cast.type.varying and (not has_gradient or is_implied(cast)):
            needless[cast] = needless.get(source, source)
    return needless


class _Settler:
    def __init__(self) -> None:
        self._done: dict[Any, tuple[Block, list[Axes]]] = {}

    def block(
        self, block: Block, given: tuple[Axes, ...] | None, checked: bool
    ) -> tuple[Block, list[Axes]]:
        """The settled block and how its results vary. Without `given`, parameters vary as noted."""
        key = block, given, checked
        if key not in self._done:
            noted = [frozenset(param.type.varying) for param in block.params]
            varying: _Varying = defaultdict(frozenset, zip(block.params, given or noted))
            rule = partial(self._equation, varying, _sole_users(block), checked)
            settled = rewrite(block, rule, nested=False)
            self._done[key] = settled, [varying[result] for result in settled.results]
        return self._done[key]

    def _equation(
        self, varying: _Varying, users: dict[Atom, Eqn], checked: bool, builder: Builder, eqn: Eqn
    ) -> Sequence[Atom]:
        given = tuple(varying[x] for x in eqn.inputs)
        if eqn.op == "pcast" and not checked:
            return eqn.inputs
        if _is_cast(eqn):
            missing = tuple(axis for axis in eqn.attrs["axes"] if axis not in given[0])
            if not missing or _casts_itself(users.get(eqn.output), eqn.inputs[0], missing):
                return eqn.inputs
            cast = builder.emit("pcast", *eqn.inputs, axes=missing, to="varying")
            varying[cast] = given[0].union(missing)
            return [cast]
        if eqn.op == "call":
            body, results = self.block(eqn.attrs["body"], given, checked)
            builder.append(with_blocks(eqn, lambda _: body))
        else:
            inside = eqn.attrs["check_vma"] if eqn.op == "shard_map" else checked
            builder.append(with_blocks(eqn, lambda inner: self.block(inner, None, inside)[0]))
            results = [_varies_along(eqn, x, frozenset[str]().union(*given)) for x in eqn.outputs]
        varying.update(zip(eqn.outputs, results))
        return eqn.outputs


def _sole_users(block: Block) -> dict[Atom, Eqn]:
    uses = block.use_counts()
    return {x: eqn for eqn in block.eqns for x in eqn.inputs if type(x) is Var and uses[x] == 1}


def _casts_itself(user: Eqn | None, source: Atom, axes: tuple[str, ...]) -> bool:
    """Whether a collective would make this cast. JAX folds the psum of a constant instead."""
    if user is None or user.op not in _COLLECTIVES or not isinstance(source, Var):
        return False
    return user.attrs.get("to", "varying") == "varying" and set(user.attrs["axes"]) == set(axes)


def _varies_along(eqn: Eqn, output: Var, operands: Axes) -> Axes:
    if eqn.op in _COLLECTIVES or eqn.op == "pcast":
        invariant = eqn.op in _TO_INVARIANT or eqn.attrs.get("to", "varying") != "varying"
        axes = frozenset(eqn.attrs["axes"])
        return operands - axes if invariant else operands | axes
    # Where the operands and inner results were marked, the notes still hold.
    noted = (
        eqn.blocks()
        or eqn.op in ("psend", "precv")
        or (output.type.varying and not _is_lenient(eqn))
    )
    return frozenset(output.type.varying) if noted else operands
