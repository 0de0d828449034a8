"""Reading and writing at computed positions, in NumPy."""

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


def _dynamic_slice(eqn: Eqn, x: Term, *starts: Term) -> Term:
    if not starts:
        return x
    return call(helpers.dynamic_slice, x, tuple(map(bare, starts)), eqn.attrs["slice_sizes"])


def _dynamic_update_slice(eqn: Eqn, x: Term, update: Term, *starts: Term) -> Term:
    if not starts:
        return update
    return call(helpers.dynamic_update_into, Owned(x), update, tuple(map(bare, starts)))


def _native(indices: Term) -> Term:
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
        _native(indices),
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
        Owned(x) if inner is dtype else cast(x, dtype, inner),
        _native(indices),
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
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "gather": _gather,
    "scatter": _scatter,
}
