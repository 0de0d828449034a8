"""A time counts only if the results are right."""

import jax
import numpy as np

from unjax.check.closeness import coarse_tolerance
from unjax.ir import dtypes


def require_close(name, results, references):
    """Floats may differ by the coarse tolerance, relative to the largest element of a result."""
    pairs = zip(jax.tree.leaves(results), map(np.asarray, jax.tree.leaves(references)), strict=True)
    for got, expected in pairs:
        margin = coarse_tolerance([dtypes.from_numpy(expected.dtype)]) * np.abs(expected).max()
        np.testing.assert_allclose(got, expected, 0, margin, False, name, strict=True)
