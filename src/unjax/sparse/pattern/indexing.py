"""Facts through operations that move elements.

Where each element goes is found by running the operation on positions. An index that is not known
may take any value along its own axis, and leaves the other axes exact.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unjax.evaluate import evaluate_eqn
from unjax.evaluate.interpreter import Array
from unjax.ir import Const, Eqn, Shape, Type, Var, dtypes
from unjax.ops.builder import Builder
from unjax.sparse.pattern.facts import (
    EXACT,
    NOTHING,
    UNKNOWN,
    VANISHING,
    Facts,
    Sources,
    assembled,
    union_function,
    united,
    united_along,
)

Windows = Mapping[int, int]  # For each axis whose index is not known, the length of the window.
_OUTSIDE = -1


def positions_through(eqn: Eqn) -> list[Array]:
    """For each element of each result, its position in all the operands, laid end to end."""
    ends = np.cumsum([x.type.size for x in eqn.inputs], dtype=np.int64)
    numbered = [end - x.type.size + _positions(x.type.shape) for x, end in zip(eqn.inputs, ends)]
    return _run(eqn.op, numbered, eqn.attrs)


def moved(eqn: Eqn, operands: Sequence[Facts], positions: Array) -> Facts:
    def pick(*arrays: Array) -> Array:
        flat = arrays[0] if len(arrays) == 1 else np.concatenate([x.ravel() for x in arrays])
        return np.asarray(flat.take(positions), flat.dtype)

    return assembled(operands, [x.type for x in eqn.inputs], pick)


def _positions(shape: Shape) -> Array:
    return np.arange(math.prod(shape), dtype=np.int64).reshape(shape)


def _run(op: str, arrays: Sequence[Array], attrs: Mapping[str, Any]) -> list[Array]:
    builder = Builder()
    builder.emit_all(op, [Var(Type(dtypes.from_numpy(x.dtype), x.shape)) for x in arrays], attrs)
    return evaluate_eqn(builder.eqns[0], arrays)


def _window_at(starts: Sequence[Facts], shape: Shape, sizes: Shape) -> tuple[Any, Windows]:
    """The slices of a window, which is at 0 where its start is not known."""
    slices, loose = [], {}
    for axis, (start, length, size) in enumerate(zip(starts, shape, sizes)):
        value = start.exactly()
        if value is None and size < length:
            loose[axis] = size
        begin = 0 if value is None else min(max(int(value), 0), length - size)
        slices.append(slice(begin, begin + size))
    return (*slices, ...), loose


def _known_indices(eqn: Eqn, indices: Facts, axes: Shape, sizes: Shape) -> tuple[Array, Windows]:
    """The same for the indices of a gather or a scatter."""
    _, values, certainty = indices.filled(eqn.inputs[1].type)
    is_known = (certainty == EXACT).all(tuple(range(values.ndim - 1)))
    loose = {axis: sizes[axis] for axis, known in zip(axes, is_known) if not known}
    return np.where(is_known, values, np.zeros_like(values)), loose


def _read_anywhere(x: Facts, loose: Windows) -> Facts:
    """The window at 0 gets the sources of every window."""
    sources = x.sources
    for axis, size in loose.items() if sources is not None else ():
        assert sources is not None
        windows = sliding_window_view(sources, sources.shape[axis] - size + 1, axis)
        first = united_along(windows, [sources.ndim])
        sources = np.concatenate([first, np.split(sources, [size], axis)[1]], axis)
    return Facts(sources) if loose else x


def _written_anywhere(sources: Array, loose: Windows) -> Array:
    """Every window gets the sources of the one at 0."""
    for axis, size in loose.items():
        rows, spread = np.moveaxis(sources, axis, 0), np.full_like(sources, NOTHING)
        into, union = np.moveaxis(spread, axis, 0), union_function()
        for at in range(size):
            reached = into[at : at + len(rows) - size + 1]
            union(reached, rows[at : at + 1], out=reached)
        sources = spread
    return sources


def dynamic_slice(eqn: Eqn, x: Facts, *starts: Facts) -> Facts:
    window, loose = _window_at(starts, eqn.inputs[0].type.shape, eqn.attrs["slice_sizes"])
    return _read_anywhere(x, loose).map(lambda array: array[window])


def dynamic_update_slice(eqn: Eqn, x: Facts, update: Facts, *starts: Facts) -> Facts:
    types = [atom.type for atom in eqn.inputs[:2]]
    window, loose = _window_at(starts, types[0].shape, types[1].shape)

    def write(whole: Array, part: Array) -> Array:
        whole = whole.copy()
        whole[window] = part
        return whole

    if not loose:
        return assembled([x, update], types, write)
    written = assembled([Facts(), Facts(update.sources)], types, write).sources
    spread = None if written is None else _written_anywhere(written, loose)
    return Facts(united([x.sources, spread], types[0].shape))


def gather(eqn: Eqn, x: Facts, indices: Facts) -> Facts:
    attrs, type = eqn.attrs, eqn.inputs[0].type
    known, loose = _known_indices(eqn, indices, attrs["start_index_map"], attrs["slice_sizes"])
    fill = attrs["fill_value"]
    outside = Const.of(type.size, dtypes.I64)
    (positions,) = _run("gather", [_positions(type.shape), known], {**attrs, "fill_value": outside})

    def pick(whole: Array, filler: Array) -> Array:
        return np.asarray(np.append(whole, filler).take(positions), whole.dtype)

    filler = Facts() if loose or fill is None else Facts.of_constant(fill.value)
    return assembled([_read_anywhere(x, loose), filler], [type, Type(type.dtype)], pick)


def scatter(eqn: Eqn, x: Facts, indices: Facts, updates: Facts) -> Facts:
    type, combine = eqn.output.type, eqn.attrs["combine"]
    targets, loose = _targets(eqn, indices)
    lands = targets != _OUTSIDE
    targets, landing = targets[lands], updates.map(lambda array: array[lands])
    sources, values, certainty = (array.flatten() for array in x.filled(type))
    if combine == "set" and not loose:
        sources[targets] = NOTHING
    if landing.sources is not None:
        written = np.full(type.size, NOTHING) if loose else sources
        _add_at(written, targets, landing.sources)
        if loose:
            spread = _written_anywhere(written.reshape(type.shape), loose)
            sources = union_function()(sources, spread.ravel())
    _, new, known = landing.filled(Type(type.dtype, targets.shape))
    if combine == "set" and not loose:
        values[targets], certainty[targets] = new, EXACT
        np.minimum.at(certainty, targets, np.where(values[targets] == new, known, UNKNOWN))
    elif combine in ("add", "sub") and not loose:
        np.minimum.at(certainty, targets, np.where(landing.zeros(targets.shape), known, UNKNOWN))
        certainty[(certainty == VANISHING) & (values != 0)] = UNKNOWN
    else:
        certainty[slice(None) if loose else targets] = UNKNOWN
    has_sources = x.sources is not None or updates.sources is not None
    found = Facts(sources if has_sources else None, *[values, certainty] * bool(certainty.any()))
    return found.map(lambda array: array.reshape(type.shape))


def _add_at(sources: Array, targets: Array, updates: Array) -> None:
    """All that go to one position are united at once, so that the time stays linear."""
    groups: dict[int, list[Sources]] = {}
    for target, each in zip(targets.tolist(), updates.tolist()):
        groups.setdefault(target, []).append(each)
    for target, sets in groups.items():
        sources[target] = sources[target].union(*sets)


def _targets(eqn: Eqn, indices: Facts) -> tuple[Array, Windows]:
    """The position that each update goes to: that which the matching gather reads."""
    attrs, (x, _, updates) = eqn.attrs, (atom.type for atom in eqn.inputs)
    single = (*attrs["inserted_window_dims"], *attrs["operand_batching_dims"])
    lengths = iter(updates.shape[axis] for axis in attrs["update_window_dims"])
    sizes = tuple(1 if axis in single else next(lengths) for axis in range(x.ndim))
    known, loose = _known_indices(eqn, indices, attrs["scatter_dims_to_operand_dims"], sizes)
    reading = {
        "offset_dims": attrs["update_window_dims"],
        "collapsed_slice_dims": attrs["inserted_window_dims"],
        "start_index_map": attrs["scatter_dims_to_operand_dims"],
        "operand_batching_dims": attrs["operand_batching_dims"],
        "start_indices_batching_dims": attrs["scatter_indices_batching_dims"],
        "slice_sizes": sizes,
        "mode": "clip" if attrs["mode"] == "clip" else "fill",
        "fill_value": Const.of(_OUTSIDE, dtypes.I64),
    }
    return _run("gather", [_positions(x.shape), known], reading)[0], loose
