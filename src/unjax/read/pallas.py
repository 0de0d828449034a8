"""Translates the primitives inside a Pallas kernel, and refuses those that need a TPU or a GPU.

`pallas_call` itself is read by `live/pallas.py`: a printed jaxpr lacks its index maps.
"""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, Type
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.read.control import types_of
from unjax.read.raw import RawEqn
from unjax.read.reading import TRACE_IT, Reading, Translation, as_is, emit_as, refused, take_body
from unjax.read.state import blank

_DEVICE_SPECIFIC = """
    atomic_cas atomic_rmw core_map delay device_id dma_start dma_wait einshape_lo get_global
    masked_load masked_swap mpmd_map semaphore_read semaphore_signal semaphore_wait
"""


def device_specific(what: str = "it") -> CannotExpress:
    return CannotExpress(
        f"{what} only has a meaning on a TPU or a GPU",
        "Write the kernel with `ref[...]` and `jax.numpy` alone, or decompile its plain version.",
    )


def _refuse(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raise device_specific()


def _reciprocal(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if raw.params.pop("approx", False):
        raise device_specific("an approximate reciprocal")
    require(len(raw.inputs) == 1, "reciprocal takes one operand")
    raw.inputs = [Const.of(1, raw.inputs[0].type.dtype), *raw.inputs]
    return emit_as("div", builder, raw, ["full_range"])


def _run_scoped(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    body = take_body(raw, "jaxpr")
    if raw.params.get("collective_axes") or any(raw.params.get("ref_transforms", ())):
        raise device_specific("this kind of scratch space")
    scratch = body.param_types[len(raw.inputs) :]
    require(all(x is not None and x.ref for x in scratch), "its scratch space has no types")
    refs = [builder.emit("new_ref", blank(builder, x)) for x in scratch if isinstance(x, Type)]
    operands = [*raw.inputs, *refs]
    return builder.emit_all(
        "call", operands, {"body": body.build(types_of(operands))}, raw.declared
    )


TRANSLATIONS: dict[str, Translation] = {
    "pallas_call": refused("a printed jaxpr does not hold the kernel's index maps", TRACE_IT),
    **dict.fromkeys(("program_id", "num_programs", "multiple_of"), as_is),
    "reciprocal": _reciprocal,
    "run_scoped": _run_scoped,
    **dict.fromkeys(_DEVICE_SPECIFIC.split(), _refuse),
}
