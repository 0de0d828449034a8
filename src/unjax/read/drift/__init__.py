"""Rewrites equations from older JAX releases into today's form. No other place knows the old ones.

    pjit[jaxpr=f] x   ->   jit[jaxpr=f] x

Rules look at which parameters are present, not at a version, so they serve live jaxprs and texts
alike. Today's form is the newest release's, but with `num_consts` and `num_carry` on a `scan`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.drift import arrays, control, maps, parallel
from unjax.read.drift.names import DROPPED_PARAMETERS, NUMBERED, RENAMED, RENAMED_PARAMETERS
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading

_UPDATES = arrays.UPDATES | control.UPDATES | parallel.UPDATES
_REPLACEMENTS = (
    arrays.REPLACEMENTS | control.REPLACEMENTS | parallel.REPLACEMENTS | maps.REPLACEMENTS
)
_AFFECTED = frozenset(
    {*RENAMED, *RENAMED_PARAMETERS, *DROPPED_PARAMETERS, *NUMBERED, *_UPDATES, *_REPLACEMENTS}
)


def modernize(raw: RawEqn, builder: Builder, reading: Reading) -> RawEqn | Sequence[Atom]:
    """The equation in today's form, or the results of a retired one that was emitted here."""
    if raw.primitive not in _AFFECTED:
        return raw
    _rename(raw)
    if update := _UPDATES.get(raw.primitive):
        update(raw)
    replace = _REPLACEMENTS.get(raw.primitive)
    results = replace(builder, raw, reading) if replace else None
    return raw if results is None else results


def _rename(raw: RawEqn) -> None:
    primitive, params = raw.primitive, raw.params
    for key in DROPPED_PARAMETERS.get(primitive, ()):
        params.pop(key, None)
    for old, new in RENAMED_PARAMETERS.get(primitive, {}).items():
        if old in params:
            params[new] = params.pop(old)
    if primitive in NUMBERED:
        key, members = NUMBERED[primitive]
        if type(params.get(key)) is int and 0 <= params[key] < len(members):
            params[key] = members[params[key]]
    raw.primitive = RENAMED.get(primitive, primitive)


def knows(primitive: str) -> bool:
    return primitive in _AFFECTED


def predates_partitionable_threefry(primitive: str, params: Mapping[str, Any]) -> bool:
    """Whether only a release before 0.5 prints this, so that its random bits are the old ones."""
    if primitive == "broadcast_in_dim":
        return "shape" in params and "sharding" not in params
    return primitive in ("xla_call", "xmap") or (primitive == "random_split" and "count" in params)
