"""The primitives that kernels for every device have."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ir.dtypes import STATEFUL_KEY, TPU_KEY
from unjax.ops.recipes import Assignment, Member, Recipe, Subscript, call
from unjax.read.live import internals
from unjax.read.live.foreign import expansion
from unjax.read.live.kernels import memory
from unjax.read.live.kernels.equation import INTERNAL, Equation, KernelRule, Row, no_results
from unjax.read.live.kernels.public import exists
from unjax.read.live.kernels.spelling import Spelled, fields_of


def _access(equation: Equation) -> Sequence[Atom]:
    """A read or a write through a view that only a device has."""
    name, spelling = equation.raw.primitive, equation.spelling
    ref, *value = equation.take(1 + (name != "get"))
    view = spelling.view(ref, equation.unflattened("tree"))
    equation.require_idle()
    place = Subscript(view, (...,))
    if isinstance(view, Subscript) and isinstance(view.owner, Member):
        place = Subscript(view.owner.owner, view.items)
    if name == "get":
        return equation.emit(place)
    if name == "swap":
        return equation.emit(Assignment(place, spelling.operand(*value)))
    return equation.emit(call("jax.ref.addupdate", view, ..., spelling.operand(*value)))


def _axis_index(equation: Equation) -> Sequence[Atom]:
    name = equation.reader.reading.kernel_axes.get(equation.params["axis_name"])
    return equation.as_usual() if name is None else [equation.builder.emit("core_index", name=name)]


def _new_ref(equation: Equation) -> Sequence[Atom]:
    if dataclasses.is_dataclass(equation.params.get("kind")):
        equation.params |= fields_of(equation.params.pop("kind"))
    return Row("jax.new_ref", "init_val")(equation)


def _empty_ref(equation: Equation) -> Sequence[Atom]:
    type = memory.output(equation.spelling, equation.params.pop("ty"))
    equation.params["ty"] = Spelled(type)
    return Row("jax.empty_ref")(equation)


def _random_bits(equation: Equation) -> Sequence[Atom]:
    """With a TPU's own key it moves the hardware's generator on, so it must keep its place."""
    (key,), (bits,) = equation.raw.inputs, equation.raw.declared
    if key.type.dtype not in (TPU_KEY, STATEFUL_KEY) or bits is None:
        return equation.as_usual()
    if key.type.shape:
        raise CannotExpress("it draws from an array of a TPU's keys", "Draw from each in turn.")
    if key.type.dtype is STATEFUL_KEY:
        return equation.emit(call("pltpu.stateful_bits", bits.shape, bits.dtype))
    keyed = equation.spelling.operand(key)
    return equation.emit(call("jax.random.bits", keyed, bits.shape, bits.dtype))


def _by_dialect(on_tpu: Row, with_triton: Row) -> KernelRule:
    """Both functions bind the same primitive. Triton's takes more."""

    def rule(equation: Equation) -> Sequence[Atom]:
        traceback = equation.eqn.source_info.traceback
        files = [code.co_filename for code in traceback.raw_frames()[0]] if traceback else []
        is_tpus = any(Path(x).match("mosaic/primitives.py") for x in files)
        return (on_tpu if is_tpus or not exists("pltriton") else with_triton)(equation)

    return rule


def _get_global(equation: Equation) -> Sequence[Atom]:
    what: Recipe = memory.scratch(equation.spelling, equation.params.pop("what"))
    return equation.emit(call("pl.get_global", what))


def _einshape(equation: Equation) -> Sequence[Atom]:
    """JAX has it in plain operations too, for where there is no TPU."""
    eqn = equation.eqn
    plain = partial(internals.plain_einshape, eqn.params["equation"], **dict(eqn.params["sizes"]))
    equation.closure(equation.block(expansion(equation.reader, eqn, equation.raw, plain)), "", ())
    return Row("pltpu.einshape", "x", pure=True)(equation)


def _reciprocal(equation: Equation) -> Sequence[Atom]:
    module = "pl" if exists("pl.reciprocal") else "pltpu"
    return Row(f"{module}.reciprocal", "x", pure=True)(equation)


_LOADED, _STORED = "ref views mask other", "ref views val mask"
_CONSTRAINT = Row("pltpu.with_memory_space_constraint", "x", pure=True)

ORDINARY: dict[str, KernelRule] = {
    **dict.fromkeys(("get", "swap", "addupdate"), _access),
    "axis_index": _axis_index,
    "new_ref": _new_ref,
    "empty_ref": _empty_ref,
    "random_bits": _random_bits,
    "with_memory_space_constraint": _CONSTRAINT,
}
PALLAS: dict[str, KernelRule] = {
    **dict.fromkeys(("program_id", "num_programs", "multiple_of"), Equation.as_usual),
    "masked_load": _by_dialect(
        Row("pltpu.load", packed=_LOADED),
        Row("pltriton.load", packed=_LOADED, renamed={"is_volatile": "volatile"}),
    ),
    "masked_swap": _by_dialect(
        Row("pltpu.store", packed=_STORED, pattern=no_results),
        Row("pltriton.store", packed=_STORED, pattern=no_results),
    ),
    "semaphore_read": Row("pl.semaphore_read", packed="sem_or_view views"),
    "semaphore_signal": Row(
        "pl.semaphore_signal", packed="sem_or_view views inc device_id core_index"
    ),
    "semaphore_wait": Row("pl.semaphore_wait", packed="sem_or_view views value decrement"),
    "get_global": _get_global,
    "delay": Row("pl.delay", "nanos"),
    "reciprocal": _reciprocal,
    "einshape_lo": _einshape,
    "with_memory_space_constraint": _CONSTRAINT,
    "jaxpr_call": INTERNAL,
}
