"""Primitives and parameters of releases that are too old to be among the stored runs."""

import numpy as np
import pytest

from tests.read.text.helpers import f32, i32, run
from tests.support import assert_same
from unjax.read.text import read_text

V, M = f32(0.5, -1.5, 2.5), np.arange(6, dtype=np.float32).reshape(2, 3)
ADD = "{ lambda  ; a b.\n let c = add a b\n in (c,) }"
NEGATE = "{ lambda  ; a.\n let b = neg a\n in (b,) }"
SUBTRACT = ADD.replace("add", "sub")
RUNNING_SUM = "{ lambda  ; a b.\n let c = add a b\n in (c, a) }"

# The equations of a jaxpr that takes a = V and b = M, and what they leave in z.
CASES = {
    "select": ("c = gt a 0.0\n d = neg a\n z = select c a d", np.abs(V)),
    "tie_in": ("c = tie_in a 2.0\n z = mul a c", V * 2),
    "id": ("z = id a", V),
    "broadcast": ("z = broadcast[ sizes=(2,) ] a", np.stack([V, V])),
    "dot": ("z = dot[ precision=None ] b a", M @ V),
    "shapes": (
        "c = reshape[ dimensions=None\n new_sizes=(6,)\n old_sizes=(2, 3) ] b\n"
        "z = reduce_sum[ axes=(0,)\n input_shape=(6,) ] c",
        M.sum(),
    ),
    "old_dtype": (
        "z = convert_element_type[ new_dtype=<class 'numpy.int32'>\n old_dtype=float32 ] a",
        i32(0, -1, 2),
    ),
    "round": ("z = round a", f32(1, -2, 3)),
    "numbered enum": ("z = round[ rounding_method=1 ] a", f32(0, -2, 2)),
    "same padding": (
        "z = reduce_window_sum[ input_shape=(3,)\n padding=PaddingType.SAME\n"
        " window_dimensions=(2,)\n window_strides=(1,) ] a",
        f32(-1, 1, 2.5),
    ),
    "xla_call": (f"z = xla_call[ backend=None\n call_jaxpr={NEGATE}\n name=g ] a", -V),
    "call of 2019": (
        "c = neg a\n z = xla_call[ device_assignment=None ] a\n"
        " { lambda  ; b ; a.\n let c = sub a b\n in [c] } [  ; c ]",
        V * 2,
    ),
    "remat_call": (f"z = remat_call[ call_jaxpr={NEGATE}\n concrete=False\n name=g ] a", -V),
    "cond, true": (
        f"z = cond[ false_jaxpr={NEGATE}\n true_jaxpr={SUBTRACT} ] True a 1.0 a",
        V - 1,
    ),
    "cond, false": (
        f"c = add a a\n z = cond[ false_jaxpr={NEGATE}\n true_jaxpr={SUBTRACT} ] False a 1.0 c",
        V * -2,
    ),
    "cond, shared operands": (
        f"z = cond[ false_jaxpr={SUBTRACT}\n true_jaxpr={ADD} ] False a 1.0",
        V - 1,
    ),
    "backward scan": (
        f"_ z = scan[ forward=False\n jaxpr={RUNNING_SUM}\n length=3\n linear=(False, False)\n"
        " num_carry=1\n num_consts=0 ] 0.0 a",
        f32(1, 2.5, 0),
    ),
    "scan over units": (
        "_ z _ = scan[ jaxpr={ lambda ; a b c.\n let d = add a b\n in (d, d, *) }\n length=3\n"
        " num_carry=1\n num_consts=0\n reverse=False ] 0.0 a *",
        np.cumsum(V),
    ),
    "zeros_like": ("z = zeros_like b", M * 0),
    "initial value": (
        "c = convert_element_type[ new_dtype=uint8 ] b\n z = reduce[ consts=()\n dimensions=(0,)\n"
        f" jaxpr={ADD} ] c 0",
        M.sum(0).astype(np.uint8),
    ),
    "unit": ("z = xla_call[ call_jaxpr={ lambda ; a b.\n let \n in (b,) } ] * a", V),
}


@pytest.mark.parametrize("name", CASES)
def test_old_form(name):
    equations, expected = CASES[name]
    assert_same(run(f"{{ lambda  ;  ; a b.\n  let {equations}\n  in [z] }}", V, M), expected)


def test_a_unit_among_the_results_is_none():
    assert run("{ lambda  ; a.\n  let \n  in (*, a) }", np.int32(3)) == (None, 3)


def test_the_default_platform():
    text = """{ lambda ; . let
        a:i32[] = platform_index[has_default=True platforms=(('tpu',), ('cuda',))]
      in (a,) }"""
    assert_same(run(text), np.int32(2))


def test_a_text_that_is_clearly_old_gets_the_old_random_bits():
    text = """{ lambda ; a:key<fry>[]. let
        b:key<fry>[2] = random_split[count=2] a
        c:u32[2,2] = random_unwrap b
      in (c,) }"""
    old_split_of_zero = np.array([[4146024105, 967050713], [2718843009, 1272950319]], np.uint32)
    assert_same(run(text, np.zeros(2, np.uint32)), old_split_of_zero)
    assert "before 0.5" in read_text(text).warnings[0]
