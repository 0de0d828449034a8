"""Without a device, copies, semaphores, masks and atomics give what JAX's interpreters give."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.experimental.pallas import tpu as pltpu

import unjax
from tests.cases import normal
from tests.cases.state import like
from tests.kernels.shipped import f32, i32, on_a_tpu
from tests.kernels.written import ANY, WRITTEN, pltriton, setting
from tests.support import assert_same, every_target, on_targets, saved_function

without_a_device = on_targets("numpy", "c", "torch")
needs_triton = pytest.mark.skipif(pltriton is None, reason="this JAX has no Triton dialect")
X = normal(4, 8, 16)


def assert_gives(expected, fn, *args, target):
    assert_same(saved_function(unjax.trace(fn, *args), target)(*args), expected)


def assert_as_interpreted(fn, *args, target):
    assert_gives(fn(*args), fn, *args, target=target)


@every_target
def test_copies_between_two_buffers(target):
    def kernel(order_ref, x_ref, out_ref, buffers, sems):
        def fetch(step):
            slot = step % 2
            return pltpu.make_async_copy(x_ref.at[order_ref[step]], buffers.at[slot], sems.at[slot])

        fetch(0).start()

        @pl.loop(0, 4)
        def _(step):
            pl.when(step < 3)(lambda: fetch(step + 1).start())
            fetch(step).wait()
            buffers[step % 2] *= (step + 1).astype(jnp.float32)
            pltpu.sync_copy(buffers.at[step % 2, pl.ds(2, 4)], out_ref.at[step])

    scratch = [pltpu.VMEM((2, 8, 16), jnp.float32), pltpu.SemaphoreType.DMA((2,))]
    grid = pltpu.PrefetchScalarGridSpec(1, (1,), [ANY], ANY, scratch)
    fn = pl.pallas_call(kernel, f32(4, 4, 16), grid_spec=grid, interpret=True)
    assert_as_interpreted(fn, np.int32([2, 0, 3, 3]), X, target=target)


@every_target
def test_semaphores_count_from_zero(target):
    def kernel(out_ref, sem):
        pl.semaphore_signal(sem, pl.program_id(0) + 3)
        pl.semaphore_wait(sem, 2)
        pl.semaphore_wait(sem, 1, decrement=False)
        out_ref[pl.program_id(0)] = pl.semaphore_read(sem)

    scratch = [pltpu.SemaphoreType.REGULAR]
    fn = pl.pallas_call(kernel, i32(3), grid=(3,), scratch_shapes=scratch, interpret=True)
    assert_as_interpreted(fn, target=target)


@without_a_device
@pytest.mark.parametrize("start", [0, 5, 14])
def test_a_masked_window_may_hang_over_the_edge(start, target):
    def kernel(at_ref, x_ref, _, out_ref):
        window, mask = pl.ds(at_ref[0], 8), at_ref[0] + jnp.arange(8) < 16
        x = pltpu.load(x_ref.at[window], mask=mask)
        pltpu.store(out_ref.at[window], x + 1, mask=mask & (x > -1))

    fn = pl.pallas_call(kernel, f32(16), input_output_aliases={2: 0}, interpret=True)
    assert_as_interpreted(fn, np.int32([start]), X[1, 2], X[0, 0], target=target)


@without_a_device
def test_vector_operations(target):
    def kernel(x_ref, rolled, halves, inverse, shuffled):
        x = x_ref[0]
        rolled[...] = pltpu.roll(x, 19, 1) + pltpu.roll(x, 1, 1, stride=3, stride_axis=0)
        halves[...] = pltpu.bitcast(x, jnp.int16)
        back = pltpu.bitcast(halves[...], jnp.float32)
        inverse[...] = (pl if "reciprocal" in vars(pl) else pltpu).reciprocal(back)
        shuffled[...] = pltpu.einshape("a(bc)->a(cb)", x, b=2)

    outputs = f32(8, 16), jax.ShapeDtypeStruct((16, 16), jnp.int16), f32(8, 16), f32(8, 16)
    assert_as_interpreted(pl.pallas_call(kernel, outputs, interpret=True), X, target=target)


@without_a_device
def test_a_pipeline_copies_only_as_much_as_is_left(target):
    fn, shape = WRITTEN["tpu_pipeline_with_a_ragged_edge"][0]()
    x = normal(*shape.shape)
    with on_a_tpu():
        program = unjax.trace(fn, x)
    assert_same(program.compile(target)(x), x * 2)


@without_a_device
@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("tpu_kernel_on_two_cores", lambda x: x + 1),
        ("tpu_kernels_that_close_over_references", lambda x: (x + 1, x + 1)),
        ("tpu_copy_that_spans_two_kernels", lambda x: x),
        ("tpu_named_grid_with_buffers_and_an_alias", lambda x: x + jnp.arange(16)[:, None] // 8),
        (
            "tpu_kernel_under_two_vmaps",
            lambda x, y: x.swapaxes(0, 1) * y[:, None] + jnp.arange(16)[:, None] // 8,
        ),
        ("mosaic_kernel_under_vmap", lambda x: x + 1),
        ("mosaic_pallas_call_with_swizzled_blocks", lambda x: x * 2),
    ],
)
def test_a_kernel_for_a_device(name, plain, target):
    if name not in WRITTEN:
        pytest.skip("this JAX cannot write that kernel")
    with setting(name):
        fn, *shapes = WRITTEN[name][0]()
        args = [normal(*x.shape, dtype=x.dtype) for x in shapes]
        program = unjax.trace(fn, *args)
    assert_same(program.compile(target)(*args), plain(*args))


@without_a_device
def test_a_gpus_copies_read_zeros_and_write_nothing_beyond_the_edge(target):
    def kernel(x_ref, out_ref, tile, barrier):
        rows = pl.ds(lax.axis_index("block") * 4 - 1, 4)
        plgpu.copy_gmem_to_smem(x_ref.at[rows], tile, barrier)
        plgpu.barrier_wait(barrier)
        tile[...] += tile[...].sum(0)
        plgpu.commit_smem()
        plgpu.copy_smem_to_gmem(tile, out_ref.at[rows])
        plgpu.wait_smem_to_gmem(0)

    x, scratch = X[0, :6], [plgpu.SMEM((4, 16), jnp.float32), plgpu.Barrier()]
    fn = plgpu.kernel(
        kernel, out_type=like(x), scratch_types=scratch, grid=(2,), grid_names=("block",)
    )
    expected = np.concatenate([part + part.sum(0) for part in (x[:3], x[3:])])
    assert_gives(expected, fn, x, target=target)


@without_a_device
def test_a_gpus_pipeline(target):
    def body(_, x_ref, out_ref):
        out_ref[...] = x_ref[...] * 2

    spec = plgpu.BlockSpec((1, 8, 16), lambda i: (i, 0, 0))
    specs = {"in_specs": [spec], "out_specs": [spec]}
    pipeline = plgpu.emit_pipeline(body, grid=(4,), max_concurrent_steps=2, **specs)
    assert_gives(X * 2, plgpu.kernel(pipeline, out_type=like(X)), X, target=target)


@needs_triton
@every_target
def test_atomics_and_masked_loads(target):
    def kernel(x_ref, *refs):
        total, largest, lock, old, part = refs[3:]
        step, at = pl.program_id(0), jnp.arange(32)
        x = pltriton.load(x_ref.at[step, step].at[at], mask=at < 16, other=-2.0)
        old[pl.ds(step, 1)] = pltriton.atomic_add(total, pl.ds(0, 1), x.sum(keepdims=True))
        pltriton.atomic_max(largest, pl.ds(0, 32), x)
        pltriton.atomic_cas(lock, step, step + 2)
        pltriton.store(part.at[at + 3 * step], x, mask=at < 3)

    start = np.float32([1]), np.zeros(32, np.float32), np.int32(0)
    outputs = *map(like, start), f32(4), f32(12)
    aliases = {1: 0, 2: 1, 3: 2}
    fn = pl.pallas_call(kernel, outputs, grid=(4,), input_output_aliases=aliases, interpret=True)
    assert_as_interpreted(fn, X, *start, target=target)


@needs_triton
@without_a_device
def test_atomics_count_repeated_indices_as_a_gpu_does(target):
    def kernel(at_ref, _, counts):
        at = at_ref[...]
        pltriton.atomic_add(counts, at, jnp.ones_like(at), mask=at != 1)

    fn = pl.pallas_call(kernel, i32(4), input_output_aliases={1: 0})
    args = np.int32([3, 0, 3, 1, 3, 1, 2, 0]), np.zeros(4, np.int32)
    assert_gives(np.int32([2, 0, 1, 3]), fn, *args, target=target)


@without_a_device
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tpu_random_numbers", "a key of the TPU's own generator"),
        ("tpu_sparse_core", "`plsc.load_gather`"),
        ("mosaic_swizzled_product_in_a_union", "RefUnion"),
        ("mosaic_tensor_memory", "`plgpu.tcgen05_mma`"),
    ],
)
def test_what_has_no_meaning_is_refused_by_name(name, message, target):
    with setting(name):
        program = unjax.trace(*WRITTEN[name][0]())
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=message) as caught:
        program.source(target)
    assert "new_ref" not in str(caught.value)


@without_a_device
def test_the_hardwares_random_bits_are_not_made_up(target):
    def kernel(out_ref):
        pltpu.prng_seed(1)
        out_ref[...] = pltpu.stateful_uniform((8, 128))

    message = r"(?s)prng_seed, at .*test_meanings.py:\d+.*`pltpu.stateful_bits` only has a meaning"
    with pytest.raises(unjax.UnsupportedPrimitiveError, match=message):
        unjax.trace(pl.pallas_call(kernel, f32(8, 128))).source(target)


@without_a_device
def test_an_output_in_main_memory_is_the_input_that_it_aliases(target):
    def kernel(cache_ref, same_ref, seen_ref, row):
        row[...] = jnp.ones((8, 16))
        pltpu.sync_copy(row, same_ref.at[1])
        pltpu.sync_copy(cache_ref.at[1], seen_ref)
        pltpu.sync_copy(row, cache_ref.at[3])

    fn = pl.pallas_call(
        kernel,
        (like(X), f32(8, 16)),
        in_specs=[ANY],
        out_specs=(ANY, pl.BlockSpec()),
        scratch_shapes=[pltpu.VMEM((8, 16), jnp.float32)],
        input_output_aliases={0: 0},
    )
    assert_gives((jnp.asarray(X).at[1::2].set(1), jnp.ones((8, 16))), fn, X, target=target)


@without_a_device
@pytest.mark.parametrize("stride", [1, 3])
def test_a_masked_window_of_a_window_at_every_position(stride, target):
    def kernel(at_ref, x_ref, _, out_ref):
        positions = at_ref[0] + 1 + jnp.arange(4) * stride
        mask = ((positions >= 0) & (positions < 16))[None]

        def view(ref):
            return ref.at[1:, pl.ds(at_ref[0], 14)].at[pl.ds(2, 2), pl.ds(1, 4, stride)]

        pltpu.store(view(out_ref), pltpu.load(view(x_ref), mask=mask), mask=mask)

    fn = pl.pallas_call(kernel, f32(8, 16), input_output_aliases={2: 0})
    compiled = unjax.trace(fn, np.int32([0]), X[0], X[1]).compile(target)
    for at in range(-14, 20):
        columns = [x for x in at + 1 + np.arange(4) * stride if 0 <= x < 16]
        expected = X[1].copy()
        expected[3:5, columns] = X[0][3:5, columns]
        assert_same(compiled(np.int32([at]), X[0], X[1]), expected)


def test_check_says_how_to_get_a_reference_without_a_device():
    def doubled(x):
        def kernel(x_ref, out_ref):
            pltpu.sync_copy(x_ref, out_ref)
            out_ref[...] *= 2

        return pl.pallas_call(kernel, like(x), in_specs=[ANY])(x)

    with pytest.raises(unjax.UnjaxError, match="force_tpu_interpret_mode"):
        unjax.trace(doubled, X).check(X, target="numpy")
    with pltpu.force_tpu_interpret_mode():
        program = unjax.trace(doubled, X)
    assert all("agrees with JAX" in str(program.check(X, target=x)) for x in ("numpy", "jax"))
