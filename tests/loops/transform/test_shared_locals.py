"""The pieces of a loop that is cut at its edges hold the same local buffers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.cases.large_programs import large_program
from tests.harness.standalone import assert_sound


def counting(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.mark.parametrize("shape", [(17, 9), (33, 9), (64, 9), (100, 12), (100, 20), (64, 64)])
def test_padding_with_the_edge(shape):
    assert_sound(lambda x: jnp.pad(x, 1, mode="edge"), counting(*shape), tolerance=0)


def test_both_pieces_of_a_concatenation_go_in_blocks_of_rows():
    def peaks(x):
        return jax.nn.standardize(jnp.concatenate([x, x * 2]), 1).max(1)

    assert_sound(peaks, np.sin(counting(40, 12)))


def test_a_piece_that_never_reads_a_local_does_not_fill_it():
    fn, args = large_program(1813)  # Its last block of rows lies beyond a scattered diagonal.
    assert_sound(fn, *args)
