"""Writes `stack`, `unstack`, `split` and `tile` with simpler operations that move elements.

split(x, sizes=(2, 3))   ->   x[0:2], x[2:5]
"""

from itertools import accumulate, chain, pairwise

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, formulas
from unjax.ir import Shape


def _split(x: Value, *, sizes: Shape, axis: int) -> list[Value]:
    return [x.along(axis, slice(*span)) for span in pairwise(accumulate(sizes, initial=0))]


def _tile(x: Value, *, reps: Shape) -> Value:
    copies = x.broadcast_to(list(chain(*zip(reps, x.shape))), range(1, 2 * x.ndim, 2))
    return copies.reshape([count * size for count, size in zip(reps, x.shape)])


DECOMPOSITIONS = formulas(
    {
        "stack": lambda *parts, axis: xp.stack(parts, axis),
        "unstack": lambda x, axis: [x.along(axis, index) for index in range(x.shape[axis])],
        "split": _split,
        "tile": _tile,
    }
)
