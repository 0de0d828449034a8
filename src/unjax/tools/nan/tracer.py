"""Runs a program one equation at a time, and follows its NaNs and infinities."""

import copy
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from unjax.analysis.places import shown_place
from unjax.decompose import lower
from unjax.errors import CannotExpress, UnjaxError
from unjax.evaluate.effect import EFFECTS
from unjax.evaluate.interpreter import Array, Interpreter
from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.collective import COLLECTIVES
from unjax.ops.control import CALLS
from unjax.ops.elementwise import POINTWISE
from unjax.ops.rewrite import rewrite
from unjax.ops.spec import Trait
from unjax.ops.table import ARRAY_OPS, having
from unjax.tools.nan import shards
from unjax.tools.nan.arithmetic import Arithmetic, with_numpy
from unjax.tools.nan.flow import inherited_marks
from unjax.tools.nan.marks import Birth, Lineage, Marked, Marks, Registry, Site, stacked

COLLECTIVE_OPS = frozenset(op.name for op in COLLECTIVES)
_STEPPED = {"call", "scan", "while", "cond", "ffi_call", *shards.MAPS}
_KNOWN = ARRAY_OPS | COLLECTIVE_OPS | _STEPPED | set(EFFECTS)
_KEEP_VALUES = having(Trait.REARRANGES | Trait.SELECTS) | {"stop_gradient"}
_SPECTRA = {"eigh": 1, "eig": 0, "svd": 0}  # Which of the results it is.
_MOST_MAKERS = 4


class OutOfTime(UnjaxError):
    """A loop was still running at the deadline."""


class Stopped(UnjaxError):
    """An equation raised an error, or has no meaning outside JAX."""

    def __init__(self, site: Site, error: Exception, first_nan: Site | None) -> None:
        op, place = site.eqn.primitive, shown_place(site.origin)
        self.unsupported = isinstance(error, CannotExpress)
        verb = "cannot run" if self.unsupported else "the program raised an error in"
        message = f"{verb} {op}{f' at {place}' if place else ''}: {str(error).strip()}"
        if first_nan is not None and not self.unsupported:
            message += (
                f"\nThe first NaN before that, which may be harmless, came from "
                f"{first_nan.eqn.op} at {shown_place(first_nan.origin) or 'an unknown place'}."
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


class Tracer(Interpreter[Marked]):
    def __init__(self, arithmetic: Arithmetic = with_numpy, deadline: float = math.inf) -> None:
        """`deadline` is a time of `time.monotonic`, after which no loop goes on."""
        super().__init__()
        self._arithmetic, self._deadline, self._registry = arithmetic, deadline, Registry()
        self._outer: Site | None = None  # The call, loop, branch or shard that is running.
        self.first_nan: Site | None = None  # Whether or not it reaches a result.
        self._latest: Site | None = None
        self._count = 0

    def progress(self) -> str:
        site = self._latest
        place = site and shown_place(site.origin)
        return f"{self._count:,} equations run" + (f", now at {place}" if place else "")

    def follow(self, block: Block, args: Sequence[Any], labels: Sequence[str]) -> list[Marked]:
        """The results of a steppable block."""
        with np.errstate(all="ignore"):
            marked = [self._outside(*given) for given in zip(block.params, args, labels)]
            for argument in marked:
                argument.lineage = Lineage(given=True)
            results = self.run(block, marked)
            pairs = zip(block.results, results)
            return [x if x.trails else self._outside(atom, x.value, None) for atom, x in pairs]

    def _outside(self, atom: Atom, value: Any, label: str | None) -> Marked:
        if _is_sound(atom, value):
            return Marked(value)
        return self._registry.mark(Birth(None, value, argument=label))

    def step(self, eqn: Eqn, operands: Sequence[Marked]) -> Sequence[Marked]:
        try:
            return super().step(eqn, operands)
        except CannotExpress as error:
            raise Stopped(Site(eqn, self._outer), error, None) from None

    def enter(
        self, eqn: Eqn, block: Block, args: Sequence[Marked], turn: int | None
    ) -> Sequence[Marked]:
        if eqn.op in ("scan", "while") and time.monotonic() > self._deadline:
            raise OutOfTime(
                f"the loop at {Site(eqn, self._outer).origin.place} did not end in time"
            )
        outer, self._outer = self._outer, Site(eqn, self._outer, turn)
        try:
            return self.run(block, args)
        finally:
            self._outer = outer

    def compute(self, eqn: Eqn, operands: Sequence[Marked]) -> Sequence[Marked]:
        site = self._latest = Site(eqn, self._outer)
        self._count += 1
        if eqn.op in shards.MAPS:
            return self._map(site, operands)
        return (self._collective if eqn.op in COLLECTIVE_OPS else self._compute)(site, operands)

    def from_array(self, array: Array) -> Marked:
        return Marked(array)

    def as_array(self, value: Marked) -> Array:
        return value.value

    def row(self, value: Marked, index: int) -> Marked:
        return value.row(index)

    def stack(self, rows: Sequence[Marked]) -> Marked:
        return stacked(rows)

    def _compute(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        eqn = site.eqn
        try:
            values = self._arithmetic(eqn, [x.value for x in operands])
        except Exception as error:
            if eqn.op not in EFFECTS or isinstance(error, CannotExpress):
                raise
            raise Stopped(site, error, self.first_nan) from error
        results = [Marked(value) for value in values]
        spoiled = [at for at, var in enumerate(eqn.outputs) if not _is_sound(var, values[at])]
        if spoiled:
            flows = any(x.trails for x in operands) and inherited_marks(eqn, operands, values)
            for at in spoiled:
                results[at] = self._marked(site, values[at], operands, flows[at] if flows else None)
        lineage = _lineage(site, operands) if results else Lineage()
        for result in results:
            result.lineage = lineage
        if eqn.op in _SPECTRA:
            spectrum = results[_SPECTRA[eqn.op]]
            spectrum.lineage = lineage._replace(spectrum=Marked(spectrum.value, lineage=lineage))
        return results

    def _marked(
        self, site: Site, value: Any, operands: Sequence[Marked], inherited: Marks | None
    ) -> Marked:
        result = self._registry.mark(Birth(site, value, operands, inherited))
        first = self.first_nan  # A library's own are nearly always meant.
        is_better = first is None or (first.is_in_library and not site.is_in_library)
        if is_better and np.isnan(value).any():
            self.first_nan = site
        return result

    def _collective(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        gathered = shards.communicate(site.eqn, operands)
        result = Marked(gathered.value)
        if not _is_sound(site.eqn.output, gathered.value):
            result = self._marked(site, gathered.value, [gathered], gathered.marks)
        result.lineage = _lineage(site, operands)
        return [result]

    def _map(self, site: Site, operands: Sequence[Marked]) -> Sequence[Marked]:
        registries = self._registry.split(shards.shard_count(site.eqn))

        def run(shard: int, parts: list[Marked]) -> list[Marked]:
            tracer = copy.copy(self)
            tracer._registry, tracer._outer = registries[shard], site._replace(turn=shard)
            return list(tracer.run(site.eqn.attrs["body"], parts))

        results = shards.each_shard(site.eqn, operands, run)
        self._registry.join(registries)
        return shards.assembled(site.eqn, results)


def _is_sound(atom: Atom, value: Any) -> bool:
    return not atom.type.dtype.is_inexact or bool(np.isfinite(value).all())


def _lineage(site: Site, operands: Sequence[Marked]) -> Lineage:
    op, lineages = site.eqn.op, [x.lineage for x in operands]
    if op in _KEEP_VALUES and lineages:
        return lineages[0]
    makers = next((x.makers for x in lineages if x.makers), ())[:_MOST_MAKERS]
    spectrum = next((x.spectrum for x in lineages if x.spectrum), None) if op in POINTWISE else None
    has_gaps = spectrum is not None and (
        any(x.has_gaps for x in lineages)
        or (op == "sub" and all(x.spectrum is spectrum for x in lineages))
    )
    return Lineage((site, *makers), spectrum, any(x.given for x in lineages), has_gaps)
