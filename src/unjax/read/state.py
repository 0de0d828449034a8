"""Translates the primitives on mutable references. The readers have already decoded the indices."""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, Type
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.pallas import unwritten
from unjax.ops.spec import require
from unjax.ops.state import reference_to
from unjax.read.control import types_of
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import Reading, Translation, as_is, emit_as, refused, take, take_body


def _new_ref(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    placed = raw.params.pop("memory_space", None) is not None
    if (raw.params.pop("pin", False) or placed) and reading.keep_rules:
        reading.warn(f"{raw.origin.place}: the memory placement of a reference is lost.")
    kind = raw.params.pop("kind", None)
    if isinstance(kind, Struct):
        raw.params |= kind.fields
    elif kind == "no_grad_no_remat":
        raw.params["grad"] = False
    elif kind not in (None, "anselm_ref") and reading.keep_rules:
        reading.warn(f"{raw.origin.place}: the kind of a reference is lost; gradients can differ.")
    return emit_as("new_ref", builder, raw)


def blank(builder: Builder, type: Type) -> Atom:
    """The contents of memory that has not been written."""
    fill = Const.of(unwritten(type.dtype), type.dtype)
    return builder.emit("broadcast_in_dim", fill, shape=type.shape, broadcast_dimensions=())


def _empty_ref(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    raw.inputs = [blank(builder, spec.value_type(take(raw, "ty")))]
    return _new_ref(builder, raw, reading)


def _run_state(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if not all(raw.params.get("is_initialized", ())):
        raise CannotExpress("one of its references has no first value", "Pass zeros for it.")
    body = take_body(raw, "jaxpr").build([reference_to(x) for x in types_of(raw.inputs)])
    require(not body.results, "the body of run_state should have no results")
    refs = [builder.emit("new_ref", atom) for atom in raw.inputs]
    builder.emit_all("call", refs, {"body": body})
    return [builder.emit("freeze", ref) for ref in refs]


def _broadcast_to(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == 1, "broadcast_to takes one operand")
    rank = len(spec.naturals(raw.params.get("shape")))
    raw.params["broadcast_dimensions"] = tuple(range(rank - raw.inputs[0].type.ndim, rank))
    return emit_as("broadcast_in_dim", builder, raw)


def _identity(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == len(raw.declared), f"{raw.primitive} gives back its operands")
    return raw.inputs


_PLACEMENT = refused("it places a buffer in an accelerator's memory", "Leave the call out.")


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("get", "swap", "addupdate", "freeze", "free_ref"), as_is),
    "new_ref": _new_ref,
    "empty_ref": _empty_ref,
    "run_state": _run_state,
    "broadcast_to": _broadcast_to,
    "accum_grad_in_ref": _identity,
    **dict.fromkeys(("create_linear", "pin", "unpin", "with_memory_space_constraint"), _PLACEMENT),
}
