"""Small kernels that use, between them, every primitive of every dialect.

They are only traced, so they need not make sense. A function that a release lacks is left out.
"""

import inspect
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc
from jax.sharding import PartitionSpec as P

from tests.kernels.shipped import bf16, f16, f32, i32, on_a_tpu, over_devices, ring

try:
    from jax.experimental.pallas import triton as pltriton
except ImportError:
    pltriton = None

WRITTEN = {}
ANY = pl.BlockSpec(memory_space=pl.ANY)
TILE = (8, 128)


def written(platform=None, needs=True):
    """With a platform, the original lowers for it."""

    def register(build):
        if needs:
            WRITTEN[build.__name__] = build, platform
        return build

    return register


def takes(function, name):
    return name in inspect.signature(function).parameters


@written("tpu")
def tpu_copies_and_semaphores():
    def kernel(n_ref, x_ref, out_ref, buffer, sems, count):
        copy = pltpu.make_async_copy(x_ref.at[pl.ds(8, 8)], buffer.at[1], sems.at[0])
        copy.start(priority=1)
        copy.wait()
        rows = pl.ds(0, pl.multiple_of(n_ref[0], 8))
        pltpu.sync_copy(x_ref.at[rows], buffer.at[0, rows])
        pl.semaphore_signal(count, 2)
        pl.semaphore_wait(count, pl.semaphore_read(count))
        pl.delay(100)
        pl.debug_print("row {}", n_ref[0])
        out_ref[...] = pl.select_ref(n_ref[0], buffer.at[0], buffer.at[1]).shape[0] * buffer[1]

    scratch = pltpu.VMEM((2, *TILE), jnp.float32), pltpu.SemaphoreType.DMA((2,))
    fn = pl.pallas_call(
        kernel,
        f32(*TILE),
        in_specs=[pl.BlockSpec(memory_space=pltpu.SMEM), pl.BlockSpec(memory_space=pltpu.HBM)],
        scratch_shapes=[*scratch, pltpu.SemaphoreType.REGULAR],
        compiler_params=pltpu.CompilerParams(
            vmem_limit_bytes=1 << 20, has_side_effects=True, flags={"XLA_TPU_FLAG": True}
        ),
        metadata={"owner": 'the "copy" team\n'},
        name="copies",
    )
    return fn, i32(1), f32(16, 128)


@written("tpu")
def tpu_pipeline_with_a_ragged_edge():
    def body(x_ref, out_ref):
        out_ref[...] = x_ref[...] * 2

    def kernel(x_ref, out_ref):
        spec = pl.BlockSpec((16, 128), lambda i: (i, 0))
        pltpu.emit_pipeline(body, grid=(3,), in_specs=[spec], out_specs=[spec])(x_ref, out_ref)

    return pl.pallas_call(kernel, f32(40, 128), in_specs=[ANY], out_specs=ANY), f32(40, 128)


@written("tpu")
def tpu_named_grid_with_buffers_and_an_alias():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] + lax.axis_index("rows").astype(jnp.float32)

    def fn(x):
        spec = pl.BlockSpec(TILE, lambda i: (i, 0), pipeline_mode=pl.Buffered(2))
        call = pl.pallas_call(
            kernel,
            pltpu.HBM(x.shape, x.dtype),
            grid=(("rows", 2),),
            in_specs=[spec],
            out_specs=spec,
            input_output_aliases={0: 0},
            cost_estimate=pl.CostEstimate(flops=3, transcendentals=0, bytes_accessed=5),
        )
        return call(pltpu.with_memory_space_constraint(x, pltpu.HBM))

    return fn, f32(16, 128)


@written("tpu")
def tpu_kernel_under_two_vmaps():
    def kernel(x_ref, y_ref, out_ref):
        out_ref[...] = x_ref[...] * y_ref[...] + pl.program_id(0).astype(jnp.float32)

    spec = pl.BlockSpec(TILE, lambda i: (i, 0))
    call = pl.pallas_call(
        kernel,
        f32(16, 128),
        grid=(2,),
        in_specs=[spec, spec],
        out_specs=spec,
        compiler_params=pltpu.CompilerParams(dimension_semantics=[pltpu.ARBITRARY]),
        cost_estimate=pl.CostEstimate(flops=3, transcendentals=0, bytes_accessed=5),
    )
    return jax.vmap(jax.vmap(call, (0, None)), (1, 0)), f32(3, 5, 16, 128), f32(5, 16, 128)


@written("tpu")
def tpu_random_numbers():
    def kernel(seed_ref, key_ref, out_ref):
        pltpu.prng_seed(seed_ref[0], 3)
        first = pltpu.prng_random_bits(TILE)
        pltpu.prng_seed(4)
        second, third = pltpu.prng_random_bits(TILE), pltpu.prng_random_bits(TILE)
        noise = pltpu.stateful_uniform(TILE) + pltpu.stateful_normal(TILE)
        keyed = jax.random.uniform(jax.random.fold_in(key_ref[...], 2), TILE)
        bits = (third - second + first).astype(jnp.uint32)
        out_ref[...] = pltpu.stochastic_round(keyed + noise, bits, target_dtype=jnp.bfloat16)

    def fn(seed):
        key = pltpu.to_pallas_key(jax.random.key(seed[0]))
        specs = [pl.BlockSpec(memory_space=pltpu.SMEM)] * 2
        return pl.pallas_call(kernel, bf16(*TILE), in_specs=specs)(seed, key)

    return fn, i32(1)


@written("tpu")
def tpu_remote_copies_in_a_checked_shard_map():
    def kernel(x_ref, out_ref, sent, received):
        barrier = pltpu.get_barrier_semaphore()
        right = {"x": lax.rem(lax.axis_index("x") + 1, 4)}
        pl.semaphore_signal(barrier, device_id=right)
        pl.semaphore_wait(barrier)
        copy = pltpu.async_remote_copy(x_ref, out_ref, sent, received, right)
        copy.wait_recv()
        copy.wait_send()

    def shard(x):
        out = jax.ShapeDtypeStruct(
            x.shape, x.dtype, manual_axis_type=jax.typeof(x).manual_axis_type
        )
        return pl.pallas_call(
            kernel,
            out,
            scratch_shapes=[pltpu.SemaphoreType.DMA] * 2,
            compiler_params=pltpu.CompilerParams(collective_id=1),
        )(x)

    return jax.shard_map(shard, mesh=ring(), in_specs=P("x"), out_specs=P("x")), f32(32, 128)


@written("tpu")
def tpu_copy_that_spans_two_kernels():
    def start(x_ref, same_ref, out_ref, sem):
        pltpu.make_async_copy(x_ref, out_ref, sem).start()

    def finish(x_ref, out_ref, sem, _):
        pltpu.make_async_copy(x_ref, out_ref, sem).wait()

    def fn(x):
        sem = pl.BlockSpec(memory_space=pltpu.SEMAPHORE)
        parts = pl.pallas_call(
            start,
            (f32(*TILE), f32(*TILE), pltpu.SemaphoreType.DMA(())),
            in_specs=[ANY],
            out_specs=(ANY, ANY, sem),
            input_output_aliases={0: 0},
        )(x)
        settings = {"in_specs": [ANY, ANY, sem], "out_specs": ANY, "input_output_aliases": {1: 0}}
        return pl.pallas_call(finish, f32(*TILE), **settings)(*parts)

    return fn, f32(*TILE)


def two_cores():
    if hasattr(pltpu, "TensorCoreMesh"):
        return pltpu.TensorCoreMesh(axis_name="core", num_cores=2)
    return pltpu.create_tensorcore_mesh("core", num_cores=2)


@written()
def tpu_kernel_on_two_cores():
    def kernel(x_ref, out_ref, buffer):
        rows = pl.ds(lax.axis_index("core") * 8, 8)
        pltpu.sync_copy(x_ref.at[rows], buffer)
        buffer[...] += 1
        pltpu.sync_copy(buffer, out_ref.at[rows])

    scratch = [pltpu.VMEM(TILE, jnp.float32)]
    return pl.kernel(kernel, f32(16, 128), mesh=two_cores(), scratch_types=scratch), f32(16, 128)


@written()
def tpu_kernels_that_close_over_references():
    def fn(x):
        ref = jax.new_ref(x, memory_space=pltpu.HBM)

        def kernel(x_ref, out_ref):
            pltpu.sync_copy(x_ref, ref)
            out_ref[...] = x_ref[...]

        def on_a_core():
            own = jax.empty_ref(jax.typeof(x), memory_space=pltpu.VMEM)
            pltpu.sync_copy(ref, own)
            pltpu.sync_copy(own, ref)

        out = pl.pallas_call(kernel, f32(*TILE))(x + 1)
        if "core_map" in vars(pl):
            pl.core_map(two_cores())(on_a_core)
        else:
            pl.kernel(on_a_core, mesh=two_cores())()
        return out, jax.freeze(ref)

    return fn, f32(*TILE)


@written()
def tpu_vector_and_matrix_units():
    def kernel(x_ref, anywhere, out_ref):
        x = pltpu.load(x_ref, mask=x_ref[...] > 0)
        x = pltpu.roll(x, 3, 1) + pltpu.roll(x, 1, 1, stride=2, stride_axis=0)
        x = pltpu.bitcast(pltpu.bitcast(x, jnp.bfloat16), jnp.float32)
        x = (pl if "reciprocal" in vars(pl) else pltpu).reciprocal(x, approx=True)
        x = pltpu.einshape("a(bc)->a(cb)", x, b=2) + jnp.diagonal(x[:, :8]).sum()
        packed = pltpu.pack_elementwise([x, x], packed_dtype=jnp.bfloat16)
        types = {"packed_dtype": jnp.bfloat16, "unpacked_dtype": jnp.float32}
        x = pltpu.unpack_elementwise(packed, index=1, **types)
        pltpu.touch(anywhere)
        pltpu.trace_value("first", x[0, 0])
        square, wide = jnp.ones((256, 256), jnp.bfloat16), jnp.ones((8, 256), jnp.bfloat16)
        pltpu.matmul_push_rhs(square, 0, 1, transpose=True)
        if takes(pltpu.matmul_pop, "acc_addr"):
            pltpu.matmul_acc_lhs(0, wide, 1, load_staged_rhs=0)
            x += pltpu.matmul_pop(0, (8, 256), jnp.float32, 1)[:, :128]
        else:
            x += pl.run_scoped(
                partial(newer, x_ref, anywhere, wide), pltpu.ACC(1)((8, 256), jnp.float32)
            )
        pltpu.store(out_ref, x, mask=x > 1)

    def newer(x_ref, anywhere, wide, acc):
        pltpu.request_p_state(1)
        pltpu.matmul_acc_lhs(acc, wide, load_staged_rhs=0)
        pltpu.matmul_lhs_fifo(wide, 0)
        x = pltpu.matmul_pop(acc) + pltpu.matmul_pop_fifo((8, 256), jnp.float32, 0)
        x = x[:, :128] + pltpu.annotate(x_ref, no_bank_conflict=True)[...]
        x = jnp.where(
            pltpu.has_memory_space(anywhere, pltpu.VMEM),
            x,
            pl.pad_ref(x_ref, TILE)[...],
        )
        numbers = "NWC", "WIO", "NWC"
        return pltpu.conv(x[None], jnp.ones((1, 128, 128)), x[None], dimension_numbers=numbers)[0]

    return pl.pallas_call(kernel, f32(*TILE), in_specs=[pl.BlockSpec(), ANY]), *[f32(*TILE)] * 2


@written()
def tpu_sparse_core():
    def kernel(x_ref, at_ref, out_ref, data, indices, counts):
        pltpu.sync_copy(at_ref, indices)
        pltpu.sync_copy(x_ref.at[indices], data)
        at, x = indices[...], data[...]
        mask = x > 0
        x = plsc.load_gather(data, (at,), mask=mask) + plsc.load_expanded(data.at[:], mask=mask)
        plsc.store_scatter(data, (at,), plsc.cumsum(x) + plsc.cummax(x, mask=mask))
        plsc.addupdate_scatter(data, (at,), x, mask=mask)
        plsc.store_compressed(data.at[:], x, mask=mask)
        plsc.addupdate_compressed(data.at[:], x, mask=mask)
        plsc.addupdate(data.at[:], x)
        plsc.subcore_barrier()
        keys, values = plsc.sort_key_val(x, at, descending=True)
        at = plsc.scan_count(values)[0] + plsc.all_reduce_ffs(mask) + plsc.bitcast(keys, jnp.int32)
        layout = {"format": plsc.PackFormat.INTERLEAVED}
        first, second = plsc.unpack(plsc.pack(x, keys, **layout), **layout)

        @plsc.parallel_loop(0, 8, 2, unroll=2, carry=jnp.int32(1))
        def total(i, before):
            return before + plsc.fetch_and_add(counts.at[i], before, subcore_id=0)

        @plsc.parallel_loop(0, total)
        def _(i):
            indices[...] = at + plsc.all_reduce_population_count(first > second) + i

        pltpu.sync_copy(data, out_ref)

    def fn(x, at):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="core", subcore_axis_name="subcore")
        scratch = (
            pltpu.VMEM((16,), x.dtype),
            pltpu.VMEM((16,), at.dtype),
            pltpu.SMEM((16,), at.dtype),
        )
        return pl.kernel(kernel, f32(16), mesh=mesh, scratch_types=scratch)(x, at)

    return fn, f32(64), i32(16)


@written(needs=pltriton)
def triton_atomics_and_assembly():
    def kernel(x_ref, counts_ref, lock_ref, _, __):
        at = pltriton.max_contiguous(pl.multiple_of(jnp.arange(16), 16), 16)
        x = pltriton.load(
            x_ref.at[at], mask=at < 9, other=1.0, eviction_policy="evict_last", volatile=True
        )
        pltriton.debug_barrier()
        old = pltriton.approx_tanh(x).astype(jnp.int32)
        for name in ("add", "max", "min", "and", "or", "xor", "xchg"):
            old = getattr(pltriton, f"atomic_{name}")(counts_ref, at, old, mask=at < 12)
        pltriton.atomic_add(counts_ref, pl.ds(2, 16), old)
        pltriton.atomic_cas(lock_ref, 0, 1)

    fn = pl.pallas_call(
        kernel,
        (i32(32), i32()),
        input_output_aliases={1: 0, 2: 1},
        compiler_params=pltriton.CompilerParams(num_warps=2, num_stages=1),
    )
    return fn, f32(16), i32(32), i32()


SWIZZLED = (plgpu.TilingTransform((8, 64)), plgpu.SwizzleTransform(128))
LANES = plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane)


@written("cuda")
def mosaic_swizzled_product_in_a_union():
    def kernel(a_ref, b_ref, out_ref, union, barrier):
        (a, b), out = union
        plgpu.copy_gmem_to_smem(a_ref, a, barrier)
        plgpu.copy_gmem_to_smem(b_ref, b, barrier)
        plgpu.barrier_wait(barrier)

        def product(acc):
            plgpu.wgmma(acc, a, b)
            return acc[...]

        out[...] = pl.run_scoped(product, plgpu.ACC((64, 64))).astype(jnp.float16)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(out, out_ref, reduction_op="add")
        plgpu.wait_smem_to_gmem(0)

    tile = plgpu.SMEM((64, 64), jnp.float16, transforms=SWIZZLED)
    union = (pl if "RefUnion" in vars(pl) else plgpu).RefUnion((tile, tile), tile)
    scratch = [union, plgpu.Barrier(num_arrivals=2)]
    fn = plgpu.kernel(kernel, out_type=f16(64, 64), scratch_types=scratch, compiler_params=LANES)
    return fn, f16(64, 64), f16(64, 64)


@written("cuda")
def mosaic_kernel_under_vmap():
    def kernel(x_ref, out_ref):
        rows = pl.ds(lax.axis_index("block") * 128, 128)
        out_ref[rows] = x_ref[rows] + 1

    fn = plgpu.kernel(kernel, out_type=f32(256), grid=(2,), grid_names=("block",))
    return jax.vmap(fn), f32(3, 256)


@written("cuda", needs=hasattr(plgpu, "transform_ref"))
def mosaic_pallas_call_with_swizzled_blocks():
    def kernel(x_ref, out_ref, own):
        own[...] = plgpu.layout_cast(x_ref[...], plgpu.Layout.WGMMA)
        out_ref[...] = own[...] * 2

    spec = plgpu.BlockSpec((64, 64), lambda i: (i, 0), transforms=SWIZZLED)
    scratch = [plgpu.SMEM((64, 64), jnp.float16, transforms=SWIZZLED)]
    settings = {"in_specs": [spec], "out_specs": spec, "scratch_shapes": scratch}
    fn = pl.pallas_call(kernel, f16(128, 64), grid=(2,), compiler_params=LANES, **settings)
    return fn, f16(128, 64)


def doubled(_, x):
    return x + x


@written()
def mosaic_loads_layouts_and_signals():
    def kernel(x_ref, out_ref, shared, counts, barrier, sem):
        strided = plgpu.Layout.WG_STRIDED((64, 64), vec_size=2)
        x = plgpu.load(x_ref, *[()] * takes(plgpu.load, "idx"), layout=strided, optimized=False)
        x += plgpu.layout_cast(x.sum(1), plgpu.Layout.WGMMA.reduce(1))[:, None]
        returned = plgpu.ShapeDtypeStruct(x.shape, jnp.float32, strided)
        x = plgpu.inline_mgpu(arg_types=(strided,), return_type=returned)(doubled)(x)
        plgpu.print_layout("x: {}", x)
        plgpu.async_prefetch(x_ref.at[:8])
        plgpu.griddepcontrol_wait()
        plgpu.griddepcontrol_launch_dependents()
        for name in ("add", "max", "min", "and", "or", "xor"):
            getattr(plgpu, f"atomic_{name}")(counts, x.astype(jnp.int32))
        where = {"cluster_idx": lax.axis_index("pair"), "cluster_dim": "pair"}
        plgpu.async_store_smem(x, shared, barrier.at[0], **where)
        x += plgpu.cluster_ref(shared, {"pair": 1})[...] + plgpu.remote_ref(x_ref, {"x": 1})[...]
        plgpu.copy_smem_to_gmem(shared, plgpu.multicast_ref(out_ref, "x"), x[0, 0] > 0)
        plgpu.semaphore_signal(sem, 2, device_id={"x": 0}, memory_scope="gpu")
        plgpu.semaphore_signal_parallel(plgpu.SemaphoreSignal(sem, device_id={"x": 1}, inc=3))
        plgpu.semaphore_wait(sem, 2, decrement=False)

        @pl.when(plgpu.barrier_test(barrier.at[1]))
        def _():
            pl.run_scoped(partial(accumulate, x), plgpu.ACC((64, 64)))

        if hasattr(plgpu, "mma"):
            plgpu.copy_gmem_to_smem(x_ref, shared, predicate=x[0, 0] > 1)
            plgpu.wait_gmem_to_smem(0)
            plgpu.barrier_arrive_and_wait(barrier.at[0])
            plgpu.semaphore_wait(plgpu.get_barrier_semaphore().at[0])
            x = plgpu.mma(x, *[x.astype(jnp.float16)] * 2)
            reductions = plgpu.sum, plgpu.max, plgpu.min, plgpu.prod
            plgpu.store(shared, x + sum(each(x, 1)[:, None] for each in reductions))

    def accumulate(x, acc):
        acc[...] = x

    scratch = [
        plgpu.SMEM((64, 64), jnp.float32),
        plgpu.SMEM((64, 64), jnp.int32),
        plgpu.Barrier(num_barriers=2),
        plgpu.SemaphoreType.REGULAR,
    ]
    layout = {"cluster": (2,), "cluster_names": ("pair",), "kernel_name": "signals"}
    fn = plgpu.kernel(kernel, out_type=f32(64, 64), scratch_types=scratch, **layout)
    return over_devices(fn, P("x"), P("x")), f32(256, 64)


@written()
def mosaic_tensor_memory():
    def kernel(out_ref, a, acc, packed, scales, metadata, small, sparse, barrier):
        plgpu.async_store_tmem(packed, a[...])
        plgpu.async_copy_smem_to_tmem(a, packed)
        plgpu.async_copy_scales_to_tmem(small, scales)
        plgpu.async_copy_sparse_metadata_to_tmem(sparse, metadata)
        plgpu.commit_tmem()
        plgpu.tcgen05_mma(
            acc.at[1], a, a, barrier, a_scale=scales, b_scale=scales, accumulate=False
        )
        out_ref[...] = plgpu.async_load_tmem(acc.at[1], layout=plgpu.Layout.TCGEN05)

    scale = jnp.float8_e8m0fnu
    scratch = [
        plgpu.SMEM((128, 128), jnp.float8_e5m2),
        plgpu.TMEM((2, 128, 128), jnp.float32),
        plgpu.TMEM((128, 128), jnp.float8_e5m2, packed=True),
        plgpu.TMEM((128, 4), scale, layout=plgpu.TMEMLayout.SCALES_LAYOUT),
        plgpu.TMEM((128, 64), jnp.uint2, layout=plgpu.TMEMLayout.SPARSE_METADATA_LAYOUT),
        plgpu.SMEM((1, 1, 32, 16), scale),
        plgpu.SMEM((1, 1, 128, 64), jnp.uint2),
        plgpu.Barrier(orders_tensor_core=True),
    ]
    return (plgpu.kernel(kernel, out_type=f32(128, 128), scratch_types=scratch),)


def setting(name):
    return (
        on_a_tpu() if name.startswith("tpu") and "shard_map" not in name else jax.disable_jit(False)
    )
