"""The kernels that JAX ships under `jax.experimental.pallas.ops`, as functions with their shapes.

A case is built late, since its module may be missing from the installed release.
"""

import contextlib
import importlib
import importlib.util
import inspect
from functools import partial
from types import SimpleNamespace
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AbstractDevice, AbstractMesh
from jax.sharding import PartitionSpec as P

OPS = "jax.experimental.pallas.ops"
SHIPPED = {}


def on_a_tpu():
    """For what asks about the chip while it is traced or lowered."""
    fields = inspect.signature(AbstractDevice).parameters
    chip = AbstractDevice("TPU7x", 1, *["tpu"] * ("platform" in fields))
    return jax.sharding.use_abstract_mesh(AbstractMesh((), (), abstract_device=chip))


def shipped(module, platform, setting=contextlib.nullcontext):
    def register(build):
        if importlib.util.find_spec(f"{OPS}.{module}"):
            loaded = lambda: importlib.import_module(f"{OPS}.{module}")  # noqa: E731
            SHIPPED[build.__name__] = SimpleNamespace(
                module=module, platform=platform, setting=setting, build=lambda: build(loaded())
            )
        return build

    return register


def shaped(dtype):
    return lambda *shape: jax.ShapeDtypeStruct(shape, dtype)


f32, f16, bf16, i32, i8 = map(shaped, (jnp.float32, jnp.float16, jnp.bfloat16, jnp.int32, jnp.int8))


def with_gradient(fn, count):
    def both(*args):
        out, back = jax.vjp(lambda *some: fn(*some, *args[count:]), *args[:count])
        return out, back(out)

    return both


def on_a_large_gpu(module, fn):
    """These ask the device for its number of cores, which a CPU does not tell."""
    device = SimpleNamespace(core_count=132)
    jax_with_it = mock.Mock(wraps=jax, devices=lambda: [device], local_devices=lambda: [device])
    jax_with_it.configure_mock(Array=jax.Array, lax=jax.lax, tree=jax.tree)
    backend = SimpleNamespace(get_default_device=lambda: device)

    def call(*args):
        with contextlib.ExitStack() as patches:
            patches.enter_context(mock.patch.object(module, "jax", jax_with_it))
            patches.enter_context(mock.patch.object(module, "backend", backend, create=True))
            return fn(*args)

    return call


def over_devices(fn, in_specs, out_specs):
    return jax.shard_map(fn, mesh=ring(), in_specs=in_specs, out_specs=out_specs, check_vma=False)


def ring():
    return jax.sharding.Mesh(np.array(jax.devices()[:4]), ("x",))


@shipped("tpu.example_kernel", "tpu")
def tpu_example(module):
    return module.double, f32(8, 128)


@shipped("tpu.matmul", "tpu")
def tpu_matmul(module):
    fn = partial(module.matmul, block_shape=(128, 128), block_k=128)
    return fn, bf16(256, 256), bf16(256, 384)


@shipped("tpu.flash_attention", "tpu")
def tpu_flash_attention(module):
    fn = partial(module.flash_attention, causal=True, sm_scale=0.25)
    return with_gradient(fn, 3), *[f32(1, 2, 256, 128)] * 3


@shipped("tpu.flash_attention", "tpu")
def tpu_flash_attention_with_bias_and_segments(module):
    def fn(q, k, v, bias, ids):
        return module.flash_attention(q, k, v, bias, module.SegmentIds(ids, ids))

    return fn, *[bf16(1, 1, 128, 128)] * 4, i32(1, 128)


@shipped("tpu.splash_attention", "tpu")
def tpu_splash_attention(module):
    mask = module.MultiHeadMask([module.CausalMask((256, 256))] * 2)
    fn = module.make_splash_mha_single_device(mask)
    return with_gradient(fn, 3), *[f32(2, 256, 128)] * 3


@shipped("tpu.splash_attention", "tpu")
def tpu_splash_attention_mapped(module):
    mask = module.MultiHeadMask([module.NumpyMask(np.tri(256, k=3, dtype=bool))] * 2)
    fn = jax.vmap(module.make_splash_mqa_single_device(mask))
    return fn, f32(3, 2, 256, 128), *[f32(3, 256, 128)] * 2


@shipped("tpu.megablox", "tpu")
def tpu_grouped_product(module):
    return with_gradient(module.gmm, 2), f32(256, 128), f32(3, 128, 256), i32(3)


@shipped("tpu.paged_attention", "tpu")
def tpu_paged_attention(module):
    fn = partial(module.paged_attention, pages_per_compute_block=2)
    return fn, f32(2, 4, 128), *[f32(2, 8, 16, 128)] * 2, i32(2), i32(2, 4)


@shipped("tpu.paged_attention", "tpu")
def tpu_paged_attention_quantized(module):
    utils = importlib.import_module(f"{module.__name__}.quantization_utils")
    settings = {"pages_per_compute_block": 2, "megacore_mode": "kv_head", "inline_seq_dim": False}

    def fn(q, k, v, *rest):
        return module.paged_attention(q, *map(utils.quantize_to_int8, (k, v)), *rest, **settings)

    return fn, bf16(2, 16, 128), *[bf16(2, 8, 32, 128)] * 2, i32(2), i32(2, 4)


@shipped("tpu.ragged_paged_attention", "tpu", on_a_tpu)
def tpu_ragged_paged_attention(module):
    fn = partial(module.ragged_paged_attention, num_kv_pages_per_block=2, num_queries_per_block=8)
    return fn, bf16(16, 4, 128), bf16(8, 16, 4, 128), i32(2), i32(2, 4), i32(3), i32(1)


@shipped("tpu.all_gather", "tpu")
def tpu_all_gather(module):
    return partial(module.all_gather, mesh=ring(), axis_name="x"), f32(64, 128)


@shipped("tpu.random.threefry", "tpu")
def tpu_threefry(module):
    def fn(seed):
        return module.plthreefry_random_bits(
            jax.random.key_data(jax.random.key(seed)), 32, (9, 130)
        )

    return fn, i32()


@shipped("tpu.random.philox", "tpu")
def tpu_philox(module):
    return (lambda key: module.philox_random_bits(key, 32, (9, 130))), shaped(jnp.uint32)(2)


@shipped("gpu.softmax", "cuda")
def triton_softmax(module):
    return module.softmax, f32(4, 100)


@shipped("gpu.layer_norm", "cuda")
def triton_layer_norm(module):
    return with_gradient(module.layer_norm, 3), f32(2, 4, 100), f32(100), f32(100)


@shipped("gpu.rms_norm", "cuda")
def triton_rms_norm(module):
    return with_gradient(module.rms_norm, 3), f32(2, 4, 100), f32(100), f32(100)


@shipped("gpu.attention", "cuda")
def triton_attention(module):
    fn = partial(module.mha, causal=True)
    return with_gradient(fn, 3), *[f16(1, 256, 2, 48)] * 3, i32(1, 256)


@shipped("gpu.decode_attention", "cuda")
def triton_decode_attention(module):
    def fn(q, k, v, lengths):
        return module.gqa(q, k, v, kv_seq_len=lengths, k_splits=2, block_k=64)

    return fn, f16(2, 8, 32), *[f16(2, 256, 2, 32)] * 2, i32(2)


@shipped("gpu.paged_attention", "cuda")
def triton_paged_attention(module):
    fn = partial(module.paged_attention, pages_per_compute_block=2, k_splits=2)
    return fn, f16(2, 8, 32), *[f16(2, 16, 16, 32)] * 2, i32(2, 8), i32(2)


def attention_settings(module, **more):
    backward = dict.fromkeys(("block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"), 64)
    return module.TuningConfig(block_q=64, block_kv=64, max_concurrent_steps=2, **backward, **more)


@shipped("gpu.attention_mgpu", "cuda")
def mosaic_attention(module):
    def fn(*args):
        cuda = SimpleNamespace(cuda_runtime_get_version=lambda: 13000)
        with mock.patch.object(module, "cuda_versions", cuda):
            return with_gradient(partial(module.attention, config=attention_settings(module)), 3)(
                *args
            )

    return fn, *[f16(1, 256, 2, 64)] * 3


@shipped("gpu.attention_mgpu", "cuda")
def mosaic_attention_with_a_pipeline(module):
    fn = partial(module.attention_with_pipeline_emitter, config=attention_settings(module))
    return fn, *[f16(1, 256, 2, 64)] * 3


RAGGED = {"block_m": 64, "block_n": 64, "block_k": 64, "max_concurrent_steps": 2, "grid_block_n": 1}
TILES = {"tile_m": 128, "tile_n": 128, "tile_k": 64, "max_concurrent_steps": 2}


@shipped("gpu.ragged_dot_mgpu", "cuda")
def mosaic_ragged_dot(module):
    def fn(a, b, sizes):
        return module.ragged_dot(a, b, group_sizes=sizes, transpose_rhs=True, **RAGGED)

    return fn, f16(256, 256), f16(2, 128, 256), i32(2)


@shipped("gpu.transposed_ragged_dot_mgpu", "cuda")
def mosaic_transposed_ragged_dot(module):
    def fn(a, b, sizes):
        return module.transposed_ragged_dot(a, b, group_sizes=sizes, **RAGGED)

    return on_a_large_gpu(module, fn), f16(256, 128), f16(256, 128), i32(2)


@shipped("gpu.hopper_matmul_mgpu", "cuda")
def mosaic_hopper_matmul(module):
    config = module.TuningConfig(**TILES, cluster_dimension=module.MatmulDimension.M)
    fn = partial(module.matmul, config=config)
    return on_a_large_gpu(module, fn), f16(512, 256), f16(256, 512), f16(512, 512)


@shipped("gpu.hopper_mixed_type_matmul_mgpu", "cuda")
def mosaic_mixed_matmul(module):
    settings = {"out_dtype": jnp.bfloat16, "config": module.TuningConfig(**TILES)}
    fn = partial(module.mixed_matmul_kernel, **settings)
    return on_a_large_gpu(module, fn), i8(512, 256), bf16(256, 512)


@shipped("gpu.blackwell_matmul_mgpu", "cuda")
def mosaic_blackwell_matmul(module):
    fn = partial(module.matmul_kernel, config=module.TuningConfig(**TILES, collective=True))
    return fn, f16(512, 256), f16(256, 512)


@shipped("gpu.blackwell_ragged_dot_mgpu", "cuda")
def mosaic_blackwell_ragged_dot(module):
    config = module.TuningConfig(**TILES, collective=True, grid_tile_width=1, grid_minor_dim=0)
    fn = partial(module.ragged_dot_kernel, config=config)
    return on_a_large_gpu(module, fn), f16(512, 256), f16(2, 256, 512), i32(2)


@shipped("gpu.all_gather_mgpu", "cuda")
def mosaic_all_gather(module):
    fn = partial(module.all_gather, axis_name="x", num_blocks=4)
    return over_devices(fn, P("x"), P()), f32(64, 512)


@shipped("gpu.reduce_scatter_mgpu", "cuda")
def mosaic_reduce_scatter(module):
    fn = partial(module.reduce_scatter, axis_name="x", num_blocks=4)
    return over_devices(fn, P("x"), P("x")), f32(256, 512)


@shipped("gpu.collective_matmul_mgpu", "cuda")
def mosaic_collective_matmul(module):
    fn = partial(module.all_gather_lhs_matmul, axis_name="x", config=module.TuningConfig(**TILES))
    fn = over_devices(on_a_large_gpu(module, fn), (P("x"), P(None, "x")), P(None, "x"))
    return fn, f16(512, 256), f16(256, 1024)
