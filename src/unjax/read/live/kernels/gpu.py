"""The primitives of Triton and of Mosaic GPU."""

from collections.abc import Sequence

from unjax.ir import Atom
from unjax.ops.recipes import Assignment, Call, Subscript, UserFunction, call
from unjax.read.live import internals
from unjax.read.live.effect import callback_of
from unjax.read.live.kernels.equation import (
    INTERNAL,
    Equation,
    KernelRule,
    Refusal,
    Row,
    as_tuple,
    chosen_by,
)
from unjax.read.live.kernels.spelling import Viewed


def _inline(equation: Equation) -> Sequence[Atom]:
    params, spelling = equation.params, equation.spelling
    function, types = params["mgpu_fn"], params["flat_arg_types"]
    if (assembly := internals.inline_assembly(function)) is not None:
        return equation.emit(call("inline_ptx", assembly))
    values = equation.take(len(types))
    views = equation.unflattened("pytree_ref_transforms")
    args = [Viewed(x, view) if view else x for x, view in zip(values, views)]
    returned = params["pytree_ret_ty"]
    wrapper = spelling.call(
        "plgpu.inline_mgpu",
        arg_types=params["pytree_args"].unflatten(types),
        return_type=returned.unflatten(params["flat_ret_ty"]),
    )
    wrapped = Call(wrapper, (UserFunction(callback_of(function)),))
    recipe = Call(wrapped, spelling.of(params["pytree_args"].unflatten(args)))
    if returned.num_nodes == 1:
        return equation.emit(recipe)
    return equation.emit(call("jax.tree.leaves", recipe), pattern=as_tuple(returned.num_leaves))


def _signal_in_parallel(equation: Equation) -> Sequence[Atom]:
    signals = [
        equation.spelling.call(
            "plgpu.SemaphoreSignal", ref=Viewed(sem, views), device_id=device, inc=inc
        )
        for sem, views, inc, device in zip(*equation.unflattened("args_tree"))
    ]
    equation.require_idle()
    return equation.emit(call("plgpu.semaphore_signal_parallel", *signals))


def _store_accumulator(equation: Equation) -> Sequence[Atom]:
    accumulator, value = map(equation.spelling.operand, equation.operands)
    return equation.emit(Assignment(Subscript(accumulator, (...,)), value), pattern=())


def _atomics(module: str, kinds: str, packed: str) -> KernelRule:
    rows = {x.upper(): Row(f"{module}.atomic_{x}", packed=packed) for x in kinds.split()}
    return chosen_by("atomic_type", rows)


def _named_alike(names: str, operands: str = "", last: str = "") -> dict[str, KernelRule]:
    return {name: Row(f"plgpu.{name}", operands, last) for name in names.split()}


def _with_old_names(table: dict[str, KernelRule]) -> dict[str, KernelRule]:
    """Older releases end the names of these with `_p`."""
    return {**table, **{f"{name}_p": rule for name, rule in table.items()}}


_SCALES = {"a_scale": "scaled", "b_scale": "scaled", "a_sparse_metadata": "sparse"}

TRITON: dict[str, KernelRule] = {
    "atomic_rmw": _atomics(
        "pltriton", "xchg add max min and or xor", "x_ref_or_view views val mask"
    ),
    "atomic_cas": Row("pltriton.atomic_cas", "ref cmp val"),
    "max_contiguous": Row("pltriton.max_contiguous", "x", pure=True),
    "debug_barrier_p": Row("pltriton.debug_barrier"),
    "elementwise_inline_asm_p": Row("pltriton.elementwise_inline_asm", "*args", pattern=as_tuple),
}
MOSAIC: dict[str, KernelRule] = {
    # Copies.
    "copy_gmem_to_smem": Row(
        "plgpu.copy_gmem_to_smem", "src dst barrier", "predicate", flags={"barrier": "has_barrier"}
    ),
    "copy_smem_to_gmem": Row("plgpu.copy_smem_to_gmem", "src dst", "predicate"),
    "async_prefetch": Row("plgpu.async_prefetch", "ref", "predicate"),
    "async_store_smem": Row("plgpu.async_store_smem", "src ref barrier cluster_idx"),
    "commit_group": Row("plgpu.commit_smem_to_gmem_group"),
    **_named_alike("wait_smem_to_gmem wait_gmem_to_smem wgmma_wait", last="n"),
    **_named_alike("commit_smem commit_tmem wait_load_tmem"),
    # Loads, stores and layouts.
    "load": Row("plgpu.load", "src"),
    "store": Row("plgpu.store", "dst value"),
    "mgpu_atomic_store": _atomics("plgpu", "add max min and or xor", "ref views val"),
    "multimem_store": Row("plgpu.multimem_store", "source ref"),
    "multimem_load_reduce": Row("plgpu.multimem_load_reduce", "ref"),
    # It keeps its place: the compiler looks for it right after the equation that made its operand.
    "layout_cast": Row("plgpu.layout_cast", "x"),
    "print_layout": Row("plgpu.print_layout", "x"),
    # Barriers and semaphores.
    **_named_alike("barrier_arrive tcgen05_commit_arrive", "barrier", "predicate"),
    **_named_alike("barrier_wait barrier_test barrier_arrive_and_wait", "barrier"),
    **_named_alike("get_barrier_semaphore griddepcontrol_wait griddepcontrol_launch_dependents"),
    "semaphore_signal": Row(
        "plgpu.semaphore_signal", packed="semaphore views inc device_id core_index"
    ),
    "semaphore_wait": Row("plgpu.semaphore_wait", packed="semaphore views value decrement"),
    "semaphore_signal_multicast": Row(
        "plgpu.semaphore_signal_multicast", packed="semaphore views value"
    ),
    "semaphore_signal_parallel": _signal_in_parallel,
    "try_cluster_cancel": Row("plgpu.try_cluster_cancel", "result_ref barrier"),
    "query_cluster_cancel": Row(
        "plgpu.query_cluster_cancel", "result_ref", pattern=lambda n: (as_tuple(n - 1), n - 1)
    ),
    # Tensor cores and their memory.
    "wgmma_ref": Row("plgpu.wgmma", "acc a b"),
    "mma": Row("plgpu.mma", "acc a b", pure=True),
    "tcgen05_mma": Row(
        "plgpu.tcgen05_mma",
        "acc a b accumulate barrier a_scale b_scale a_sparse_metadata",
        flags={"barrier": "arrive", **_SCALES},
    ),
    "async_load": Row("plgpu.async_load_tmem", "src"),
    "async_store_tmem": Row("plgpu.async_store_tmem", "ref value"),
    **_named_alike(
        "async_copy_scales_to_tmem async_copy_sparse_metadata_to_tmem async_copy_smem_to_tmem",
        "smem_ref tmem_ref",
    ),
    **{
        f"mosaic_gpu_reduce_{x}": Row(f"plgpu.{x}", "x", renamed={"axes": "axis"}, pure=True)
        for x in ("sum", "max", "min", "prod")
    },
    **_with_old_names(
        {
            "wgmma_accumulator_deref": Row("plgpu.wgmma_accumulator_load", "acc"),
            "wgmma_accumulator_store": _store_accumulator,
            "set_max_registers": Row("plgpu.set_max_registers", last="n"),
            "inline_mgpu": _inline,
        }
    ),
    **dict.fromkeys(("wgmma", "_copysign"), INTERNAL),
    "mosaic_gpu_p": Refusal("it is a compiled GPU kernel", "Write the kernel with `plgpu`."),
}
