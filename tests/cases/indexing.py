import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tests.cases import Case, ints, normal

X, INDEX = normal(4, 3, 5), ints(0, -1, 2, 7, -9)


def reads(x, i):
    modes = [x.at[i].get(mode=mode) for mode in ("clip", "fill")]
    return (
        modes,
        x[i],
        x[:, i],
        x[i, :, i],
        x[1, :, i],
        x[i[:, None], i],
        x[:, 1:, i],
        x.at[i].get(mode="fill", fill_value=-1.0, wrap_negative_indices=False),
        x[np.array([2, 0])],
        jnp.take_along_axis(x[0], i[None] % 3, 0),
    )


def scalar_reads(x, i):
    picks = [(x[j], x[:, j], x[j, 1], lax.dynamic_slice(x, (j, 1, j), (2, 2, 2))) for j in i]
    return picks, jax.vmap(lambda row, j: row[j])(x, i[:4])


def writes(x, i):
    return (
        x.at[i].add(1.0),
        x.at[i[:3], :, 1].set(x[:3, :, 0]),
        x.at[i, :, i].max(x[0].T, mode="clip"),
        x.at[1:3, :, -1].multiply(2.0),
        x.at[i[1]].min(0.0),
        x.at[i[:3]].apply(jnp.exp),
        lax.dynamic_update_slice(x, x[:2, :2, :2], (i[1], i[3], 0)),
        lax.dynamic_update_slice_in_dim(x, x[1:], jnp.int32(-1), 0, allow_negative_indices=False),
        jax.ops.segment_sum(x[0].T, i, 3),
    )


def odd_index_types(x, i):
    return [x[i.astype(dtype)] for dtype in (np.int8, np.uint8, np.uint32)]


def windows(x, starts):
    numbers = lax.GatherDimensionNumbers((0, 2), (1,), (2, 0))
    taken = lax.gather(x, starts, numbers, (2, 1, 3), mode="fill")
    numbers = lax.ScatterDimensionNumbers((0, 2), (1,), (2, 0))
    return taken, lax.scatter_add(x, starts, jnp.nan_to_num(taken), numbers)


def wide_indices(x, i):
    raw = lax.gather(
        x, i[:, None], lax.GatherDimensionNumbers((1, 2), (0,), (0,)), (1, 3, 5), mode="clip"
    )
    return x[i[:3]], x.at[i[:3]].add(1.0), raw


CASES = {
    "reads": Case(reads, (X, INDEX)),
    "scalar_reads": Case(scalar_reads, (X, INDEX)),
    "writes": Case(writes, (X, INDEX)),
    "odd_index_types": Case(odd_index_types, (X, INDEX)),
    "windows": Case(windows, (X, ints(0, 1, 2, 2, 3, 0).reshape(3, 2))),
    "wide_indices": Case(wide_indices, (X, ints(1, -1, 9, 2**32 + 1, dtype=np.int64)), x64=True),
}
