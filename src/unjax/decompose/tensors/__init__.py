"""Decompositions for a tensor library, which lacks some element types and XLA's general forms.

They come before the usual ones, and each returns None where it has nothing to add.
"""

from collections.abc import Mapping

from unjax.decompose.rule import Decomposition
from unjax.decompose.tensors import elementwise, indexing, random, shape, windows

FOR_TENSORS: Mapping[str, Decomposition] = {
    **elementwise.DECOMPOSITIONS,
    **shape.DECOMPOSITIONS,
    **indexing.DECOMPOSITIONS,
    **windows.DECOMPOSITIONS,
    **random.DECOMPOSITIONS,
}
