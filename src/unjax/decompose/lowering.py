"""Applies decompositions again and again, until the target has a rule for every equation.

tile(x, (2,)), if the target lacks it   ->   reshape(broadcast_in_dim(x))
"""

from collections.abc import Callable, Mapping, Sequence

from unjax.decompose.rule import Decomposition
from unjax.decompose.state import Replay, uses_references
from unjax.decompose.table import DECOMPOSITIONS
from unjax.errors import CannotExpress, IllTypedError
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ir.sizes import Undecided
from unjax.ops.builder import Builder
from unjax.ops.rewrite import map_blocks, rewrite
from unjax.ops.spec import require_types

Keep = Callable[[Eqn], bool]


def decompose(eqn: Eqn, rules: Mapping[str, Decomposition] = DECOMPOSITIONS) -> Block | None:
    """One step: a block from the operands of `eqn` to its results, or None if there is no rule.

    Constant operands have a parameter too, but the block uses their values. Raises CannotExpress
    if the rule has a reason to refuse this equation.
    """
    params = [Var(atom.type) for atom in eqn.inputs]
    inputs = tuple([new if type(old) is Var else old for old, new in zip(eqn.inputs, params)])
    return _apply(rules, Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin), params)


def lower(block: Block, keep: Keep, rules: Mapping[str, Decomposition] = DECOMPOSITIONS) -> Block:
    """Expands, at any depth and repeatedly, each equation that `keep` rejects.

    An equation that cannot be expanded stays, for the target to refuse with `why_not`.
    """
    block = _Expander(keep, rules).block(block)
    # No rule for one equation can remove a reference: that takes the whole program.
    if any(map(uses_references, block.walk())):
        block = _Expander(keep, rules).block(Replay().discharge(block))
    return block


def _is_kept(keep: Keep, eqn: Eqn) -> bool:
    try:
        return keep(eqn)
    except Undecided:
        return False  # If no decomposition helps, the target refuses it and gives its place.


def why_not(eqn: Eqn) -> CannotExpress:
    """The reason to give for an equation that `lower` left although it was not to be kept."""
    try:
        decompose(eqn)
    except CannotExpress as error:
        return error
    return CannotExpress(
        "this target has no rule for it",
        "Use another target, or compute this step outside the function and pass its result in.",
    )


class _Expander:
    """Expands an equation before the blocks inside it, which its rule may need as they were."""

    def __init__(self, keep: Keep, rules: Mapping[str, Decomposition]) -> None:
        self._keep = keep
        self._rules = rules
        self._done: dict[Block, Block] = {}

    def block(self, block: Block) -> Block:
        if block not in self._done:
            lowered = rewrite(block, self._equation, nested=False)
            self._done[block] = self._done[lowered] = lowered
        return self._done[block]

    def _equation(self, builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        expansion = None if _is_kept(self._keep, eqn) else self._attempt(eqn)
        if expansion is not None:
            lowered = rewrite(expansion, self._equation, nested=False)
            for inner in lowered.eqns:
                builder.append(inner)
            return lowered.results
        attrs = map_blocks(eqn.attrs, self.block) if eqn.attrs else eqn.attrs
        if attrs is eqn.attrs:
            return None
        builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin))
        return eqn.outputs

    def _attempt(self, eqn: Eqn) -> Block | None:
        """The expansion, as an open block that uses the operands of `eqn` themselves."""
        try:
            return _apply(self._rules, eqn, ())
        except CannotExpress:
            return None


def _apply(rules: Mapping[str, Decomposition], eqn: Eqn, params: Sequence[Var]) -> Block | None:
    """What the rule for `eqn` emits, as a block with these parameters."""
    if eqn.op not in rules:
        return None
    builder = Builder(eqn.origin)
    results = rules[eqn.op](builder, eqn)
    if results is None:
        return None
    try:
        require_types([x.type for x in results], [x.type for x in eqn.outputs], "its results")
    except IllTypedError as error:
        raise IllTypedError(f"the decomposition of {eqn.op} is faulty: {error}") from None
    return builder.finish(params, results)
