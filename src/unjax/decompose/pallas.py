"""Writes a Pallas call as loops over its grid, with the values that Pallas's interpreter gives.

pallas_call(kernel, grid=(4,))(x)   ->   for i in range(4): out[block i] = kernel(x[block i])
"""

from collections.abc import Callable, Sequence

from unjax.decompose.arrays import full, pad
from unjax.decompose.blocks import fori_loop, while_loop
from unjax.decompose.rule import Decomposition, pass_through
from unjax.decompose.state import Cell, Replay
from unjax.decompose.value import Value, constant, emit, formula
from unjax.decompose.views import wrapped
from unjax.errors import CannotExpress
from unjax.ir import Block, Type, dtypes
from unjax.ops.control import split_at
from unjax.ops.pallas import BlockMapping, unwritten

Step = Callable[[list[Value], Sequence[Value]], Sequence[Value]]


@formula
def _pallas_call(
    *operands: Value,
    body: Block,
    grid: Sequence[int | None],
    block_mappings: Sequence[BlockMapping],
    out_avals: Sequence[Type],
    num_index_operands: int,
    input_output_aliases: Sequence[tuple[int, int]],
    **_: object,
) -> list[Value]:
    open_sizes, scalars, inputs = split_at(operands, grid.count(None), num_index_operands)
    given = iter(open_sizes)
    sizes = [next(given).astype(dtypes.I32) if size is None else size for size in grid]
    outputs = list(map(_blank, out_avals))
    for source, output in input_output_aliases:
        outputs[output] = inputs[source - len(scalars)]
    arrays = [_padded(x, mapping) for x, mapping in zip([*inputs, *outputs], block_mappings)]
    scratch = list(map(_blank, body.param_types[len(scalars) + len(arrays) :]))
    state = [*arrays, *scratch]
    written = [at for at, yes in enumerate(Replay().writes(body)[len(scalars) :]) if yes]
    # An output that is an input's memory follows the kernel's writes to that input.
    follows = {len(inputs) + out: at - len(scalars) for at, out in input_output_aliases}

    def step(position: list[Value], carried: Sequence[Value]) -> list[Value]:
        latest = dict(zip(written, carried))
        now = [latest.get(at, x) for at, x in enumerate(state)]
        after = _run_kernel(body, block_mappings, position, sizes, scalars, now)
        return [after[at] for at in written]

    final = dict(zip(written, _over_grid(sizes, [], step, [state[at] for at in written])))
    sources = [
        follows[at] if follows.get(at) in final else at for at in range(len(inputs), len(arrays))
    ]
    return [
        _unpadded(final.get(at, state[at]), block_mappings[at], type)
        for at, type in zip(sources, out_avals)
    ]


def _over_grid(
    sizes: Sequence[int | Value], position: list[Value], step: Step, state: Sequence[Value]
) -> Sequence[Value]:
    if not sizes or not state:
        return step(position, state) if state else []
    size, *inner = sizes

    def body(index: Value, *state: Value) -> Sequence[Value]:
        return _over_grid(inner, [*position, index], step, state)

    if isinstance(size, int):
        return fori_loop(size, body, state)
    return while_loop(
        lambda index, *_: index < size,
        lambda index, *state: [index + 1, *body(index, *state)],
        [constant(0, dtypes.I32), *state],
    )[1:]


def _run_kernel(
    kernel: Block,
    mappings: Sequence[BlockMapping],
    position: Sequence[Value],
    sizes: Sequence[int | Value],
    scalars: Sequence[Value],
    state: Sequence[Value],
) -> list[Value]:
    """The arrays and the scratch space after one point of the grid."""

    def size_of(axis: int) -> Value:
        size = sizes[axis]
        return constant(size, dtypes.I32) if isinstance(size, int) else size

    replay = Replay({"program_id": lambda axis: position[axis], "num_programs": size_of})
    arrays, scratch = split_at(state, len(mappings))
    corners, blocks = [], []
    for array, mapping in zip(arrays, mappings):
        indices = replay.run(mapping.index_map, [*position, *map(Cell, scalars)])
        corners.append(_corner(array, mapping, indices))
        block = emit("dynamic_slice", array, *corners[-1], slice_sizes=mapping.window)
        blocks.append(Cell(block.reshape(mapping.block_of(array.type).shape)))
    cells = list(map(Cell, scratch))
    replay.run(kernel, [*map(Cell, scalars), *blocks, *cells])
    updated = [
        emit("dynamic_update_slice", array, block.value.reshape(mapping.window), *corner)
        for array, block, mapping, corner in zip(arrays, blocks, mappings, corners)
    ]
    return [*updated, *(cell.value for cell in cells)]


def _corner(array: Value, mapping: BlockMapping, indices: Sequence[Value]) -> list[Value]:
    corner = []
    for index, axis, extent in zip(indices, mapping.axes, array.shape):
        start = index.astype(dtypes.I32)
        corner.append(wrapped(start * axis.size if axis.kind == "blocked" else start, extent))
    return corner


def _blank(type: Type) -> Value:
    return full(type.shape, unwritten(type.dtype), type.dtype)


def _padded(array: Value, mapping: BlockMapping) -> Value:
    """The array with the padding that its axes ask for, and then up to whole blocks."""
    config = []
    for extent, axis in zip(array.shape, mapping.axes):
        before, after = axis.padding
        total = before + extent + after
        config.append((before, after + (-total % axis.size if total else axis.size), 0))
    return pad(array, unwritten(array.dtype), config)


def _unpadded(array: Value, mapping: BlockMapping, type: Type) -> Value:
    starts = [axis.padding[0] for axis in mapping.axes]
    return array[tuple(slice(start, start + size) for start, size in zip(starts, type.shape))]


def _outside_a_grid(*_: object) -> None:
    raise CannotExpress(
        "it asks about a grid, and there is no pallas_call around it",
        "Decompile the function that calls the kernel.",
    )


DECOMPOSITIONS: dict[str, Decomposition] = {
    "pallas_call": _pallas_call,
    "program_id": _outside_a_grid,
    "num_programs": _outside_a_grid,
    "multiple_of": pass_through,
}
