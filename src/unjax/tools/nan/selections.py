"""Shows whether a NaN gets into a gradient only because zero times it is not zero.

`where` gives the branch that it leaves out a gradient of zero. The program runs again, with the one
change that those very elements cancel whatever they are multiplied by. If the NaN is then gone, the
`where` is to blame. They are followed as marks of a third kind, after those of infinities.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.errors import UnjaxError
from unjax.evaluate import evaluate_eqn
from unjax.ir import Block, Eqn
from unjax.ops.table import ARRAY_OPS
from unjax.progress import working
from unjax.tools.nan.arithmetic import Arithmetic, without_constants
from unjax.tools.nan.causes import healed
from unjax.tools.nan.flow import inherited_marks
from unjax.tools.nan.marks import (
    CLEAN,
    INFINITE,
    POSITION_BITS,
    Birth,
    Fault,
    Marked,
    Marks,
    Site,
    Trail,
    faults_in,
    joined_trails,
)
from unjax.tools.nan.tracer import Tracer

_LEFT_OUT = INFINITE | INFINITE >> 1
_SELECTIONS = ("where", "select", "select_n", "nan_to_num")
_PRODUCTS = ("mul", "div", "dot_general", "conv_general_dilated")
_ORDERINGS = ("lt", "le", "gt", "ge")


def guilty_selection(
    fault: Fault, block: Block, args: Sequence[Any], arithmetic: Arithmetic, deadline: float
) -> Site | None:
    """The user's `where`, if the fault of this steppable block is gone once its zeros cancel."""
    root = (fault.source() or fault).birth
    meets_a_gradient = any(x.backward and x.eqn.op in _PRODUCTS for x in fault.path())
    actions = {frame.action for eqn in block.walk() for frame in eqn.origin.stack}
    if (fault.is_nan and not meets_a_gradient) or actions.isdisjoint(_SELECTIONS):
        return None
    tracer = _Cancelling(root, arithmetic, deadline)
    try:
        with working(lambda: f"checking a `where`: {tracer.progress()}"):
            results = tracer.follow(block, args, ["x"] * len(args))
    except UnjaxError:
        return None
    left = faults_in([_without_zeros(x) for x in results])
    return None if any(_is_from(root, x) for x in left) else next(iter(tracer.guilty), None)


def _is_from(root: Birth, fault: Fault) -> bool:
    return any(x is not None and _is_same(root, x.birth) for x in (fault, fault.source()))


def _is_same(one: Birth, other: Birth) -> bool:
    if one.site is None or other.site is None:
        return one.site is other.site and np.array_equal(one.value, other.value, equal_nan=True)
    return one.site.route == other.site.route


def _zeros(x: Marked) -> Any:
    return (x.all_marks() >= _LEFT_OUT) & (x.all_marks() != CLEAN)


def _has_zeros(x: Marked) -> bool:
    return any(birth << POSITION_BITS >= _LEFT_OUT for birth in x.trails)


def _without_zeros(x: Marked) -> Marked:
    return x.like(x.value, np.where(_zeros(x), CLEAN, x.all_marks())) if _has_zeros(x) else x


class _Cancelling(Tracer):
    def __init__(self, root: Birth, arithmetic: Arithmetic, deadline: float) -> None:
        super().__init__(arithmetic, deadline)
        self.guilty: list[Site] = []  # The selections whose zeros have cancelled the root's fault.
        self._root = root
        self._numbers: dict[tuple[Eqn, ...], int] = {}  # Of the selections, by their routes.
        # Comparisons that the NaN itself made false. What they leave out, nobody meant to.
        self._misled: set[Eqn] = set()

    def _compute(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        eqn, plain = site.eqn, [_without_zeros(x) for x in operands]
        results = list(super()._compute(site, plain))
        if eqn.op in _ORDERINGS and any(map(self._has_the_nan, plain)):
            self._misled.add(eqn)
        if any(map(_has_zeros, operands)) and eqn.op in ARRAY_OPS:
            if eqn.op in _PRODUCTS and results[0].trails:
                results = [self._cancelled(site, operands, results[0])]
            followed = _followed(eqn, operands, results)
            results = [_with_zeros(*pair, operands) for pair in zip(results, followed)]
        if eqn.op == "select_n" and self._leaves_out(site, operands):
            results = [self._selected(site, operands, results[0])]
        return results

    def _has_the_nan(self, x: Marked) -> bool:
        return any(each.is_nan and _is_from(self._root, each) for each in faults_in([x]))

    def _leaves_out(self, site: Site, operands: Sequence[Marked]) -> bool:
        if not site.backward or site.is_in_library or site.action not in _SELECTIONS:
            return False
        is_transposed = site.frames[-1].call.backward  # Unlike one that is computed again.
        return is_transposed and self._misled.isdisjoint(x.eqn for x in operands[0].lineage.makers)

    def _selected(self, site: Site, operands: Sequence[Marked], result: Marked) -> Marked:
        """A transposed selection chooses between the gradient and a constant zero."""
        which, *cases = operands
        is_filler = np.array([_is_filler(x) for x in cases])
        number = self._numbers.setdefault(tuple(site.route), len(self._numbers))
        mark = _LEFT_OUT | number << POSITION_BITS
        trail = Trail(Birth(site, result.value), site)
        marks = np.where(is_filler.take(which.value.astype(int), mode="clip"), mark, CLEAN)
        return _with_zeros(result, marks, [Marked(marks, marks, {mark >> POSITION_BITS: trail})])

    def _cancelled(self, site: Site, operands: Sequence[Marked], result: Marked) -> Marked:
        eqn, general = site.eqn, without_constants(site.eqn)
        bad = [~np.isfinite(x.value) for x in operands]
        kept = [~_zeros(x) for x in operands]
        if eqn.op == "div":
            gone, value = ~kept[0], np.zeros_like(result.value)
        else:

            def meet(*masks: Any) -> Any:
                factors = [mask.astype(x.value.dtype) for mask, x in zip(masks, operands)]
                return evaluate_eqn(general, factors)[0] != 0

            gone = ~(meet(bad[0], kept[1]) | meet(kept[0], bad[1]))
            (value,) = evaluate_eqn(general, [healed(x.value) for x in operands])
        gone = gone & np.isnan(result.value) & np.isfinite(value)
        lost = result.like(result.value, np.where(gone, result.all_marks(), CLEAN))
        if any(_is_from(self._root, x) for x in faults_in([lost])):
            zeros = _followed(eqn, operands, [result])[0][gone].min()
            selection = zeros != CLEAN and Fault.of(zeros, joined_trails(operands)).birth.site
            self.guilty += [selection] if selection else []
        return result.like(
            np.where(gone, value, result.value), np.where(gone, CLEAN, result.all_marks())
        )


def _is_filler(x: Marked) -> bool:
    """Zeros that no equation computed."""
    return not x.lineage.makers and not x.lineage.given and not x.value.any()


def _followed(eqn: Eqn, operands: Sequence[Marked], results: Sequence[Marked]) -> list[Marks]:
    """For each element of each result, a zero that flows into it. They flow as NaNs would."""

    def spoiled(x: Marked) -> Marked:
        if not _has_zeros(x):
            return Marked(healed(x.value) if x.trails else x.value)
        zeros = _zeros(x)
        value = np.where(zeros, x.value.dtype.type(np.nan), healed(x.value))
        return x.like(value, np.where(zeros, x.all_marks(), CLEAN))

    # A zero that is selected in place of one of them, as by `relu`, is as good.
    flow = Eqn("add", eqn.inputs, eqn.outputs, {}) if eqn.op == "select_n" else eqn
    return inherited_marks(flow, list(map(spoiled, operands)), [x.value for x in results])


def _with_zeros(result: Marked, zeros: Any, sources: Sequence[Marked]) -> Marked:
    if result.value.dtype.kind in "biu":
        return result
    marks = np.minimum(result.all_marks(), np.where(result.value == 0, zeros, CLEAN))
    return result.like(result.value, marks, joined_trails([*sources, result]))
