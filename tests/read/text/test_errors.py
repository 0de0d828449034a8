"""A bad text gets one message, with the cause and the place."""

import numpy as np
import pytest

import unjax
from tests.read.text.helpers import PRINTED, quietly, refusal
from tests.support import TARGETS
from unjax.read.text import limits, pasted, read_text

WHOLE = """{ lambda ; a:f32[2,3] b:i32[]. let
    c:f32[2,3] = sin a
    d:f32[3] = reduce_sum[axes=(0,)] c
    e:f32[3] = mul d 2.0:f32[]
  in (e,) }"""


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    c:f32[2,3] = sin a", "    ...", "line 2, column 5: part of the jaxpr is left out"),
        ("    c:f32[2,3] = sin a", "    [...]", "line 2, column 5: part of the jaxpr is left out"),
        ("    c:f32[2,3] = sin a", "    and many more", "line 2, column 5: `and` is not a var"),
        ("    c:f32[2,3] = sin a\n", "", "line 2, column 38: `c` is not a variable"),
        ("[axes=(0,)]", "[...]", "line 3, column 27: part of the jaxpr is left out"),
        ("axes=(0,)", "axes=...", "line 3, column 32: part of the jaxpr is left out"),
        ("axes=(0,)", "axes=(0,) …", "line 3, column 37: part of the jaxpr is left out"),
        ("axes=(0,)", "axes=(0,) axes=(1,)", "line 3, column 37: the parameter axes is given tw"),
        ("axes=(0,)", "axes=print(1)", "line 3, column 16: parameter axes of reduce_sum"),
        ("axes=(0,)", "axes=(0,) sneaky=1", "reduce_sum, at line 3: its parameter 'sneaky'"),
        (" b:i32[].", " ... .", "line 1, column 23: part of the jaxpr is left out"),
        ("(e,)", "(e, ...)", "line 5, column 10: part of the jaxpr is left out"),
        ("(e,)", "(z,)", "line 5, column 7: `z` is not a variable"),
        ("d:f32[3]", "d:f32[4]", "line 3, column 16: reduce_sum gives f32[3] here, not f32[4]"),
        ("c:f32[2,3] = sin", "c:i32[2,3] = copy", "line 2, column 18: copy gives f32[2,3] here"),
        ("mul d 2.0:f32[]", "mul d b", "line 4, column 16: mul cannot take (f32[3], i32[])"),
        ("2.0:f32[]", "2.0:f32[3]", "a literal cannot be of type f32[3]"),
        ("2.0:f32[]", "300:u8[]", "the literal 300 is no value of type u8"),
        ("sin a", "frobnicate a", "frobnicate, at line 2"),
        ("sin a", "jit[name=g jaxpr=g] a", "line 2, column 35: the shared jaxpr `g` is not def"),
        ("a:f32[2,3]", "a:Box{f32[]}", "line 1, column 12: `Box{f32[]}` is not the type of an"),
    ],
)
def test_message(old, new, message):
    assert old in WHOLE
    assert message in refusal(WHOLE.replace(old, new))


@pytest.mark.parametrize("name", ["0.8.3/nested_jit", "0.4.13/shard_map_collectives"])
def test_a_text_cut_anywhere_is_refused(name):
    text = (PRINTED / f"{name}.jaxpr").read_text()
    for end in range(text.index("lambda") + len("lambda"), len(text), 3):
        assert "^" in refusal(text[:end])


def test_a_cut_is_named():
    assert refusal(WHOLE[: WHOLE.index("    e:")]).startswith("line 3, column 39: the text is cut")


def test_an_inner_jaxpr_is_not_taken_for_a_text_whose_beginning_is_lost():
    text = (PRINTED / "0.4.13" / "pmap_collectives.jaxpr").read_text()
    assert "beginning is missing" in refusal(text.split("\n", 2)[2])


@pytest.mark.parametrize("text", ["", "hello", b"\x89PNG\r\n\x1a\n\0\0", '{"cells": [1, {}]}'])
def test_no_jaxpr(text):
    assert "holds no jaxpr" in refusal(text)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": ["f32[2,3]"]}, "1 inputs were given, for 2 arguments"),
        ({"inputs": ["f32[3,2]", "i32[]"]}, "the text says f32[2,3], but the input is f32[3,2]"),
        ({"inputs": [[1], "i32[]"]}, "an input is a list"),
        ({"jax_version": "latest"}, "not a JAX version"),
    ],
)
def test_wrong_options(options, message):
    assert message in refusal(WHOLE, **options)


def test_a_message_holds_no_control_characters():
    assert "\x1b" not in refusal(WHOLE.replace("sin a", "sin a \x1b]0;title\x07"))


def test_a_warning_is_given_once_with_its_places():
    relu = "{}:f32[] = custom_jvp_call[name=relu\x07 call_jaxpr=g jvp=jvp] a\n"
    equations = "".join(map(relu.format, "bcdef"))
    text = f"let g = {jaxpr('b:f32[] = abs a')} in\n{jaxpr(equations)}"
    (warning,) = read_text(text).warnings
    assert warning.startswith("line 2, line 3, line 4 and 2 more: the custom_jvp rule of relu ")


def call(body, operand="a", result="b"):
    return f"{result}:f32[] = jit[name=g jaxpr={body}] {operand}"


def jaxpr(*equations, result="b"):
    return f"{{ lambda ; a:f32[]. let {'; '.join(equations)} in ({result},) }}"


def with_shared(levels, body):
    """Each shared jaxpr is `body` of the name of the one before it."""
    lets = [f"let g{n + 1} = {body(f'g{n}')} in" for n in range(levels)]
    return "\n".join([f"let g0 = {jaxpr('b:f32[] = sin a')} in", *lets, body(f"g{levels}")])


def test_nesting_is_limited():
    text = jaxpr("b:f32[] = sin a")
    for _ in range(limits.MAX_NESTING):
        text = jaxpr(call(text))
    assert "nest deeper than the limit" in refusal(text)
    assert "nest deeper than the limit" in refusal(with_shared(2000, lambda g: jaxpr(call(g))))
    assert "nest deeper than the limit" in refusal(WHOLE.replace("(0,)", "(" * 100_000))


@pytest.mark.parametrize("target", TARGETS)
def test_nesting_up_to_the_limit_works(target):
    text = jaxpr("b:f32[] = sin a")
    for _ in range(limits.MAX_NESTING - 1):
        text = jaxpr(f"b:f32[] = scan[jaxpr={text} length=2 num_carry=1 num_consts=0] a")
    assert "sin" in unjax.parse(text).source(target)


def test_expansion_is_limited():
    doubling = with_shared(40, lambda g: jaxpr(call(g), call(g, "b", "c"), result="c"))
    assert "expands past the limit" in refusal(doubling)


def test_a_shared_jaxpr_cannot_hold_itself():
    assert "holds itself" in refusal(f"let g = {jaxpr(call('g'))} in {jaxpr(call('g'))}")


def test_sizes_are_limited(monkeypatch):
    assert "more elements than the limit" in refusal(WHOLE.replace("2,3", f"{2**40},{2**40}"))
    assert "the limit is 64" in refusal(WHOLE.replace("2,3", ",".join("1" * 65)))
    monkeypatch.setattr(pasted, "MAX_CHARACTERS", 100)
    assert "longer than the limit" in refusal(WHOLE)


def test_a_mapped_axis_is_checked_before_anything_of_its_size_is_made():
    text = f"""{{ lambda ; a:f32[2]. let
        b:f32[2] = xla_pmap[axis_name=i axis_size=2 in_axes=(0,) out_axes=({2**60},)
          call_jaxpr={{ lambda ; c:f32[]. let in (c,) }}] a
      in (b,) }}"""
    assert "rank 1" in refusal(text)


def test_an_axis_too_long_for_its_indices():
    program = quietly(
        unjax.parse,
        f"""{{ lambda ; a:f32[{2**31}] i:i32[]. let
        r:Ref{{f32[{2**31}]}} = new_ref a
        b:f32[2] <- r[i:i+2]
      in (b,) }}""",
    )
    with pytest.raises(unjax.UnjaxError, match="2147483648 does not fit in int32"):
        program.source("c")


@pytest.mark.parametrize("target", ["numpy", "c"])
def test_writing_to_an_empty_reference_is_no_error(target):
    text = "{ lambda ; r:Ref{f32[2,0]} a:f32[2,0]. let r[...] <- a in (a,) }"
    empty = np.zeros((2, 0), np.float32)
    assert unjax.parse(text).compile(target)(empty.copy(), empty).shape == (2, 0)
