"""High-level primitives, under the names of their classes, which is how they are printed."""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.read.control import types_of
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import Reading, Translation, emit_as, take, take_body


def _as(op: str, *harmless: str) -> Translation:
    return lambda builder, raw, _: emit_as(op, builder, raw, harmless)


def _searchsorted(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    for declared in filter(None, raw.declared):
        raw.params["dtype"] = declared.dtype
    return emit_as("searchsorted", builder, raw, ["method"])


def _custom_root(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """The solver takes the first operands. The others are for the derivative."""
    reading.warn(
        f"{raw.origin.place}: the derivative rule of a custom_root is not in the text. "
        "Values are the same, but gradients can differ."
    )
    solve = take_body(raw, "solve_jaxpr")
    operands = raw.inputs[: len(solve.param_types)]
    attrs = {"body": solve.build(types_of(operands)), "name": "custom_root"}
    return builder.emit_all("call", operands, attrs, raw.declared)


def _wrapped(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """The earlier spelling: `call_hi_primitive[_prim=Name[{...}]]`."""
    inner = take(raw, "_prim")
    if isinstance(inner, Struct):
        settings = [each.args for each in inner.args if isinstance(each, Struct)]
        pairs = spec.tuple_of(spec.tuple_of(lambda item: item, 2))(settings[0] if settings else ())
        if inner.name in TRANSLATIONS and inner.name != raw.primitive:
            raw.params = {spec.text(key): value for key, value in pairs}
            return TRANSLATIONS[inner.name](builder, raw, reading)
    raise CannotExpress(
        "the text does not say what this high-level primitive computes",
        "Use `unjax.trace` on the function instead.",
    )


TRANSLATIONS: dict[str, Translation] = {
    "Ldexp": _as("ldexp", "x1_aval", "x2_aval"),
    "Frexp": _as("frexp", "x_aval"),
    "SearchSorted": _searchsorted,
    "Nonzero": _as("nonzero"),
    "CheckpointName": _as("name"),
    "CustomRoot": _custom_root,
    "call_hi_primitive": _wrapped,
}
