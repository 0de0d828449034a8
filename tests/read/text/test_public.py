"""Jaxprs from public repositories, each with a status in `index.tsv`."""

import csv

import numpy as np
import pytest

import unjax
from tests.read.text.helpers import f32, i32, quietly, refusal, run
from tests.support import SHARED, assert_same, needs_shared

pytestmark = needs_shared
PUBLIC = SHARED / "printed" / "public"

X, V, M = np.float32(0.75), f32(0.5, -1, 2), np.arange(9, dtype=np.float32).reshape(3, 3)
R = np.arange(16, dtype=np.float32)
# The arguments of each untyped text, and what it computes, worked out from reading it.
UNTYPED = {
    "001": ((V, M, V * 2, V * 3), (M @ (V * 3) + V * 2 + V, V * 3)),
    "002": ((X,), np.arctanh(np.log(X))),
    "003": ((X,), X + 1 + X),
    "005": ((R * 3, R * 2, R, np.int32(4)), R * 3 + 4 * (R * 3 + R)),
    "006": ((V[None], V[None] * 2, X), (X + V + V * 2)[None] / (V * 2)),
    "008": ((R, np.int32(4)), R + 1 + 4 * (3 + R)),
    "009": ((R, X), (np.sum(R + X), np.cumsum(R + X) - (R + X))),
    "010": ((X,), X + 1 + X),
    "011": ((X,), f32(X + X + X - 2)),
    "012": ((X, X * 2), (np.cos(X) * np.tanh(X * 2) + 2, -np.tanh(X * 2) * np.sin(X))),
    "013": ((X,), 1 - np.tanh(X) ** 2),
    "014": ((X,), 1 / (1 + np.exp(-X))),
    "015": ((M, V), (M + 1) @ (V + 1)),
}
CAUSES = {
    "007": "id_tap, at line 3",
    "036": "rms_norm_fwd, at line 15",
    "050": "fft_wrapper, at line 18",
    "051": "qalloc, at line 4",
    "052": "line 5, column 1",
    "069": "line 10, column 13",
    "072": "program_id, at line 2",
    "074": "line 4, column 5",
    "081": "line 4, column 61",
}
SYMBOLIC = "022"
TOO_LARGE_TO_RUN = ("030", "034", "035", "038", "049")
ON_MORE_THAN_FOUR_DEVICES = ("032", "033", "063", "070")


def numbers(*statuses):
    if not PUBLIC.is_dir():
        return []
    with open(PUBLIC / "index.tsv", encoding="utf-8") as index:
        rows = csv.DictReader(index, delimiter="\t")
        return [row["file"][:3] for row in rows if row["status"] in statuses]


def text(number):
    (path,) = PUBLIC.glob(f"{number}-*")
    return path.read_bytes()


@pytest.mark.parametrize("number", numbers("untyped"))
def test_untyped(number):
    args, expected = UNTYPED[number]
    assert_same(run(text(number), *args, target="jax"), expected)
    assert "--arg" in refusal(text(number))


@pytest.mark.parametrize("number", sorted(CAUSES))
def test_refused(number):
    assert set(numbers("refuse")) <= set(CAUSES)
    assert CAUSES[number] in refusal(text(number))


@pytest.mark.parametrize("number", sorted(set(numbers("complete")) - {SYMBOLIC, "071"}))
def test_complete(number):
    program = quietly(unjax.parse, text(number))
    compile(quietly(program.source), number, "exec")
    if number not in TOO_LARGE_TO_RUN:
        args = program.example_args()
        got = quietly(program.compile, "numpy")(*args)
        if number not in ON_MORE_THAN_FOUR_DEVICES:
            narrow = b"bf16[" in text(number) or b"BF16" in text(number)
            assert_same(got, quietly(program.compile)(*args), 0.1 if narrow else 1e-3)


def test_symbolic_sizes_come_from_the_inputs():
    assert_same(run(text(SYMBOLIC), V, np.int32(2), i32(-1, 0), target="jax"), V[[2, 0]])


def test_a_kernel_body_writes_to_its_argument():
    scores, result = quietly(unjax.parse, text("071")).example_args()
    run(text("071"), scores, result)
    weights = np.exp(scores.astype(np.float32))
    assert_same(result, (weights / weights.sum(1, keepdims=True)).astype(result.dtype))


def test_a_checkpoint_name_is_an_identity():
    assert_same(run(text("080"), X), (np.sin(X), np.sin(X)))
