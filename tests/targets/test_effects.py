"""Prints, callbacks, checks, tokens and foreign calls."""

import collections
import math
import shutil

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import checkify, io_callback

import unjax
from tests.cases.transformed import (
    ALL,
    Case,
    X,
    assert_transforms_alike,
    quietly_saved,
    transformed,
)
from tests.support import (
    ROOT,
    assert_same,
    every_target,
    import_file,
    needs_torch,
    python_targets,
    saved_function,
)

LIKE_X = jax.ShapeDtypeStruct(X.shape, X.dtype)
Pair = collections.namedtuple("Pair", "left right")


def printed(fn, capsys):
    jax.block_until_ready(fn(X))
    jax.effects_barrier()
    return capsys.readouterr().out


def chatty(x):
    jax.debug.print('start "{}" {label}\\ {d[k]}', x[1], label="it's", d={"k": x}, ordered=True)

    def step(total, item):
        jax.debug.print("{:.2f}", total, ordered=True)
        return total + item, None

    lax.scan(step, 0.0, x)
    lax.cond(x[0] > 1, lambda: jax.debug.print("never", ordered=True), lambda: None)
    jax.debug.print("end", x[2], ordered=True, skip_format_check=True)
    return x


@pytest.mark.parametrize("target", ["jax", "numpy"])
def test_prints_come_in_their_order(target, capsys):
    expected = printed(jax.jit(chatty), capsys)
    assert printed(quietly_saved(chatty, X, target=target), capsys) == expected
    from_text = unjax.parse(str(jax.make_jaxpr(chatty)(X))).compile(target)
    assert printed(from_text, capsys) == expected


@needs_torch
def test_pytorch_prints_as_many_lines_with_its_own_tensors(capsys):
    lines = printed(quietly_saved(chatty, X, target="torch"), capsys).splitlines()
    assert len(lines) == len(printed(jax.jit(chatty), capsys).splitlines())
    assert lines[-1] == "end tensor(-1.3000)"


def test_c_says_that_it_leaves_prints_out():
    with pytest.warns(unjax.UnjaxWarning, match="debug.print .* is left out"):
        assert_same(unjax.trace(chatty, X).compile("c")(X), X)


def test_format_from_a_text_reaches_no_private_attribute():
    text = str(jax.make_jaxpr(lambda x: jax.debug.print("{0.shape}", x))(X))
    with pytest.raises(unjax.UnjaxError, match="private attribute"):
        unjax.parse(text.replace("0.shape", "0.__class__"))


@python_targets
def test_callbacks_are_imported_by_name(target):
    def fn(x):
        clipped = jax.pure_callback(np.clip, LIKE_X, x, a_min=x[0], a_max=x[1])
        rows = jax.pure_callback(np.sin, LIKE_X, clipped, vmap_method="expand_dims")
        jax.debug.callback(math.isnan, x[0])
        return rows

    assert "from math import isnan" in unjax.trace(fn, X).source(target)
    assert_same(quietly_saved(fn, X, target=target)(X), fn(X))


def test_callback_keeps_its_batching_and_the_rule_around_it():
    @jax.custom_jvp
    def sine(x):
        return jax.pure_callback(np.sin, LIKE_X, x, vmap_method="broadcast_all")

    sine.defjvps(lambda t, y, x: t * sine(x + np.pi / 2))
    assert_transforms_alike(quietly_saved(lambda x: sine(x), X), Case(sine))


def logging_to(log):
    def record(value, tag="io"):
        log.append((tag, np.asarray(value).tolist()))
        return np.float32(len(log))

    def fn(x):
        first = io_callback(record, jax.ShapeDtypeStruct((), jnp.float32), x[:2], ordered=True)
        io_callback(lambda pair: log.append(float(pair.right)), None, Pair(x, first), ordered=True)
        return lax.cond(x[0] < 1, lambda: first, lambda: first * 2)

    return fn


@python_targets
def test_compile_binds_the_original_callbacks(target):
    log = []
    assert unjax.trace(logging_to(log), X).compile(target)(X) == 1
    jax.effects_barrier()
    assert log == [("io", X[:2].tolist()), 1.0]


@python_targets
def test_debug_callback_gets_its_texts_and_containers(target):
    log = []

    def fn(x):
        jax.debug.callback(lambda *a, **k: log.append((a[0], float(k["v"][1]))), "tag", v=[x, x[3]])

    unjax.trace(fn, X).compile(target)(X)
    jax.effects_barrier()
    assert log == [("tag", X[3])]


def sometimes_calls(x):
    def halve(x):
        return x / 2

    return lax.cond(x[0] > 1, lambda: jax.pure_callback(halve, LIKE_X, x), lambda: x)


@python_targets
@pytest.mark.parametrize("from_text", [False, True])
def test_hook_raises_only_if_reached_and_can_be_supplied(target, from_text, tmp_path):
    with pytest.warns(unjax.UnjaxWarning, match="callback"):
        jaxpr = jax.make_jaxpr(sometimes_calls)(X)
        read = unjax.parse(str(jaxpr), "run") if from_text else unjax.from_jaxpr(jaxpr, "run")
        read.save(tmp_path / "out.py", target)
    bare, supplied = (import_file(tmp_path / "out.py") for _ in range(2))
    assert_same(bare.run(X), X)
    with pytest.raises(Exception, match="assign your function to `halve`"):
        jax.block_until_ready(bare.run(X + 2))
    supplied.halve = lambda x: x / 4
    assert_same(supplied.run(X + 2), (X + 2) / 4)


def test_callback_in_c_is_an_error_if_reached():
    with pytest.warns(unjax.UnjaxWarning, match="callback halve"):
        compiled = unjax.trace(sometimes_calls, X).compile("c")
    assert_same(compiled(X), X)
    with pytest.raises(RuntimeError, match="callback halve was reached"):
        compiled(X + 2)


@every_target
def test_equinox_error_keeps_its_messages(target):
    def fn(x):
        return eqx.branched_error_if(x * 2, x[0] > 1, jnp.argmin(x) // 2, ["first", "too large"])

    generated = quietly_saved(fn, X, target=target)
    assert_same(generated(X), X * 2)
    with pytest.raises(Exception, match="too large"):
        jax.block_until_ready(generated(X + 2))


def checked(x):
    checkify.check(jnp.less(x[0], 1), "{} is too large", jnp.asarray(x[0]))
    checkify.debug_check(jnp.less(x[1], 1), "only under checkify")
    return jnp.log(x[1:])


@every_target
def test_check_fails_as_the_original(target):
    generated = quietly_saved(checked, X, target=target)
    assert_same(generated(X + np.float32([0, 1, 2, 0])), checked(X + np.float32([0, 1, 2, 0])))
    with pytest.raises(Exception, match="is too large"):
        generated(X + 2)


def test_check_can_be_functionalised():
    generated = checkify.checkify(quietly_saved(checked, X))
    for x in (X, X + 2, X + 0.5):
        assert generated(x)[0].get() == checkify.checkify(checked)(x)[0].get()


@every_target
def test_checkified_function_gives_its_error(target):
    fn = checkify.checkify(checked, checkify.user_checks | checkify.nan_checks)
    compiled = unjax.trace(fn, X).compile(target)
    for x in (X, X + 2, X * X * 0.5):
        (error, value), (expected_error, expected) = compiled(x), fn(x)
        assert error.get() == expected_error.get()
        assert_same(value, expected)


@every_target
def test_tokens(target):
    def fn(x):
        token = lax.after_all(lax.create_token(), lax.create_token())
        return x + 1, token

    assert_same(quietly_saved(fn, X, target=target)(X)[0], X + 1)


def test_foreign_call_lowers_the_same():
    def fn(x):
        square = jnp.outer(x, x)
        call = jax.ffi.ffi_call(
            "name with spaces",
            [square, x],
            has_side_effect=True,
            input_layouts=[(1, 0)],
            output_layouts=[(1, 0), None],
            input_output_aliases={0: 0},
        )
        nested = {"inner": np.uint8(3), "mode": "fast"}
        return call(square, a=np.float32(0.1), b=2, c=0.1, table=np.arange(3), **{"in": nested})

    def call_line(function):
        lines = jax.jit(function).lower(X).as_text().splitlines()
        return [line.partition("{")[2] for line in lines if "custom_call" in line]

    assert call_line(quietly_saved(fn, X)) == call_line(fn) != []
    with pytest.raises(unjax.UnsupportedPrimitiveError, match="only XLA can call"):
        unjax.trace(fn, X).source("numpy")


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_ffi_example():
    example = import_file(ROOT / "examples" / "ffi" / "decay.py")
    signal, value, gradient = example.main()
    lags = np.arange(16)[:, None] - np.arange(16)
    weights = np.tril(example.RATE ** np.abs(lags)).astype(np.float32)
    plain = jax.value_and_grad(lambda signal: jnp.log1p(signal**2 @ weights.T).mean())
    assert_same((value, gradient), plain(signal))
    saved = saved_function(unjax.trace(example.loudness, X))
    assert_transforms_alike(saved, Case(example.loudness, ("grad", "second", "vmap")))


def heard(log, x):
    """Effects on values that carry no gradient, which every transformation allows."""
    frozen = lax.stop_gradient(x)
    jax.debug.callback(lambda v: log.append(("debug", v.tolist())), x * 2, ordered=True)
    io_callback(lambda v: log.append(("io", v.tolist())), None, frozen)
    return x * x * jax.pure_callback(np.cos, LIKE_X, frozen, vmap_method="sequential")


@pytest.mark.parametrize("transform", ALL)
def test_effects_happen_as_in_the_original_under(transform, capsys):
    def effects_of(fn):
        log.clear()
        values = jax.block_until_ready(transformed(fn, [transform])(X))
        jax.effects_barrier()
        by_kind = sorted(log, key=lambda entry: entry if entry[0] == "io" else entry[:1])
        return values, (by_kind, capsys.readouterr().out)

    def fn(x):
        return heard(log, chatty(x))

    log = []
    (got, effects), (expected, wanted) = map(effects_of, (unjax.trace(fn, X).compile(), fn))
    assert_same(got, expected)
    assert effects == wanted and all(wanted)


@pytest.mark.parametrize("transform", ALL)
def test_checks_fail_as_in_the_original_under(transform):
    functions = [
        checkify.checkify(transformed(fn, [transform]))
        for fn in (quietly_saved(checked, X), checked)
    ]
    for x in (X * X / 8, X * X + 2):
        (error, got), (expected_error, expected) = (fn(x) for fn in functions)
        assert (error.get() is None) == (x[0] < 1)
        assert str(error.get()) == str(expected_error.get())
        assert_same(got, expected)


def test_checkified_function_transforms_as_the_original():
    def fn(x):
        return checkify.checkify(checked, checkify.all_checks)(x * x + 0.5)[1]

    assert_transforms_alike(quietly_saved(fn, X), Case(fn))
