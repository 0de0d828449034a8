"""Runs a program one equation at a time, and follows its NaNs and infinities."""

import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from unjax.decompose import lower
from unjax.errors import CannotExpress, UnjaxError
from unjax.evaluate.effect import STEPS as EFFECTS
from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.collective import COLLECTIVES
from unjax.ops.control import CALLS, split_at
from unjax.ops.rewrite import rewrite
from unjax.ops.table import ARRAY_OPS
from unjax.tools.nan import shards
from unjax.tools.nan.arithmetic import Arithmetic, with_numpy
from unjax.tools.nan.flow import MOVES, inherited_marks
from unjax.tools.nan.marks import Birth, Marked, Marks, Registry, Site, Trail, births_in, stacked

COLLECTIVE_OPS = frozenset(op.name for op in COLLECTIVES)
_STEPPED = {"call", "scan", "while", "cond", "ffi_call", *shards.MAPS}
_KNOWN = ARRAY_OPS | COLLECTIVE_OPS | _STEPPED | set(EFFECTS)
_KEEP_ZEROS = MOVES | {"mul", "div", "neg", "convert_element_type"}


class OutOfTime(UnjaxError):
    """A loop was still running at the deadline."""


class Stopped(UnjaxError):
    """An equation raised an error, or has no meaning outside JAX."""

    def __init__(self, site: Site, error: Exception, first_nan: Site | None) -> None:
        op, place = site.eqn.attrs.get("primitive", site.eqn.op), site.origin.place
        self.unsupported = isinstance(error, CannotExpress)
        verb = "cannot run" if self.unsupported else "the program raised an error in"
        message = f"{verb} {op}{f' at {place}' if place else ''}: {str(error).strip()}"
        if first_nan is not None and not self.unsupported:
            message += (
                f"\nThe first NaN before that, which may be harmless, came from "
                f"{first_nan.eqn.op} at {first_nan.origin.place or 'an unknown place'}."
            )
        super().__init__(message)


def steppable(block: Block) -> Block:
    """The block in the operations that a `Tracer` runs. Writes to references become results."""
    block = lower(rewrite(block, _plain_call), _is_known)
    references: dict[Atom, Var] = {
        x: Var(x.type.plain(), x.name) for x in block.params if x.type.ref
    }
    written: list[Atom] = []

    def copy(_: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op not in ("get", "swap") or eqn.inputs[0] not in references:
            return None
        written.extend(eqn.inputs[1:])
        return [references[eqn.inputs[0]]]

    if not references:
        return block
    block = rewrite(block, copy, nested=False)
    params = tuple(references.get(x, x) for x in block.params)
    return Block(params, block.eqns, (*block.results, *written))


def _plain_call(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """Unlike its decomposition, this keeps the function's name for the report."""
    if eqn.op not in CALLS[1:]:
        return None
    attrs = {"body": eqn.attrs["body"], "name": eqn.attrs.get("name", "")}
    builder.append(Eqn("call", eqn.inputs, eqn.outputs, attrs, eqn.origin))
    return eqn.outputs


def _is_known(eqn: Eqn) -> bool:
    if eqn.op in ("get", "swap"):
        return not eqn.attrs["views"]
    return eqn.op in _KNOWN and (eqn.op != "call" or not any(x.type.ref for x in eqn.inputs))


class Tracer:
    def __init__(
        self,
        arithmetic: Arithmetic = with_numpy,
        deadline: float = math.inf,
        registry: Registry | None = None,
    ) -> None:
        """`deadline` is a time of `time.monotonic`, after which no loop goes on."""
        self._arithmetic, self._deadline = arithmetic, deadline
        self._registry = registry or Registry()
        self._last_uses: dict[Block, dict[Atom, Eqn]] = {}
        self._first_nan: Site | None = None

    def follow(self, block: Block, args: Sequence[Any], labels: Sequence[str]) -> list[Marked]:
        """The results of a steppable block."""
        with np.errstate(all="ignore"):
            marked = [self._outside(*given) for given in zip(block.params, args, labels)]
            results = self.run(block, marked)
            pairs = zip(block.results, results)
            return [x if x.trails else self._outside(atom, x.value, None) for atom, x in pairs]

    def _outside(self, atom: Atom, value: Any, label: str | None) -> Marked:
        if _is_sound(atom, value):
            return Marked(value)
        return self._registry.mark(Birth(None, value, argument=label))

    def run(self, block: Block, args: Sequence[Marked], outer: Site | None = None) -> list[Marked]:
        values: dict[Atom, Marked] = dict(zip(block.params, args))
        last_uses = self._last_uses_in(block)

        def read(atoms: Sequence[Atom]) -> list[Marked]:
            return [Marked(x.value) if isinstance(x, Const) else values[x] for x in atoms]

        for eqn in block.eqns:
            values.update(zip(eqn.outputs, self.step(Site(eqn, outer), read(eqn.inputs))))
            for atom in eqn.inputs:
                if type(atom) is Var and last_uses.get(atom) is eqn:
                    values.pop(atom, None)
        return read(block.results)

    def _last_uses_in(self, block: Block) -> dict[Atom, Eqn]:
        if block not in self._last_uses:
            kept = {x for x in block.results if type(x) is Var}
            uses = ((x, eqn) for eqn in block.eqns for x in eqn.inputs if type(x) is Var)
            self._last_uses[block] = {x: eqn for x, eqn in uses if x not in kept}
        return self._last_uses[block]

    def step(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        try:
            return self._STEPS.get(site.eqn.op, Tracer._compute)(self, site, operands)
        except CannotExpress as error:
            raise Stopped(site, error, None) from None

    def _compute(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        eqn = site.eqn
        try:
            values = self._arithmetic(eqn, [x.value for x in operands])
        except Exception as error:
            if eqn.op not in EFFECTS or isinstance(error, CannotExpress):
                raise
            raise Stopped(site, error, self._first_nan) from error
        results = [Marked(value) for value in values]
        spoiled = [at for at, var in enumerate(eqn.outputs) if not _is_sound(var, values[at])]
        if spoiled:
            flows = any(x.trails for x in operands) and inherited_marks(eqn, operands, values)
            for at in spoiled:
                results[at] = self._marked(site, values[at], operands, flows[at] if flows else None)
        mask = _mask_of(site, operands)
        for result in results:
            result.maker = operands[0].maker if eqn.op in MOVES and operands else site
            result.mask = mask
        return results

    def _marked(
        self, site: Site, value: Any, operands: Sequence[Marked], inherited: Marks | None
    ) -> Marked:
        result = self._registry.mark(Birth(site, value, operands, inherited))
        if self._first_nan is None and np.isnan(value).any():
            self._first_nan = site
        if site.eqn.op in ("mul", "div") and site.backward:
            result.trails = _noting_masks(result, operands)
        return result

    def _collective(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        gathered = shards.communicate(site.eqn, operands)
        if _is_sound(site.eqn.output, gathered.value):
            return [Marked(gathered.value)]
        return [self._marked(site, gathered.value, [gathered], gathered.marks)]

    def _call(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        return self.run(site.eqn.attrs["body"], operands, site)

    def _cond(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        branches = site.eqn.attrs["branches"]
        turn = min(max(int(operands[0].value), 0), len(branches) - 1)
        return self.run(branches[turn], operands[1:], site._replace(turn=turn))

    def _scan(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        attrs = site.eqn.attrs
        consts, carry, xs = split_at(operands, attrs["num_consts"], attrs["num_carry"])
        order = -1 if attrs["reverse"] else 1
        rows = []
        for turn in range(attrs["length"])[::order]:
            args = [*consts, *carry, *(x.row(turn) for x in xs)]
            carry, ys = split_at(self._iterate(site, turn, args), len(carry))
            rows.append(ys)
        if not rows:
            types = [var.type for var in site.eqn.outputs[len(carry) :]]
            return [*carry, *(Marked(np.empty(x.storage_shape, x.dtype.numpy)) for x in types)]
        return [*carry, *map(stacked, zip(*rows[::order]))]

    def _while(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        return self.until_done(site, operands)[0]

    def until_done(self, site: Site, operands: Sequence[Marked]) -> tuple[Sequence[Marked], int]:
        """The results of a `while`, and the number of its iterations."""
        attrs = site.eqn.attrs
        tested, consts, carry = split_at(operands, attrs["cond_nconsts"], attrs["body_nconsts"])
        turn = 0
        while self.run(attrs["cond"], [*tested, *carry], site._replace(turn=turn))[0].value:
            carry = self._iterate(site, turn, [*consts, *carry])
            turn += 1
        return carry, turn

    def _iterate(self, site: Site, turn: int, args: Sequence[Marked]) -> list[Marked]:
        if time.monotonic() > self._deadline:
            raise OutOfTime(f"the loop at {site.origin.place} did not end in time")
        return self.run(site.eqn.attrs["body"], args, site._replace(turn=turn))

    def _map(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        registries = self._registry.split(shards.shard_count(site.eqn))

        def run(shard: int, parts: list[Marked]) -> list[Marked]:
            tracer = Tracer(self._arithmetic, self._deadline, registries[shard])
            return tracer.run(site.eqn.attrs["body"], parts, site._replace(turn=shard))

        results = shards.each_shard(site.eqn, operands, run)
        self._registry.join(registries)
        return shards.assembled(site.eqn, results)

    _STEPS: "dict[str, Callable[[Tracer, Site, Sequence[Marked]], Sequence[Marked]]]" = {  # noqa: RUF012
        "call": _call,
        "cond": _cond,
        "scan": _scan,
        "while": _while,
        **dict.fromkeys(shards.MAPS, _map),
        **dict.fromkeys(COLLECTIVE_OPS, _collective),
    }


def _is_sound(atom: Atom, value: Any) -> bool:
    return not atom.type.dtype.is_inexact or bool(np.isfinite(value).all())


def _mask_of(site: Site, operands: Sequence[Marked]) -> Site | None:
    if site.eqn.op == "select_n":
        return site if any(not case.value.any() for case in operands[1:]) else None
    if site.eqn.op in _KEEP_ZEROS:
        return next((x.mask for x in operands if x.mask is not None), None)
    return None


def _noting_masks(product: Marked, factors: Sequence[Marked]) -> dict[int, Trail]:
    """The trails of a product in a backward pass, noting those that met a selected zero."""
    trails, marks = dict(product.trails), product.all_marks()
    for factor in factors:
        if factor.mask is not None:
            for birth in births_in(marks[np.broadcast_to(factor.value == 0, marks.shape)]):
                trails[birth] = trails[birth]._replace(mask=trails[birth].mask or factor.mask)
    return trails
