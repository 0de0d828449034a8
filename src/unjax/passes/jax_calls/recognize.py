"""The sweep that tries each site's proposed calls, and puts in the first that is proved."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from unjax.analysis.modes import needs_x64, threefry_modes
from unjax.ir import Block, Const, Eqn, Type
from unjax.ir.compare import Fingerprints
from unjax.ir.sizes import Undecided
from unjax.ops.handover import all_links
from unjax.ops.jax_call import JaxCall, Operand
from unjax.ops.rewrite import with_blocks
from unjax.ops.table import ARRAY_OPS
from unjax.passes.jax_calls.calls import is_scalar_constant, operands_of, substituted
from unjax.passes.jax_calls.sites import Chains, Site, label_of
from unjax.passes.jax_calls.table import ROWS, Row
from unjax.read.installed import has_jax

# A trace takes milliseconds, so their number is bounded. What is left over stays spelled out.
_MOST_TRACES = 600
_MOST_GUESSES = 12  # For one row and one way of mapping it.


# For a function, whether a target can write this call of it, on operands of these types.
Writable = Mapping[str, Callable[[JaxCall, Sequence[Type]], bool]]


def recognize_jax_calls(block: Block, only: Writable | None = None) -> Block:
    """For a block as it was read. Without JAX it changes nothing."""
    return _Recognizer(block, only).block(block)


class _Recognizer:
    def __init__(self, program: Block, only: Writable | None) -> None:
        self._only = only
        self._x64, self._threefry_modes = needs_x64(program), threefry_modes(program)
        self._fingerprints = Fingerprints()
        self._blocks: dict[Block, Block] = {}
        self._verdicts: dict[Any, JaxCall | None] = {}
        self._traces_left = _MOST_TRACES

    def block(self, block: Block) -> Block:
        if block not in self._blocks:
            self._blocks[block] = self._sweep(block)
        return self._blocks[block]

    def _sweep(self, block: Block) -> Block:
        """Goes backwards and from the outside in, so that the largest function is found first."""
        labels = [eqn.op if eqn.op in ARRAY_OPS else label_of(eqn) for eqn in block.eqns]
        rows = _possible_rows(set(labels))
        chains = cache(lambda: Chains(block, self._x64))
        eqns: list[Eqn] = []
        covered: set[Eqn] = set()
        for eqn, label in zip(reversed(block.eqns), reversed(labels)):
            # What a chain covers stays, for dead equations may use it. It is dropped with them.
            for row in rows.get(label, ()) if eqn not in covered else ():
                is_wanted = self._only is None or row.function in self._only
                if not is_wanted or (row.only_tagged and not eqn.origin.tagged):
                    continue
                site = chains().site(eqn, row.routes) if row.routes else self._whole(eqn)
                if site and (call := self._call_for(site, row)):
                    covered.update(site.eqns)
                    eqns.append(_replacement(site, call))
                    break
            else:
                is_done = eqn.op in ARRAY_OPS or eqn in covered
                eqns.append(eqn if is_done else with_blocks(eqn, self.block))
        eqns.reverse()
        same = tuple(eqns) == block.eqns
        return block if same else Block(block.params, tuple(eqns), block.results)

    def _whole(self, eqn: Eqn) -> Site:
        return Site((eqn,), eqn.inputs, self._x64)

    def _call_for(self, site: Site, row: Row) -> JaxCall | None:
        if len(site.eqns[-1].outputs) > row.most_results or not site.is_movable():
            return None
        constants = tuple(x if is_scalar_constant(x) else None for x in site.operands)
        key = id(row), constants, self._fingerprints.of(site.block)
        if key not in self._verdicts:
            self._verdicts[key] = self._first_proved(site, row)
        return self._verdicts[key]

    def _first_proved(self, site: Site, row: Row) -> JaxCall | None:
        calls = list(_proposals(site, row)) if self._traces_left else []
        if self._only is not None:
            types = [x.type for x in site.operands]
            calls = [x for x in calls if not x.mapped and self._only[x.function](x, types)]
        if not calls or not has_jax():
            return None
        from unjax.passes.jax_calls.proof import Proof

        proof = Proof(site, self._threefry_modes)
        for call in calls[: self._traces_left]:
            self._traces_left -= 1
            if accepted := proof.accepted(call):
                return accepted
        return None


def _possible_rows(labels: set[str]) -> dict[str, list[Row]]:
    """The rows all of whose steps occur among these labels."""

    def is_possible(row: Row) -> bool:
        return all(label in labels for route in row.routes for label, _ in route)

    return {label: list(filter(is_possible, ROWS[label])) for label in labels if label in ROWS}


def _proposals(site: Site, row: Row) -> Iterator[JaxCall]:
    """The calls that pass every variable, each first with Python numbers for its constants."""
    variables = {at for at, x in enumerate(site.operands) if not is_scalar_constant(x)}
    if "." not in row.function and not variables:
        return  # It will be folded.
    keys = any(x.type.dtype.kind == "k" and x.type.shape for x in site.operands)
    for view in (*[site] * (not keys), *site.under_vmap()):
        with suppress(Undecided):
            for call in islice(row.calls(view), _MOST_GUESSES):
                if variables.issubset(operands_of(call)):
                    yield from dict.fromkeys((_with_numbers(call, site), call))


def _with_numbers(call: JaxCall, site: Site) -> JaxCall:
    def number(argument: Any) -> Any:
        atom = site.operands[argument.position] if isinstance(argument, Operand) else None
        if not isinstance(atom, Const) or not is_scalar_constant(atom):
            return argument
        dtype = atom.type.dtype
        if dtype.kind == "f" and dtype.is_native:
            return Const(np.asarray(float(str(atom.value))))  # In its fewest digits.
        return atom if dtype.is_integer and dtype.is_native else argument

    return substituted(call, number)


def _replacement(site: Site, call: JaxCall) -> Eqn:
    """The equation takes only the operands that the call passes."""
    used, last = list(dict.fromkeys(operands_of(call))), site.eqns[-1]
    call = substituted(call, lambda x: Operand(used.index(x[0])) if isinstance(x, Operand) else x)
    attrs = {
        "call": call._replace(mapped=tuple(used.index(at) for at in call.mapped)),
        "types": tuple(x.type.plain() for x in last.outputs),
    }
    inputs = tuple(site.operands[at] for at in used)
    return Eqn("jax_call", inputs, last.outputs, attrs, last.origin.linked(all_links(site.eqns)))
