"""Translates the `jax.numpy` functions that recent releases keep as one equation, such as `ldexp`.

A jaxpr prints each under the name of the class that implements it, such as `Ldexp`.
"""

from collections.abc import Sequence

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.control import types_of
from unjax.read.raw import RawEqn
from unjax.read.reading import TRACE_IT, Reading, Translation, as_op, emit_as, refused, take_body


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


TRANSLATIONS: dict[str, Translation] = {
    "Ldexp": as_op("ldexp", "x1_aval", "x2_aval"),
    "Frexp": as_op("frexp", "x_aval"),
    "SearchSorted": _searchsorted,
    "Nonzero": as_op("nonzero"),
    "CheckpointName": as_op("name"),
    "CustomRoot": _custom_root,
    "call_hi_primitive": refused(
        "the text does not say what this high-level primitive computes", TRACE_IT
    ),
}
