"""Programs with mutable references, and Pallas kernels."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.cases.transformed import collector

CASES = {}
case = collector(CASES)
VALUES_ONLY = (None,)


def table(x, *shape):
    return jnp.sin(jnp.arange(np.prod(shape), dtype=jnp.float32).reshape(shape) + x.sum())


def like(x):
    return jax.ShapeDtypeStruct(x.shape, x.dtype)


@case("jvp", "vmap")
def reads_see_the_writes_before_them(x):
    ref = jax.new_ref(x)
    before = ref[...]
    ref[1] = ref[2] * 2
    middle = ref[1:3]
    old = jax.ref.swap(ref, slice(0, 2), middle * x[:2])
    jax.ref.addupdate(ref, ..., before)
    return before, middle, old, jax.freeze(ref)


@case(*VALUES_ONLY)
def indices_of_every_kind(x):
    ref = jax.new_ref(table(x, 4, 5, 3))
    rows, at = jnp.array([3, 0, -1]), jnp.argmax(x)
    ref[at, 1:5:2] = ref[at - 4, ::3] + 1
    ref[rows[:2], :, rows[1:]] = ref[:2, :, at - 3] * 2
    jax.ref.addupdate(ref, (slice(None), jnp.array([1, 1, 4])), table(x, 4, 3, 3))
    ref.at[1:3].at[0][pl.ds(at, 2)] = ref[0, :2]
    return ref[rows], ref[:, rows[:, None], rows[1:]], ref[1, pl.ds(at - 1, 3), -2], ref[...]


@case(*VALUES_ONLY)
def indices_out_of_range(x):
    ref = jax.new_ref(table(x, 5))
    far = jnp.argmax(x) + 6
    ref[far] = 1.0
    ref[jnp.stack([far, far - 8, -far])] = x[:3]
    return ref[-far], ref[pl.ds(far, 2)], ref[jnp.stack([far, -far])], ref[...]


@case("grad", "jvp", "vmap")
def reference_in_loops_and_calls(x):
    total, log = jax.new_ref(x[0]), jax.new_ref(x * 0)

    @jax.jit
    def add(ref, value):
        ref[...] += value

    def step(carry, index):
        add(total, x[index] * carry)
        log[index] = total[...]
        return carry * 2, total[...]

    return lax.scan(step, 1.0, jnp.arange(4)), log[...]


@case("jvp")
def reference_in_while_and_cond(x):
    count, ref = jax.new_ref(jnp.int32(0)), jax.new_ref(x)

    def double():
        ref[count[...]] *= 2

    def body(steps):
        lax.cond(ref[count[...]] > 0, double, lambda: None)
        count[...] += 1
        return steps + 1

    return lax.while_loop(lambda steps: steps < 3, body, 0), ref[...]


@case("grad", "jvp", "vmap")
def reference_made_in_a_loop(x):
    def step(carry, item):
        ref = jax.new_ref(carry)
        ref[0] += item
        return ref[...] * 2, ref[0]

    return lax.scan(step, x, x)


@case("grad")
def reference_that_stops_gradients(x):
    log = jax.new_ref(x * 0, kind="no_grad_no_remat")
    log[1:] = lax.stop_gradient(x[1:])
    return log[...] * x


@case(*VALUES_ONLY)
def stateful_function(x):
    def body(refs):
        refs[1][::2] = refs[0][:2] + 1

    return pl.run_state(body)((x, x * 2))


@case("jvp")
def kernel_with_blocks(x):
    def kernel(a_ref, b_ref, out_ref):
        out_ref[...] = a_ref[...] * b_ref[...] + 1

    spec, a = pl.BlockSpec((2, 4), lambda i: (i, 0)), table(x, 6, 4)
    specs = {"in_specs": [spec, pl.BlockSpec((2, 4), lambda i: (2 - i, 0))], "out_specs": spec}
    return pl.pallas_call(kernel, like(a), grid=(3,), interpret=True, **specs)(a, a * 2)


@case("vmap")
def kernel_that_accumulates(x):
    def kernel(a_ref, b_ref, out_ref, total_ref):
        row = pl.program_id(0)

        @pl.when(pl.program_id(1) == 0)
        def _():
            total_ref[...] = jnp.zeros_like(total_ref)

        total_ref[...] += a_ref[...] @ b_ref[...]

        @pl.when(pl.program_id(1) == pl.num_programs(1) - 1)
        def _():
            out_ref[...] = total_ref[...] + row

    return pl.pallas_call(
        kernel,
        jax.ShapeDtypeStruct((4, 3), jnp.float32),
        grid=(2, 3),
        in_specs=[
            pl.BlockSpec((2, 2), lambda i, k: (i, k)),
            pl.BlockSpec((2, 3), lambda i, k: (k, 0)),
        ],
        out_specs=pl.BlockSpec((2, 3), lambda i, k: (i, 0)),
        scratch_shapes=[pl.ANY((2, 3), jnp.float32)],
        interpret=True,
    )(table(x, 4, 6), table(x, 6, 3))


def ragged_kernel(x):
    def kernel(a_ref, out_ref, sums_ref):
        out_ref[...] = a_ref[...] + pl.program_id(0) * 10 + pl.program_id(1)
        row = pl.program_id(0)
        sums_ref[...] = lax.fori_loop(0, 2, lambda i, total: total + a_ref[0] * row, 0.0)

    spec, a = pl.BlockSpec((None, 2), lambda i, j: (i, j)), table(x, 3, 5)
    shapes = like(a), jax.ShapeDtypeStruct((4, 3), jnp.float32)  # Its last row is never written.
    out_specs = spec, pl.BlockSpec((None, None), lambda i, j: (i, j))
    call = pl.pallas_call(
        kernel, shapes, grid=(3, 3), in_specs=[spec], out_specs=out_specs, interpret=True
    )
    return call(a)


case("vmap")(ragged_kernel)


@case(*VALUES_ONLY)
def kernel_already_batched(x):
    return jax.vmap(ragged_kernel)(jnp.stack([x, -x]))


@case(*VALUES_ONLY)
def kernel_with_halos(x):
    def kernel(a_ref, out_ref):
        out_ref[...] = a_ref[1:3] + a_ref[2:4]

    halo = pl.BlockSpec((pl.Element(4, (1, 1)),), lambda i: (2 * i,))
    out = pl.BlockSpec((2,), lambda i: (i,))
    return pl.pallas_call(
        kernel, like(x), grid=(2,), in_specs=[halo], out_specs=out, interpret=True
    )(x)


@case(*VALUES_ONLY)
def kernel_in_place_on_an_open_grid(x):
    def kernel(a_ref, out_ref):
        at = pl.multiple_of(pl.program_id(0), 1)
        out_ref[pl.ds(at, 1)] = a_ref[pl.ds(at, 1)] * 5 + 1

    grid = (jnp.argmax(x),)
    return pl.pallas_call(kernel, like(x), grid=grid, input_output_aliases={0: 0}, interpret=True)(
        x
    )


@case(*VALUES_ONLY)
def kernel_with_prefetched_scalars(x):
    def kernel(order_ref, a_ref, out_ref):
        out_ref[...] = a_ref[...] + order_ref[pl.program_id(0)]

    spec = pltpu.PrefetchScalarGridSpec(
        num_scalar_prefetch=1,
        grid=(4,),
        in_specs=[pl.BlockSpec((1, 3), lambda i, order: (order[i], 0))],
        out_specs=pl.BlockSpec((1, 3), lambda i, order: (i, 0)),
    )
    a = table(x, 4, 3)
    return pl.pallas_call(kernel, like(a), grid_spec=spec, interpret=True)(jnp.argsort(x), a)


def reshaped_and_bitcast_views(x):
    def kernel(a_ref, out_ref, bits_ref):
        out_ref.reshape(2, 8)[...] = a_ref.reshape(2, 8)[...] * 2
        bits_ref[...] = a_ref.bitcast(jnp.int16)[...]

    a = jnp.tile(x, (4, 1))
    return pl.pallas_call(
        kernel, (like(a), jax.ShapeDtypeStruct((8, 4), jnp.int16)), interpret=True
    )(a)


if jax.__version_info__ >= (0, 11):  # Earlier interpreters cannot write through a view.
    case(*VALUES_ONLY)(reshaped_and_bitcast_views)
