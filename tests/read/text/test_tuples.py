"""The tuples of early 2019, which `pack` makes and `(a b) = ...` opens."""

import numpy as np
import pytest

from tests.read.text.helpers import f32, refusal, run
from tests.support import assert_same

A, B = f32(0.5, -1.5), f32(2, 3)
SWAPPING_CALL = """xla_call c
    { lambda  ;  ; a.
      let (b c) = id a
          d = neg c
          e = pack d b
      in e } [  ;  ]"""

# The equations of a jaxpr that takes a = A and b = B, and what they leave in z.
CASES = {
    "opened again": ("c = pack a b\n (d e) = id c\n z = sub d e", A - B),
    "one part": ("c = pack a\n (d) = id c\n z = tanh d", np.tanh(A)),
    "a result": ("c = neg a\n z = pack c b", (-A, B)),
    "nested": ("c = pack a b\n d = pack b c\n (e f) = id d\n (g h) = id f\n z = sub e g", B - A),
    "a literal": ("c = pack a 2.0\n (d e) = id c\n z = mul d e", A * 2),
    "through a call": (f"c = pack a b\n z = {SWAPPING_CALL}", (-B, A)),
    "opened by a call": (f"c = pack a b\n (d e) = {SWAPPING_CALL}\n z = sub d e", -B - A),
}


def text_of(equations):
    return f"{{ lambda  ;  ; a b.\n  let {equations}\n  in z }}"


@pytest.mark.parametrize("name", CASES)
def test_tuples_are_taken_apart(name):
    equations, expected = CASES[name]
    assert_same(run(text_of(equations), A, B), expected)


def test_a_tuple_parameter_takes_one_argument_for_each_part():
    text = "{ lambda  ;  ; a b.\n let (c d) = id a\n e = sub c d\n f = mul e b\n in f }"
    assert_same(run(text, A, B, A), (A - B) * A)


@pytest.mark.parametrize(
    ("equations", "cause"),
    [
        ("c = pack a b\n z = sin c", "line 3, column 6: a tuple stands where an array is needed"),
        ("c = pack a b\n (d e z) = id c", "line 3, column 12: id has 2 values here, not 3"),
    ],
)
def test_a_misused_tuple_is_refused(equations, cause):
    assert cause in refusal(text_of(equations), inputs=(A, B))


def test_tuples_that_double_at_each_step_are_refused():
    steps = "\n".join(f"v{n + 1} = pack v{n} v{n}" for n in range(60))
    assert "past the limit" in refusal(text_of(f"v0 = neg a\n{steps}\nz = id v60"), inputs=(A, B))
