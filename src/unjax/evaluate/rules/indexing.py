"""Reading and writing at computed positions, in NumPy."""

from functools import partial

import numpy as np

from unjax.evaluate.terms import Owned, Rule, Term, bare, call, cast, dtype_of, unless, wide
from unjax.ir import Eqn, Shape
from unjax.runtime.numpy import indexing as helpers

COMBINERS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
}


def read_window(eqn: Eqn, x: Term, *starts: Term, wrap: bool | None = None) -> Term:
    if not starts:
        return x
    sizes = eqn.attrs["slice_sizes"]
    return call(helpers.dynamic_slice, x, tuple(map(bare, starts)), sizes, wrap=wrap)


def write_window(_: Eqn, x: Term, update: Term, *starts: Term, wrap: bool | None = None) -> Term:
    if not starts:
        return update
    return call(helpers.dynamic_update_into, Owned(x), update, tuple(map(bare, starts)), wrap=wrap)


def native_index(indices: Term) -> Term:
    return cast(indices, dtype_of(indices), wide(dtype_of(indices)))


def _with_data_axis(axes: Shape, x: Term) -> Shape:
    """The axes of a window, to which a key's data axis belongs."""
    return (*axes, *range(x.type.ndim, len(x.type.storage_shape)))


def _gather(eqn: Eqn, x: Term, indices: Term) -> Term:
    attrs = eqn.attrs
    batching = dict(zip(attrs["operand_batching_dims"], attrs["start_indices_batching_dims"]))
    return call(
        helpers.gather,
        x,
        native_index(indices),
        indexed=attrs["start_index_map"],
        sizes=attrs["slice_sizes"] + dtype_of(x).key_shape,
        collapsed=unless(attrs["collapsed_slice_dims"], ()),
        offsets=unless(_with_data_axis(attrs["offset_dims"], eqn.output), ()),
        batching=batching or None,
        fill=bare(attrs["fill_value"]) if attrs["mode"] == "fill" else None,
    )


def _scatter(eqn: Eqn, x: Term, indices: Term, updates: Term) -> Term:
    attrs = eqn.attrs
    batching = dict(zip(attrs["operand_batching_dims"], attrs["scatter_indices_batching_dims"]))
    combine: Term = COMBINERS.get(attrs["combine"])
    if attrs["apply"] is not None:
        combine = call(helpers.Combiner, attrs["apply"])
    dtype = dtype_of(x)
    # XLA accumulates narrow floats in float32.
    inner = wide(dtype) if attrs["combine"] in COMBINERS else dtype
    scattered = call(
        helpers.scatter_into,
        Owned(x) if inner is dtype and x.type.shape else call(np.array, x, inner),
        native_index(indices),
        cast(updates, dtype, inner),
        indexed=attrs["scatter_dims_to_operand_dims"],
        inserted=unless(attrs["inserted_window_dims"], ()),
        windows=unless(_with_data_axis(attrs["update_window_dims"], updates), ()),
        batching=batching or None,
        clip=attrs["mode"] == "clip" or None,
        combine=combine,
    )
    return cast(scattered, inner, dtype)


RULES: dict[str, Rule] = {
    "dynamic_slice": partial(read_window, wrap=False),
    "dynamic_update_slice": partial(write_window, wrap=False),
    "gather": _gather,
    "scatter": _scatter,
}
