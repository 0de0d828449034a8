"""From one raw equation to IR."""

from collections.abc import Sequence

from unjax.errors import CannotExpress, Problem, UnsupportedPrimitiveError
from unjax.ir import Atom, Opaque
from unjax.ops.builder import Builder
from unjax.ops.table import ARRAY_OPS
from unjax.read import arrays, collective, control, derivative, effect, pallas, sharding, state
from unjax.read.drift import modernize
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as
from unjax.read.refusals import refusal

_FAMILIES = (arrays, control, derivative, sharding, collective, state, pallas, effect)
TRANSLATIONS: dict[str, Translation] = {
    primitive: rule for family in _FAMILIES for primitive, rule in family.TRANSLATIONS.items()
}


def is_known(primitive: str) -> bool:
    return primitive in TRANSLATIONS or primitive in ARRAY_OPS


def translate(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """Emits the equation. One that is not supported becomes `foreign`, to be reported later."""
    builder.origin = raw.origin
    primitive, inputs = raw.primitive, tuple(raw.inputs)
    try:
        modern = modernize(raw, builder, reading)
        if not isinstance(modern, RawEqn):
            return modern
        if modern.primitive in TRANSLATIONS:
            return TRANSLATIONS[modern.primitive](builder, modern, reading)
        if modern.primitive in ARRAY_OPS:
            return emit_as(modern.primitive, builder, modern)
        raise refusal(modern.primitive)
    except CannotExpress as reason:
        return emit_foreign(
            builder, RawEqn(primitive, inputs, {}, raw.declared, raw.origin), reason
        )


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
