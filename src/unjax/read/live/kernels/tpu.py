"""The primitives of a TPU's tensor cores and of its sparse cores."""

from collections.abc import Sequence

from unjax.ir import Atom
from unjax.ops.recipes import Call, Member, Subscript, call
from unjax.read.live.kernels.equation import (
    INTERNAL,
    Equation,
    KernelRule,
    Refusal,
    Row,
    chosen_by,
    no_results,
)
from unjax.read.live.kernels.spelling import Spelled


def _copy(equation: Equation) -> Sequence[Atom]:
    """Starting and waiting are methods of a copy. To wait for the sender swaps the two sides."""
    params, spelling = equation.params, equation.spelling
    source, destination, arrived, sent, device = equation.unflattened("tree")
    is_sender = params.pop("is_wait_send", False) or params.pop("insert_dummy_device", False)
    if is_sender:
        source, destination, arrived, sent = destination, source, sent, arrived
    if equation.raw.primitive == "dma_start":
        method = "start"
    else:
        method = "wait_send" if is_sender else "wait" if sent is None else "wait_recv"
    options = spelling.keywords({key: params.pop(key, None) or None for key in ("priority", "add")})
    given = {"src_ref": source, "dst_ref": destination, **params}
    if device is None:
        copy = spelling.call("pltpu.make_async_copy", **given, sem=arrived, src_sem=sent)
    else:
        remote = {"send_sem": sent, "recv_sem": arrived, "device_id": device}
        copy = spelling.call("pltpu.make_async_remote_copy", **given, **remote)
    return equation.emit(Call(Member(copy, method), (), options))


def _on_the_accumulator(function: str, operands: str) -> KernelRule:
    """Older releases take its address in place of a reference."""

    def rule(equation: Equation) -> Sequence[Atom]:
        names = operands if "acc_addr" in equation.params else f"acc {operands}"
        return Row(function, names)(equation)

    return rule


def _convolution(equation: Equation) -> Sequence[Atom]:
    numbers = equation.spelling.of(tuple(equation.params["dimension_numbers"]))
    equation.params["dimension_numbers"] = Spelled(call("lax.ConvDimensionNumbers", *numbers))
    return Row("pltpu.conv", "lhs rhs", "acc", pure=True)(equation)


def _bitcast(equation: Equation) -> Sequence[Atom]:
    """A sparse core's is the same primitive, along the last axis."""
    if equation.params.get("dim") == equation.operands[0].type.ndim - 2:
        del equation.params["dim"]
    return Row("pltpu.bitcast", "x", pure=True)(equation)


def _load(equation: Equation) -> Sequence[Atom]:
    equation.spelling.drops_whole_views = False  # A sparse core's functions take only views.
    return Row("plsc.load_expanded", "ref", "mask")(equation)


def _store(equation: Equation) -> Sequence[Atom]:
    equation.spelling.drops_whole_views = False
    adds, masks = equation.params.pop("add"), equation.params.pop("has_mask")
    if equation.params.pop("compress", masks) != masks:
        return INTERNAL(equation)
    function = ("addupdate" if adds else "store") + "_compressed" * masks
    return Row(f"plsc.{function}", "ref x", "mask", pattern=no_results)(equation)


def _fetch_and_add(equation: Equation) -> Sequence[Atom]:
    ref, value, *indices, subcore = map(equation.spelling.of, equation.operands)
    place = Subscript(Member(ref, "at"), tuple(indices))
    return equation.emit(call("plsc.fetch_and_add", place, value, subcore_id=subcore))


_PIPELINE = Refusal(
    "it is a whole pipeline as one primitive, which an experimental flag asks for",
    "Leave `jax_use_emit_pipeline_primitive` off.",
)
_SCATTERED = "ref views indices x mask"

TENSOR_CORE: dict[str, KernelRule] = {
    **dict.fromkeys(("dma_start", "dma_wait"), _copy),
    "get_barrier_semaphore": Row("pltpu.get_barrier_semaphore"),
    "prng_seed": Row("pltpu.prng_seed", "*seeds"),
    "prng_random_bits": Row("pltpu.prng_random_bits"),
    "bitcast": _bitcast,
    "roll": Row("pltpu.roll", "x shift", pure=True),
    "stochastic_round": Row("pltpu.stochastic_round", "x random_bits", pure=True),
    "pack_elementwise": Row("pltpu.pack_elementwise", "*xs", pure=True),
    "unpack_elementwise": Row("pltpu.unpack_elementwise", "x", pure=True),
    "conv": _convolution,
    "add_dependency": Row("pltpu.touch", "ref"),
    "trace_value": Row("pltpu.trace_value", "value"),
    "request_p_state": Row("pltpu.request_p_state"),
    "has_memory_space": Row("pltpu.has_memory_space", "ref"),
    "matmul_push_rhs": Row("pltpu.matmul_push_rhs", "rhs"),
    "matmul_acc_lhs": _on_the_accumulator("pltpu.matmul_acc_lhs", "lhs"),
    "matmul_pop": _on_the_accumulator("pltpu.matmul_pop", ""),
    "matmul_lhs_fifo": Row("pltpu.matmul_lhs_fifo", "lhs"),
    "matmul_pop_fifo": Row("pltpu.matmul_pop_fifo"),
    **dict.fromkeys(("emit_pipeline", "pipeline_body"), _PIPELINE),
    **dict.fromkeys(("prng_split", "prng_join", "remove_memory_space"), INTERNAL),
}
SPARSE_CORE: dict[str, KernelRule] = {
    "load": _load,
    "swap": _store,
    "gather": Row("plsc.load_gather", packed="ref views indices mask"),
    "scatter": chosen_by(
        "add",
        {
            False: Row("plsc.store_scatter", packed=_SCATTERED, pattern=no_results),
            True: Row("plsc.addupdate_scatter", packed=_SCATTERED, pattern=no_results),
        },
    ),
    "bitcast": Row("plsc.bitcast", "x", pure=True),
    "barrier": Row("plsc.subcore_barrier"),
    **dict.fromkeys(("scan_count", "unique"), Row("plsc.scan_count", "x mask", pure=True)),
    "masked_cummax": Row("plsc.cummax", "x mask", pure=True),
    "masked_cummin": Refusal("JAX has no public function for it", "Negate, and use `plsc.cummax`."),
    "masked_cumsum": Row("plsc.cumsum", "x mask", pure=True),
    "masked_sort": Row("plsc.sort_key_val", "keys values", "mask", pure=True),
    "pack": Row("plsc.pack", "a b", pure=True),
    "unpack": Row("plsc.unpack", "ab", pure=True),
    "all_reduce_population_count": Row("plsc.all_reduce_population_count", "x", pure=True),
    "all_reduce_ffs": Row("plsc.all_reduce_ffs", "x", pure=True),
    "sc_fetch_and_add": _fetch_and_add,
}
