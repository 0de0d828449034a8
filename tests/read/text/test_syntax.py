"""The corners of the printed syntax."""

import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import unjax
from tests.read.text.helpers import assert_round_trip, f32, i32, meaning, refusal, run
from tests.support import assert_same
from unjax.read.text import parse_type, read_text

X = f32(0.5, -1, 2)


def test_keywords_and_numbers_as_names():
    text = """{ lambda ; let:f32[3] in:f32[3]. let
        if:f32[3] = add let in
        ine:f32[3] = min if inf:f32[]
        inf:f32[3] = mul ine
          in
        nan:f32[3] lambda:f32[3] = optimization_barrier inf in
        or:f32[3] = max nan -inf:f32[]
      in (or, in) }"""
    assert_same(run(text, X, X * 2), (X * 3 * X * 2, X * 2))
    assert meaning(" ".join(text.split())) == meaning(text)


@pytest.mark.parametrize("name", ["inf", "nan", "infj", "nanj", "in", "let", "e", "j", "or", "sin"])
def test_any_name_can_be_bound_and_used(name):
    text = f"""{{ lambda ; a:f32[]. let
        {name}:f32[] = sin a
        b:f32[] = add {name} {name}
      in (b, {name}) }}"""
    assert_same(run(text, X[0]), (np.sin(X[0]) * 2, np.sin(X[0])))


def test_a_program_long_enough_to_reach_those_names():
    def fn(x):
        for _ in range(2300):
            x, y = lax.optimization_barrier((lax.min(x, np.float32(np.inf)), x))
            x = lax.add(x, y)
        return x

    closed = jax.make_jaxpr(fn)(np.float32(0))
    assert " inf:f32[] " in str(closed)
    body = read_text(str(closed)).body
    assert [len(eqn.inputs) for eqn in body.eqns] == [len(eqn.invars) for eqn in closed.eqns]


def test_before_typed_literals_the_type_tells_a_variable_from_a_number():
    text = """{ lambda ; a:f32[3] b:i32[3]. let
        inf:i32[3] = neg b
        c:f32[3] = min a inf
        d:i32[3] = add inf 1
      in (c, d) }"""
    assert_same(run(text, X, i32(1, 2, 3)), (X, i32(0, -1, -2)))
    assert not read_text(text).warnings
    twice = "{ lambda ; a:f32[]. let inf:f32[] = neg a; b:f32[] = min inf inf in (b,) }"
    assert "read as the variable" in read_text(twice).warnings[0]


@jax.jit
def three_results(x):
    sine, cosine = jnp.sin(x), jnp.cos(x)
    return sine, cosine, sine - cosine, jnp.argmax(x) + 1


def test_unused_results_all_called_underscore():
    assert_round_trip(lambda x: three_results(x)[3], X)
    assert_round_trip(lambda x: three_results(x)[1:3], X)
    assert_round_trip(jax.jit(lambda x: (x, three_results(x)[0])[0]), X)


def test_a_result_that_rests_on_an_unclear_underscore_is_refused():
    closed = jax.make_jaxpr(lambda x: three_results(x)[2])(X)
    assert "sub _ _" in str(closed)
    assert "custom_pp_eqn_rules=False" in refusal(str(closed))
    assert_same(run(closed.pretty_print(custom_pp_eqn_rules=False), X), three_results(X)[2])


@pytest.mark.parametrize(
    ("literal", "dtype", "value"),
    [
        ("2.", "f32", np.float32(2)),
        ("-0.0", "f32", np.float32(-0.0)),
        ("1e-05", "f64", np.float64(1e-5)),
        ("1e300", "f32", np.float32(np.inf)),
        ("-inf", "f16", np.float16(-np.inf)),
        ("0.300781", "bf16", ml_dtypes.bfloat16(0.3)),
        ("1", "bf16", ml_dtypes.bfloat16(1)),
        ("True", "bool", np.True_),
        ("18446744073709551615", "u64", np.uint64(2**64 - 1)),
        ("-9007199254740993", "i64", np.int64(-(2**53) - 1)),
        ("(1-2j)", "c64", np.complex64(1 - 2j)),
        ("1j", "c128", np.complex128(1j)),
    ],
)
def test_literals_are_exact(literal, dtype, value):
    for spelling in (literal, f"{literal}:{dtype}[]"):
        text = f"{{ lambda ; . let a:{dtype}[] = copy {spelling} in (a,) }}"
        assert read_text(text).body.results[0].value.tobytes() == value.tobytes()


def without_literal_types(text):
    return re.sub(r"(?<![\w.])(-?[\d.]+(?:e[-+]\d+)?|True|False|inf|nan):\w+\[\]", r"\1", text)


BARE_LITERALS = {
    "indices": lambda x: lax.dynamic_update_slice(
        x, x[:1].astype("f2").astype("f4"), [np.int32(1)]
    ),
    "select": lambda x: lax.select(x[0] > 0, np.uint8(3), np.uint8(200)),
    "fold_in": lambda x: jax.random.key_data(jax.random.fold_in(jax.random.key(2), 7)),
    "call": lambda x: jax.jit(lambda a, b: (a, b * x, np.int8(3)))(np.uint16(1), np.float16(2)),
    "cond": lambda x: lax.cond(x[0] > 0, lambda n: n, lambda n: np.int8(4), np.int8(3)),
    "while": lambda x: lax.while_loop(lambda n: n < 5, lambda n: n * 2, np.uint8(1)),
    "scan": lambda x: lax.scan(lambda c, _: (c + 1, np.float16(2)), np.int16(0), x),
    "reduce": lambda x: lax.reduce(
        (x, x.astype("i1")),
        (np.float32(1), np.int8(2)),
        lambda a, b: (a[0] - b[0], a[1] | b[1]),
        [0],
    ),
    "bitcast": lambda x: lax.bitcast_convert_type(np.float16(1.5), np.uint8),
    "pad": lambda x: lax.pad(x.astype("f2"), np.float16(7), [(1, 1, 0)]),
}


@pytest.mark.parametrize("name", BARE_LITERALS)
def test_a_bare_literal_gets_the_type_that_it_had(name):
    text = str(jax.make_jaxpr(BARE_LITERALS[name])(X))
    bare = without_literal_types(text)
    assert bare != text
    assert meaning(bare) == meaning(text)


def test_the_type_of_a_bare_result_is_a_guess():
    function = read_text("{ lambda ; a:f32[]. let  in (7,) }")
    assert str(function.body.results[0].type) == "i32[]"
    assert "assuming i32" in function.warnings[0]


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        ("float32[8, 5]", "f32[8,5]"),
        ("i32", "i32[]"),
        ("key<fry>[2]", "key<fry>[2]"),
        ("f32[4;x:8,y:2]", "f32[4]"),
        ("f32[8@(x,y),4@z]", "f32[8,4]"),
        ("f32[4]{V:(x,y)}", "f32[4]"),
        ("f32<host>[4]", "f32[4]"),
        ("MemRef<None>{float32[4]}", "Ref{f32[4]}"),
        ("Ref<vmem>{f8_e4m3fn[4]}", "Ref{f8_e4m3fn[4]}"),
    ],
)
def test_types(printed, read):
    assert str(parse_type(printed)) == read
    text = f"{{ lambda ; a:{printed if '[' in printed else read}. let  in () }}"
    assert str(read_text(text).body.params[0].type) == read


@pytest.mark.parametrize("text", ["", "f32[", "f33[2]", "f32[2,,3]", "f32[n+]", "f32[2]x"])
def test_what_is_no_type(text):
    with pytest.raises(unjax.UnjaxError, match="is not a type"):
        parse_type(text)


def test_inputs_are_anything_with_a_type():
    text = "{ lambda ; a b c. let d = mul a b\n e = add d c in (e,) }"
    inputs = ["f32[3]", jax.ShapeDtypeStruct((3,), jnp.float32), 1.5]
    assert list(map(str, read_text(text, inputs=inputs).body.param_types)) == [
        *("f32[3]", "f32[3]", "f32[]")
    ]


def test_symbolic_shapes_are_fixed_by_the_inputs():
    def fn(x, y):
        flat = x.reshape(-1)
        return flat[: x.shape[0] // 2] * x.shape[0], jnp.concatenate([flat, y])

    b, c = jax.export.symbolic_shape("b, c")
    specs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(b, 3), (2 * c + 1,)]]
    args = np.arange(15, dtype=np.float32).reshape(5, 3), X
    assert_same(run(str(jax.make_jaxpr(fn)(*specs)), *args), fn(*args))


def test_references():
    def fn(x, i, picks):
        ref = jax.new_ref(x)
        ref[i] = x[0] * 2
        ref[1:, 0] += 1
        old = jax.ref.swap(ref, (0, 1), 9.0)
        jax.ref.addupdate(ref, ..., x)
        return old, ref[jax.ds(i, 2), 1:], ref[picks], ref.at[1][:2], jax.ref.freeze(ref)

    assert_round_trip(fn, np.arange(12, dtype=np.float32).reshape(4, 3), np.int32(1), i32(3, 0))


def test_a_step_that_the_text_could_hide_is_announced():
    def warnings_of(fn):
        return read_text(str(jax.make_jaxpr(fn)(np.zeros(8, np.float32)))).warnings

    assert "step" in warnings_of(lambda x: jax.new_ref(x)[::2])[0]
    assert not warnings_of(lambda x: jax.new_ref(x)[1:])


def test_a_format_can_hold_anything(capsys):
    def fn(x):
        jax.debug.print('a=] {} # in (x,) """ ...\n  b={y}', x[0], y=x[1])
        return x

    run(str(jax.make_jaxpr(fn)(X)), X)
    assert capsys.readouterr().out == 'a=] 0.5 # in (x,) """ ...\n  b=-1.0\n'


def test_a_bare_collective_takes_its_size_from_the_option():
    text = """{ lambda ; a:f32[3]. let
        b:f32[3] = psum[axes=('i',) axis_index_groups=((0, 1), (2, 3))] a
      in (b,) }"""
    function = unjax.parse(text, axis_sizes={"i": 4}).compile()
    rows = np.arange(12, dtype=np.float32).reshape(4, 3)
    mapped = jax.pmap(function, axis_name="i")
    assert_same(mapped(rows), np.repeat(rows[::2] + rows[1::2], 2, axis=0))
    assert "each index" in refusal(text, axis_sizes={"i": 8})


def test_names():
    inner = "{ lambda ; a:f32[]. let  in (a,) }"
    text = f"{{ lambda ; in:f32[]. let b:f32[] = jit[name=step jaxpr={inner}] in in (b,) }}"
    function = read_text(text)
    assert (function.name, function.parameters[0].name) == ("step", "in_")
    assert read_text(text.replace("step", "<lambda>")).name == "f"
    assert read_text(text, name="my step").name == "my_step"


def test_explicit_shardings_are_rebuilt_if_the_text_holds_their_mesh():
    mesh = jax.make_mesh((2, 2), ("x", "y"), (AxisType.Explicit,) * 2)

    def product(x):
        return jax.reshard(jnp.matmul(x.T, x, out_sharding=P("x")), P(None, "y"))

    def with_shard_map(x):
        return jax.shard_map(lambda v: lax.psum(v, "y"), out_specs=P())(product(x))

    x = np.arange(32, dtype=np.float32).reshape(8, 4)
    with jax.set_mesh(mesh):
        placed = jax.device_put(x, P("x", "y"))
        texts = [str(jax.make_jaxpr(fn)(placed)) for fn in (product, with_shard_map)]
        expected = with_shard_map(placed)
    assert "does not hold the mesh" in read_text(texts[0]).warnings[0]
    assert_same(run(texts[0], x, target="jax"), x.T @ x)
    assert not read_text(texts[1]).warnings
    assert_same(run(texts[1], x, target="jax"), expected)
