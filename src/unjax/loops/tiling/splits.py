"""Finds the axes along which an equation can be computed a tile at a time.

dot(a[m, k], b[k, n])   ->   along m, along n, and along k with the results added up
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from unjax.ir import Atom, Eqn, Shape
from unjax.ops.reduce import CUMULATIVE, REDUCTIONS

Axes = tuple[int | None, ...]


class Split(NamedTuple):
    """One axis of the work: where it is in each operand and result. None is for those without."""

    inputs: Axes
    outputs: Axes
    combine: str = ""  # The reduction that joins the tiles' results, if those lack the axis.
    inner: tuple[tuple[Eqn, "Split"], ...] = ()  # The equations with the axis inside its blocks.


def array_splits(eqn: Eqn, is_elementwise: bool) -> list[Split]:
    """Those of an equation that is no loop or branch."""
    rule = _elementwise if is_elementwise else _RULES.get(eqn.op)
    return [split for split in rule(eqn) if extent_of(eqn, split) > 1] if rule else []


def places_of(eqn: Eqn, split: Split) -> list[tuple[Atom, int]]:
    """The operands and results that have the axis, each with where it is."""
    places = zip((*eqn.inputs, *eqn.outputs), (*split.inputs, *split.outputs))
    return [(atom, axis) for atom, axis in places if axis is not None]


def extents_of(eqn: Eqn, split: Split) -> list[int]:
    return [x.type.shape[axis] for x, axis in places_of(eqn, split)]


def extent_of(eqn: Eqn, split: Split) -> int:
    """A reshape may have another on each side. This is the shorter."""
    return min(extents_of(eqn, split))


def _in_place(eqn: Eqn, axes: Iterable[int]) -> Iterator[Split]:
    """The same axis of all the arrays. Scalars, such as starts and fillers, have none."""
    for axis in axes:
        inputs = tuple(axis if x.type.ndim else None for x in eqn.inputs)
        yield Split(inputs, (axis,) * len(eqn.outputs))


def _but(*keys: str) -> Callable[[Eqn], Iterator[Split]]:
    """All axes but those that these attributes name."""

    def rule(eqn: Eqn) -> Iterator[Split]:
        named = [eqn.attrs[key] for key in keys]
        taken = {axis for x in named for axis in (x if isinstance(x, tuple) else [x])}
        return _in_place(eqn, (a for a in range(eqn.outputs[0].type.ndim) if a not in taken))

    return rule


def _elementwise(eqn: Eqn) -> Iterator[Split]:
    for axis, extent in enumerate(eqn.output.type.shape):
        has_it = (x.type.ndim and x.type.shape[axis] == extent for x in eqn.inputs)
        yield Split(tuple(axis if has else None for has in has_it), (axis,))


def _broadcast(eqn: Eqn) -> Iterator[Split]:
    places, given = eqn.attrs["broadcast_dimensions"], eqn.inputs[0].type.shape
    sources = {place: axis for axis, place in enumerate(places) if given[axis] != 1}
    return (Split((sources.get(axis),), (axis,)) for axis in range(eqn.output.type.ndim))


def _reshape(eqn: Eqn) -> Iterator[Split]:
    """Two axes are cut at the same places if as many elements lie outside each."""
    before, after = (_axes_by_start(x.type.shape) for x in (eqn.inputs[0], eqn.output))
    return (Split((before[start],), (axis,)) for start, axis in after.items() if start in before)


def _axes_by_start(shape: Shape) -> dict[int, int]:
    found, outside = {}, 1
    for axis, extent in enumerate(shape):
        if extent > 1:
            found[outside] = axis
        outside *= extent
    return found


def _transpose(eqn: Eqn) -> Iterator[Split]:
    return (Split((source,), (axis,)) for axis, source in enumerate(eqn.attrs["permutation"]))


def _whole_axes(eqn: Eqn) -> Iterator[Split]:
    """Those that a slice or an update spans."""
    part = eqn.inputs[1] if eqn.op == "dynamic_update_slice" else eqn.output
    extents = enumerate(zip(eqn.inputs[0].type.shape, part.type.shape))
    return _in_place(eqn, (axis for axis, (whole, taken) in extents if whole == taken))


def _pad(eqn: Eqn) -> Iterator[Split]:
    return _in_place(eqn, (a for a, x in enumerate(eqn.attrs["padding_config"]) if not any(x)))


def _windows(eqn: Eqn) -> Iterator[Split]:
    keys = "window_dimensions", "window_strides", "base_dilation", "padding"
    settings = enumerate(zip(*(eqn.attrs[key] for key in keys)))
    return _in_place(eqn, (axis for axis, x in settings if x == (1, 1, 1, (0, 0))))


def _reduction(eqn: Eqn) -> Iterator[Split]:
    reduced = eqn.attrs["dimensions" if eqn.op == "reduce" else "axes"]
    kept = [axis for axis in range(eqn.inputs[0].type.ndim) if axis not in reduced]
    for place, axis in enumerate(kept):
        inputs = tuple(axis if x.type.ndim else None for x in eqn.inputs)
        yield Split(inputs, (place,) * len(eqn.outputs))
    if eqn.op in REDUCTIONS:
        yield from (Split((axis,), (None,), eqn.op) for axis in reduced)


def _dot(eqn: Eqn) -> Iterator[Split]:
    attrs = eqn.attrs
    batch = list(zip(attrs["lhs_batch"], attrs["rhs_batch"]))
    left, right = (
        _others(x.type.ndim, attrs[f"{side}_batch"], attrs[f"{side}_contracting"])
        for side, x in zip(("lhs", "rhs"), eqn.inputs)
    )
    sources = [*batch, *((axis, None) for axis in left), *((None, axis) for axis in right)]
    yield from (Split(inputs, (place,)) for place, inputs in enumerate(sources))
    if eqn.output.type.dtype.kind != "b":
        summed = zip(attrs["lhs_contracting"], attrs["rhs_contracting"])
        yield from (Split(inputs, (None,), "reduce_sum") for inputs in summed)


def _others(rank: int, *taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(rank) if not any(axis in axes for axes in taken)]


def _conv(eqn: Eqn) -> Iterator[Split]:
    attrs = eqn.attrs
    if attrs["batch_group_count"] == 1:
        yield Split((attrs["lhs_spec"][0], None), (attrs["out_spec"][0],))
    if attrs["feature_group_count"] == 1 and eqn.output.type.dtype.kind != "b":
        yield Split((attrs["lhs_spec"][1], attrs["rhs_spec"][1]), (None,), "reduce_sum")


def _gather(eqn: Eqn) -> Iterator[Split]:
    attrs, x = eqn.attrs, eqn.inputs[0].type
    paired = dict(zip(attrs["start_indices_batching_dims"], attrs["operand_batching_dims"]))
    for axis, place in enumerate(_others(eqn.output.type.ndim, attrs["offset_dims"])):
        yield Split((paired.get(axis), axis), (place,))
    window = _others(x.ndim, attrs["collapsed_slice_dims"], attrs["operand_batching_dims"])
    for axis, place in zip(window, attrs["offset_dims"]):
        if attrs["slice_sizes"][axis] == x.shape[axis]:
            yield Split((axis, None), (place,))


def _scatter(eqn: Eqn) -> Iterator[Split]:
    attrs, (x, _, updates) = eqn.attrs, (atom.type for atom in eqn.inputs)
    paired = dict(zip(attrs["scatter_indices_batching_dims"], attrs["operand_batching_dims"]))
    for axis, place in enumerate(_others(updates.ndim, attrs["update_window_dims"])):
        if axis in paired:
            yield Split((paired[axis], axis, place), (paired[axis],))
        elif attrs["combine"] == "add" and x.dtype.kind != "b" and x.dtype.bits >= 32:
            yield Split((None, axis, place), (None,), "reduce_sum")
    window = _others(x.ndim, attrs["inserted_window_dims"], attrs["operand_batching_dims"])
    for axis, place in zip(window, attrs["update_window_dims"]):
        if updates.shape[place] == x.shape[axis]:
            yield Split((axis, None, place), (axis,))


def _fft(eqn: Eqn) -> Iterator[Split]:
    return _in_place(eqn, range(eqn.output.type.ndim - len(eqn.attrs["fft_lengths"])))


def _matrices(eqn: Eqn) -> Iterator[Split]:
    return _in_place(eqn, range(eqn.inputs[0].type.ndim - 2))


FACTORIZATIONS = (
    *("cholesky", "lu", "geqrf", "householder_product", "triangular_solve", "eigh", "svd"),
)
_RULES: dict[str, Callable[[Eqn], Iterator[Split]]] = {
    "iota": _but("dimension"),
    "broadcast_in_dim": _broadcast,
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "rev": _but("dimensions"),
    "pad": _pad,
    "concatenate": _but("dimension"),
    **dict.fromkeys(("slice", "dynamic_slice", "dynamic_update_slice"), _whole_axes),
    "gather": _gather,
    "scatter": _scatter,
    **dict.fromkeys((*REDUCTIONS, "argmax", "argmin", "reduce"), _reduction),
    **dict.fromkeys((f"reduce_window{x}" for x in ("", "_sum", "_max", "_min")), _windows),
    **dict.fromkeys((*CUMULATIVE, "top_k"), _but("axis")),
    "sort": _but("dimension"),
    "dot_general": _dot,
    "conv_general_dilated": _conv,
    "fft": _fft,
    **dict.fromkeys(FACTORIZATIONS, _matrices),
}
