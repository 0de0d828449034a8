"""What a caller meets: the text, the errors on entry, and the C function."""

import ctypes
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import unjax
from benchmarks.workloads import WORKLOADS
from tests.cases.symbolic import CASES, specs
from tests.harness.standalone import run_standalone
from tests.support import assert_same, every_target, saved_function


def traced(name):
    return unjax.trace(CASES[name].fn, *CASES[name].specs())


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("target", ["jax", "numpy"])
@pytest.mark.parametrize(
    "name, phrases",
    [
        ("slices", ["x[:, 1:]", "x[:, :-1]", "x[:, :3]", "x[::2]", "x[::-1]", "x[:, 1:-1]"]),
        ("reshapes", ["batch, length, _ = x.shape", "x.reshape(batch, -1)"]),
        ("position_table", ["positions[:length]"]),
        ("derived_sizes", ["n = x.shape[0] // 2", "m = y.shape[0] - n"]),
    ],
)
def test_python_reads_as_it_was_written(name, phrases, target):
    source = traced(name).source(target)
    assert [phrase for phrase in phrases if phrase not in source] == []


@every_target
@pytest.mark.parametrize("way", ["saved", "compiled"])
@pytest.mark.parametrize(
    "name, shapes, message",
    [
        ("products", [(2, 3), (4, 5)], r"y must have the shape \[k, n\], where k is axis 1 of x"),
        ("products", [(0, 3), (3, 5)], r"x: expected .*32\[m,.\], got .*\[0, ?3\]"),
        ("products", [(3,), (3, 5)], r"x: expected .*32\[m,k\], got .*\[3\]"),
        ("ranking", [(4, 2)], "must keep n >= 3, where n is axis 1 of x: got n=2"),
        ("derived_sizes", [(5,), (9,)], r"x must have the shape \[2 \* n\]"),
        ("derived_sizes", [(6,), (3,)], "m follows from axis 0 of y, and must be from 1"),
    ],
)
def test_sizes_are_checked_on_entry(name, shapes, message, way, target):
    program = traced(name)
    function = saved_function(program, target) if way == "saved" else program.compile(target)
    with pytest.raises(TypeError, match=message):
        function(*(normal(*shape) for shape in shapes))


@every_target
def test_a_constraint_between_arguments_names_both(target):
    program = unjax.trace(
        lambda x, y: x + y[: x.shape[0]], *specs("f32[m]", "f32[n]", constraints=["m <= n"])
    )
    with pytest.raises(TypeError, match="m is axis 0 of x and n is axis 0 of y: got m=3, n=2"):
        saved_function(program, target)(normal(3), normal(2))


@every_target
def test_sizes_in_containers_and_keywords(target):
    def fn(batch, *, scale):
        return {"y": batch["x"] * scale[:, None] + batch["bias"]}

    x, bias, scale = specs("f32[rows,columns]", "f32[columns]", "f32[rows]")
    function = saved_function(unjax.trace(fn, {"x": x, "bias": bias}, scale=scale), target)
    batch = {"x": normal(4, 2), "bias": normal(2)}
    assert_same(function(batch, scale=normal(4)), fn(batch, scale=normal(4)))
    with pytest.raises(TypeError, match=r"scale must .* rows is axis 0 of batch\W+x"):
        function(batch, scale=normal(3))


@every_target
def test_a_size_may_have_the_name_of_something_else(target):
    def fn(x, y):
        return jnp.zeros((x.shape[0], y.shape[0], y.shape[1])) + x.size

    function = saved_function(unjax.trace(fn, *specs("f32[x,np]", "f32[int,lambda]")), target)
    assert_same(function(normal(2, 3), normal(4, 5)), fn(normal(2, 3), normal(4, 5)))


@every_target
def test_a_variable_may_have_the_name_of_a_size(target):
    def fn(x):
        def step(n, row):
            n = n * 2 + row
            return n, jnp.full(x.shape[0], n.sum())

        n = jnp.sin(x)
        n, rows = jax.lax.scan(step, n[0], n)
        return n, rows + jnp.eye(x.shape[0])

    function = saved_function(unjax.trace(fn, *specs("f32[n,2]")), target)
    assert_same(function(normal(3, 2)), fn(normal(3, 2)))


@every_target
def test_sizes_are_64_bit_values_in_that_mode(target, x64):
    def fn(x):
        return jnp.array(x.shape[0] ** 4), jnp.arange(x.shape[0]), x.mean()

    function = saved_function(unjax.trace(fn, *specs("f32[n]")), target)
    assert_same(function(normal(3000)), jax.jit(fn)(normal(3000)))


@every_target
def test_a_reference_of_any_size_is_updated(target):
    def fn(cell, x):
        cell[...] += x

    (x,) = specs("f32[n]")
    closed = jax.make_jaxpr(lambda x: jax.jit(fn)(jax.new_ref(x), x))(x)
    program = unjax.from_jaxpr(closed.eqns[-1].params["jaxpr"])
    cell = jax.new_ref(jnp.ones(5)) if target == "jax" else np.ones(5, np.float32)
    program.compile(target)(cell, normal(5))
    assert_same(cell[...], 1 + normal(5))


@every_target
def test_a_pickled_program_keeps_its_sizes(target):
    program = pickle.loads(pickle.dumps(traced("ranking")))
    assert_same(program.compile(target)(normal(2, 9)), CASES["ranking"].fn(normal(2, 9)))
    with pytest.raises(TypeError, match="n >= 3"):
        program.compile(target)(normal(2, 2))


@pytest.mark.parametrize(
    "types, message",
    [
        (lambda: specs("f32[m*n]"), "does not follow from the arguments' shapes"),
        (lambda: specs("f32[n]") + specs("f32[n]"), "several scopes"),
    ],
)
def test_sizes_that_a_call_cannot_give_are_refused(types, message):
    with pytest.raises(unjax.UnjaxError, match=message):
        unjax.trace(lambda *xs: [-x for x in xs], *types()).source()


def test_what_differs_between_sizes_is_refused_with_its_place():
    program = unjax.trace(lambda x: jnp.linalg.svdvals(x), *specs("f32[m,n]"))
    with pytest.raises(
        unjax.UnsupportedPrimitiveError, match=r"svd, at .*test_calls.py:\d+: .*m < n"
    ):
        program.source("c")


def test_c_takes_the_sizes_first():
    source = traced("products").source("c")
    assert "size_t products_workspace_size(int64_t m, int64_t k, int64_t n);" in source
    assert re.search(r"int products\(\s*int64_t m,\s+int64_t k,\s+int64_t n,\s+const float", source)


@pytest.mark.parametrize(
    "sizes, status",
    [((0, 5), -1), ((4, 2), -1), ((-1, 5), -1), ((2**31, 3), -2), ((2**31 - 1, 2**31 - 1), -2)],
)
def test_c_refuses_sizes_before_it_touches_memory(sizes, status):
    function = traced("ranking").compile("c")
    assert function.pointer(*sizes, *[None] * 6) == status
    assert function.workspace_size(*sizes) == ctypes.c_size_t(-1).value


def test_c_refuses_a_size_that_does_not_fit_its_value():
    program = unjax.trace(lambda x: jnp.array(x.shape[0] ** 2), *specs("u8[n]"))
    assert program.compile("c")(np.zeros(46340, np.uint8)) == 46340**2
    with pytest.raises(unjax.UnjaxError, match="overflow"):
        program.compile("c")(np.zeros(46341, np.uint8))


@pytest.mark.parametrize("name", ["causal_attention", "solves", "gradient_of_a_scan"])
def test_clang_builds_it_with_no_array_of_variable_length(name):
    program = traced(name)
    args = program.example_args()
    got = run_standalone(program, args, "clang", ("-O1", "-Wvla"))
    assert_same(got, CASES[name].fn(*args))


def test_n_bodies_need_no_array_of_all_pairs(x64):
    fn, args = WORKLOADS["nbody"]()
    shapes = jax.export.symbolic_args_specs(args, ("n",) * 7 + (None,) * 3)
    assert unjax.trace(fn, *shapes).compile("c").workspace_size(100_000) < 100 * 8 * 100_000
