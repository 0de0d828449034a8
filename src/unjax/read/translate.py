"""Emits the IR for one raw equation: updates an old form, then calls its translation."""

from collections.abc import Sequence
from dataclasses import replace

from unjax.errors import CannotExpress, Problem, UnsupportedPrimitiveError
from unjax.ir import Atom, Opaque
from unjax.ir.sizes import Undecided
from unjax.ops.builder import Builder
from unjax.ops.table import ARRAY_OPS
from unjax.read import (
    arrays,
    collective,
    control,
    derivative,
    effect,
    equinox,
    jnp_functions,
    pallas,
    sharding,
    state,
)
from unjax.read.drift import knows, modernize
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as
from unjax.read.refusals import refusal
from unjax.read.registry import REGISTERED

_FAMILIES = (
    arrays,
    control,
    derivative,
    sharding,
    collective,
    state,
    pallas,
    effect,
    jnp_functions,
    equinox,
)
TRANSLATIONS: dict[str, Translation] = {
    primitive: rule for family in _FAMILIES for primitive, rule in family.TRANSLATIONS.items()
}


def is_known(primitive: str) -> bool:
    return primitive in TRANSLATIONS or primitive in ARRAY_OPS or knows(primitive)


def translate(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """Emits the equation. One that is not supported becomes `foreign`, to be reported later."""
    builder.origin = raw.origin
    primitive, inputs = raw.primitive, tuple(raw.inputs)
    try:
        if primitive in REGISTERED:
            return _translate_registered(builder, raw, reading)
        return _translate_known(builder, raw, reading)
    except CannotExpress as reason:
        if (
            isinstance(reason, Undecided)
            and reason.wanted is not None
            and reading.finds_constraints
        ):
            raise
        stand_in = RawEqn(primitive, inputs, {}, raw.declared, raw.origin)
        return emit_foreign(builder, stand_in, reason)


def _translate_registered(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """The user's function stands in only where unjax has no translation of its own."""
    try:
        return _translate_known(builder, replace(raw, params=dict(raw.params)), reading)
    except CannotExpress:
        return REGISTERED[raw.primitive].translation(builder, raw, reading)


def _translate_known(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    modern = modernize(raw, builder, reading)
    if not isinstance(modern, RawEqn):
        return modern
    if modern.primitive in TRANSLATIONS:
        return TRANSLATIONS[modern.primitive](builder, modern, reading)
    if modern.primitive in ARRAY_OPS:
        return emit_as(modern.primitive, builder, modern)
    raise refusal(modern.primitive)


def emit_foreign(
    builder: Builder, raw: RawEqn, reason: CannotExpress, handler: Opaque | None = None
) -> Sequence[Atom]:
    if None in raw.declared:
        # With no printed types, nothing after this equation can be read.
        problem = Problem(raw.primitive, raw.origin.place, reason.cause, reason.remedy)
        raise UnsupportedPrimitiveError([problem]) from None
    builder.origin = raw.origin
    attrs = {
        "primitive": raw.primitive,
        "types": tuple(raw.declared),
        "cause": reason.cause,
        "remedy": reason.remedy,
        "handler": handler,
    }
    return builder.emit_all("foreign", raw.inputs, attrs)
