"""Small programs that, between them, hold every operation. The support table runs them."""

import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, random
from jax._src.error_check import set_error_if
from jax.ad_checkpoint import checkpoint_name
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import linear_call
from jax.experimental import checkify, io_callback
from jax.experimental import pallas as pl
from jax.experimental.custom_partitioning import custom_partitioning
from jax.extend.core.primitives import threefry2x32_p
from jax.lax import linalg
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import unjax
from unjax.ir import Const, Function, Parameter, Tree, Type, dtypes
from unjax.ops.builder import build_block
from unjax.ops.elementwise import ROWS
from unjax.ops.sharding import Spec
from unjax.program import program_of
from unjax.read.live.sharding import mesh_of

# Symmetric and positive definite, with every element between 0 and 1.
MATRIX = (np.eye(4) * 0.6 + 0.1 + np.add.outer(range(4), range(4)) / 40).astype(np.float32)
_TYPE = Type(dtypes.F32, MATRIX.shape)
_LIKE_MATRIX = jax.ShapeDtypeStruct(MATRIX.shape, MATRIX.dtype)
_TRACED, _BUILT = [], []


def probes():
    """Each takes `MATRIX`, and gives results that every target must agree on."""
    for fn in _TRACED:
        yield unjax.trace(fn, MATRIX)
    square = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, n"), MATRIX.dtype)
    yield unjax.trace(lambda x: x * x.shape[0], square)
    for emit in _BUILT:
        body = build_block([_TYPE], emit)
        results = Tree.flat(len(body.results))
        yield program_of(Function(emit.__name__, body, (Parameter("x"),), results))


def traced(fn):
    _TRACED.append(fn)


def built(emit):
    """For operations that only a printed jaxpr, a library or some releases of JAX give."""
    _BUILT.append(emit)


def _mesh():
    return jax.make_mesh((1,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))


def _heard(x):
    print("called")
    return x


@built
def elementwise(builder, x):
    whole = builder.emit("bitcast_convert_type", x, new_dtype=dtypes.I32)
    by_kind = {"f": x, "i": whole, "c": builder.emit("complex", x, x)}
    results = [builder.emit("polynomial", x, x, x)]
    for row in ROWS:
        operand = next(by_kind[kind] for kind in by_kind if kind in row.kinds)
        if row.name == "polygamma":  # Its order is a whole number.
            results.append(builder.emit(row.name, builder.emit("ceil", x), x))
        else:
            results.append(builder.emit(row.name, *[operand] * row.arity))
    return results


@traced
def powers_and_rounding(x):
    rounded = lax.round(x), lax.reduce_precision(x, 5, 10), x.astype(jnp.int32)
    return x**x, x**3, lax.select(x > 0.5, x, -x), rounded


@traced
def movement(x):
    grown = jnp.concatenate([x, x]), jnp.pad(x, 1), x[None].squeeze(0), lax.iota(jnp.int32, 3)
    joined = jnp.stack(jnp.unstack(x)), jnp.tile(x, 2), jnp.split(x, 2)
    return grown, joined, x.reshape(2, 8).T[::-1], lax.slice(x, (1, 1), (3, 3))


@traced
def indexing(x):
    at = (x[0] * 4).astype(jnp.int32)
    window = lax.dynamic_slice_in_dim(x, at[0], 2)
    return x[at], x.at[at].add(1), lax.dynamic_update_slice_in_dim(x, window, at[1], 0)


@traced
def reductions(x):
    named = [f(x) for f in (jnp.sum, jnp.prod, jnp.max, jnp.min, jnp.argmax, jnp.argmin)]
    bits = [f(x > 0.5, (0,)) for f in (lax.reduce_and, lax.reduce_or, lax.reduce_xor)]
    running = [f(x) for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin, lax.cumlogsumexp)]
    sorts = jnp.sort(x), lax.top_k(x, 2), lax.approx_max_k(x, 2)
    return named, bits, running, sorts, lax.reduce(x, 0.0, jnp.hypot, (0,))


@traced
def windows(x):
    def pool(x, start=-np.inf, combine=lax.max):
        return lax.reduce_window(x, start, combine, (2, 2), (2, 2), "VALID")

    others = pool(x, 0.0, lax.add), pool(x, np.inf, lax.min), pool(x, 1.0, lax.mul)
    return others, jax.jvp(pool, (x,), (x,)), jax.grad(lambda x: pool(x).sum())(x)


@traced
def products(x):
    ragged = lax.ragged_dot(x, jnp.stack([x, -x]), jnp.array([1, 3]))
    symmetric = linalg.symmetric_product(x, x, symmetrize_output=True)
    return x @ x, jnp.convolve(x[0], x[1]), jnp.fft.fft(x), ragged, symmetric


@traced
def factorisations(x):
    packed, taus = jnp.linalg.qr(x, mode="raw")
    reflected = linalg.householder_product(packed.T, taus), linalg.ormqr(packed.T, taus, x)
    pivots = linalg.lu_pivots_to_permutation(linalg.lu(x)[1], 4)
    lower = linalg.cholesky(x)
    solved = linalg.triangular_solve(lower, x, lower=True), linalg.cholesky_update(lower.T, x[0])
    banded = linalg.tridiagonal_solve(x[0].at[0].set(0), x[1] + 2, x[2].at[3].set(0), x)
    values = jnp.linalg.eigvalsh(x), jnp.linalg.svdvals(x), linalg.qr(x)
    return reflected, pivots, solved, banded, values


@traced
def eigenvalues(x):
    return jnp.linalg.eigvals(x).sum()


@traced
def nonsymmetric_factorisations(x):
    return jnp.trace(linalg.schur(x)[0]), linalg.hessenberg(x), linalg.tridiagonal(x)[1:]


@traced
def draws(x):
    first, second = random.split(random.fold_in(random.key((x[0, 0] * 9).astype(jnp.int32)), 1))
    words = random.bits(random.wrap_key_data(random.key_data(first)), (4,))
    ciphers = threefry2x32_p.bind(*[words] * 4), lax.rng_bit_generator(words, (2,))
    return ciphers, random.gamma(second, x), random.poisson(second, x)


@built
def counters(builder, x):
    return builder.emit_all("iota_2x32_shape", (), {"shape": (2, 3)})


@traced
def hidden_state(x):
    return lax.rng_uniform(0.0, x[0, 0], (2,)) < 1


@traced
def control(x):
    looped = lax.scan(lambda total, row: (total + row, total), x[0], x)
    doubled = lax.while_loop(lambda y: y.sum() < 50, lambda y: y * 2, x)
    chosen = lax.platform_dependent(x, tpu=jnp.sin, default=jax.jit(jnp.cos))
    return looped, doubled, chosen, lax.cond(x[0, 0] > 0, jnp.sin, jnp.cos, x)


@built
def platform_index(builder, x):
    return [builder.emit("platform_index", platforms=(("tpu",), None))]


@traced
def derivative_rules(x):
    reverse, batched = jax.custom_vjp(jnp.sin), custom_vmap(jnp.cos)
    reverse.defvjp(lambda x: (jnp.sin(x), x), lambda x, g: (g * x,))
    batched.def_vmap(lambda size, mapped, x: (jnp.cos(x), True))
    linear = linear_call(jnp.multiply, jnp.multiply, x, x), jnp.linalg.solve(x, x[0])
    kept = jax.checkpoint(jnp.tanh)(checkpoint_name(x, "x")), lax.optimization_barrier(x)
    return jax.nn.relu(x), reverse(x), batched(x), linear, kept, lax.stop_gradient(x)


@built
def batching_guards(builder, x):
    flag = builder.emit("unvmap", builder.emit("is_finite", x), reduction="all")
    return [builder.emit("true_unless_batched", flag)]


@traced
def placement(x):
    spread = NamedSharding(_mesh(), P("i"))
    placed = lax.with_sharding_constraint(x, spread), jax.device_put(x, spread)
    return placed, jax.jit(jnp.sin, out_shardings=spread)(x)


@traced
def resharding(x):
    mesh = jax.make_mesh((1,), ("i",), axis_types=(jax.sharding.AxisType.Explicit,))
    return jax.sharding.reshard(x, NamedSharding(mesh, P("i")))


@built
def compiler_hints(builder, x):
    body = build_block([_TYPE], lambda inner, y: [inner.emit("sin", y)])
    metadata, spaces = (("group", "1"),), ("device",)
    return [
        builder.emit("layout_constraint", x, major_to_minor=(1, 0)),
        builder.emit("xla_metadata_value", x, metadata=metadata),
        builder.emit("xla_metadata_call", x, body=body, metadata=metadata),
        builder.emit("compute_on", x, body=body, compute_type="device", out_memory_spaces=spaces),
    ]


@traced
def collectives(x):
    def shard(x):
        total = lax.pcast(lax.psum(x, "i") + lax.pmax(x, "i") + lax.pmin(x, "i"), "i", to="varying")
        moved = lax.ppermute(x, "i", [(0, 0)]) + lax.all_to_all(x, "i", 0, 0, tiled=True)
        spread = lax.all_gather(x, "i", tiled=True) + lax.psum_scatter(x, "i", tiled=True)
        return total + moved + spread + lax.axis_index("i")

    return jax.shard_map(shard, mesh=_mesh(), in_specs=P("i"), out_specs=P("i"))(x)


@built
def asynchronous(builder, x):
    def shard(inner, y):
        along = {"axes": ("i",), "axis": 0, "size": 1, "tiled": True}
        return [inner.emit("done", inner.emit("psum_scatter", y, start=True, **along))]

    specs = {"in_specs": (Spec((("i",),)),), "out_specs": (Spec((("i",),)),)}
    attrs = {"body": build_block([_TYPE], shard), "mesh": mesh_of(_mesh()), "axes": ("i",)}
    return builder.emit_all("shard_map", [x], {**attrs, **specs})


@traced
def one_sided(x):
    def shard(x):
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return x + lax.precv(lax.psend(x, "i", [(0, 0)]), _LIKE_MATRIX, "i", [(0, 0)])

    return jax.shard_map(shard, mesh=_mesh(), in_specs=P("i"), out_specs=P("i"))(x)


@traced
def partitioned(x):
    divided = custom_partitioning(lambda x: jnp.sin(x))
    divided.def_partition(_heard, sharding_rule="i j -> i j")  # One device needs no rule.
    return divided(x)


@built
def named_axis(builder, x):
    def lane(inner, row, whole):
        # JAX broadcasts a value that differs among the lanes only on a GPU.
        shared = inner.emit("pbroadcast", whole, axes=("i",), source=1)
        return [inner.emit("pmean", row, axes=("i",)), shared]

    body = build_block([Type(dtypes.F32, (4,)), _TYPE], lane)
    axes = {"axis_name": "i", "size": 4, "in_axes": (0, None), "out_axes": (0, 0)}
    return builder.emit_all("named_map", [x, x], {"body": body, **axes})


@traced
def references(x):
    ref, spare = jax.new_ref(x), jax.new_ref(x)
    ref[0] = spare[1]
    jax.ref.addupdate(ref, 1, x[2])
    jax.ref.free_ref(spare)
    return jax.freeze(ref)


@traced
def kernel(x):
    def scale(source, result):
        row = pl.multiple_of(pl.program_id(0), 1)
        result[row] = source[row] * pl.num_programs(0)

    rows = jnp.sum(x[0] > 0)  # A constant size would leave no `num_programs`.
    return pl.pallas_call(scale, _LIKE_MATRIX, grid=(rows,), interpret=True)(x)


@traced
def tokens_and_checks(x):
    lax.after_all(lax.create_token())
    checkify.check(x[0, 0] > 0, "not positive")
    return x


@built
def guarded_error(builder, x):
    def fail(inner):
        return inner.emit_all("raise_error", (), {"messages": ("not finite",)})

    finite = builder.emit("reduce_and", builder.emit("is_finite", x), axes=(0, 1))
    branches = build_block((), fail), build_block((), lambda inner: ())
    builder.emit_all("cond", [finite], {"branches": branches})
    return [x]


@traced
def error_for_later(x):
    set_error_if(x < 0, "negative")
    return x


@traced
def exported(x):
    return jax.export.export(jax.jit(jnp.sin))(_LIKE_MATRIX).call(x)


@traced
def debug_print(x):
    jax.debug.print("called")
    return x


@traced
def debug_callback(x):
    jax.debug.callback(_heard, x)
    return x


@traced
def pure_callback(x):
    return jax.pure_callback(_heard, _LIKE_MATRIX, x)


@traced
def impure_callback(x):
    return io_callback(_heard, _LIKE_MATRIX, x)


@traced
def foreign_call(x):
    with jax.ensure_compile_time_eval():
        linalg.lu(MATRIX)  # This has JAX register its LAPACK routines.
    counts = [jax.ShapeDtypeStruct(shape, jnp.int32) for shape in ((4,), ())]
    return jax.ffi.ffi_call("lapack_sgetrf_ffi", [_LIKE_MATRIX, *counts])(x)


@built
def whole_functions(builder, x):
    row = builder.emit("iota", dtype=dtypes.F32, shape=(4,), dimension=0)
    fraction, exponent = builder.emit_all("frexp", [x], {})
    large = builder.emit("gt", x, Const.of(0.5, dtypes.F32))
    found = {"size": 4, "axes": (0, 1), "out_dtype": dtypes.I32}
    return [
        builder.emit("ldexp", fraction, exponent),
        builder.emit("searchsorted", row, x, side="left"),
        *builder.emit_all("nonzero", [large], found),
    ]
