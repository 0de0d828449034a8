"""Several terms in each pass over a row of sums."""

import numpy as np
import pytest

import unjax
from tests.support import assert_matches


@pytest.mark.parametrize("shape", [(10, 17), (47, 40), (7, 30, 50)])
def test_every_term_is_added_once(shape):
    rng = np.random.default_rng(0)
    w, x = (rng.integers(-9, 9, s).astype(np.float32) for s in (shape, shape[:-1]))
    program = assert_matches(lambda x, w: (x[..., None] * w).sum(-2), x, w, target="c")
    assert program.source("c").count("] += t") >= 4


def test_a_row_that_fits_in_registers_is_left_alone():
    program = unjax.trace(lambda x, w: x @ w, np.ones(40, "f"), np.ones((40, 12), "f"))
    assert program.source("c").count("] += t") == 1
