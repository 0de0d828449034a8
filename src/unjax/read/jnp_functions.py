"""High-level primitives, under the names of their classes, which is how they are printed."""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.control import types_of
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as, take_body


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


def _unnamed(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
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
    "call_hi_primitive": _unnamed,
}
