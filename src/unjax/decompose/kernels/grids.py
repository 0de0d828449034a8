"""Writes a kernel as loops over its grid, with the values that Pallas's interpreter gives.

pallas_call(kernel, grid=(4,))(x)   ->   for i in range(4): out[block i] = kernel(x[block i])
"""

from collections.abc import Callable, Sequence

from unjax.decompose.arrays import full, pad
from unjax.decompose.blocks import fori_loop, while_loop
from unjax.decompose.state import Cell, Replay
from unjax.decompose.value import Value, constant, emit, formula
from unjax.decompose.views import wrapped
from unjax.ir import Block, Type, Var, dtypes
from unjax.ops.control import split_at
from unjax.ops.pallas import BlockMapping, unwritten
from unjax.ops.recipes import Memory, Public
from unjax.ops.rewrite import substituted
from unjax.read.pallas import device_specific

Step = Callable[[list[Value], Sequence[Value]], Sequence[Value]]


@formula
def pallas_call(
    *operands: Value,
    body: Block,
    grid: Sequence[int | None],
    block_mappings: Sequence[BlockMapping],
    out_avals: Sequence[Type],
    scratch: Sequence[Memory],
    num_consts: int,
    num_index_operands: int,
    num_mapped: int,
    grid_names: Sequence[str],
    input_output_aliases: Sequence[tuple[int, int]],
    **_: object,
) -> list[Value]:
    if any(x.dtype is dtypes.TPU_KEY for x in operands):
        raise device_specific("a key of the TPU's own generator")
    held, open_sizes, scalars, inputs = split_at(
        operands, num_consts, grid.count(None), num_index_operands
    )
    given = iter(open_sizes)
    sizes = [next(given).astype(dtypes.I32) if size is None else size for size in grid]
    outputs = list(map(blank, out_avals))
    for source, output in input_output_aliases:
        outputs[output] = inputs[source - len(scalars)]
    arrays = [_padded(x, mapping) for x, mapping in zip([*inputs, *outputs], block_mappings)]
    first = len(held) + len(scalars)
    for source, output in input_output_aliases:
        pair = source - len(scalars), len(inputs) + output
        if all(_is_in_main_memory(block_mappings[at]) for at in pair):
            body = _as_one(body, *(body.params[first + at] for at in pair))
    spaces = map(blank, body.param_types[first + len(arrays) :], scratch)
    state = [*(emit("get", ref) for ref in held), *scalars, *arrays, *spaces]

    def step(position: list[Value], now: Sequence[Value]) -> list[Value]:
        replay = _at(position[num_mapped:], sizes[num_mapped:], grid_names)
        return _run_on_blocks(replay, body, block_mappings, position, now, len(held), first)

    final = _stepped(body, sizes, step, state)
    for at, ref in enumerate(held):
        if at in final:
            emit("swap", ref, final[at])
    # An output that is an input's memory follows the kernel's writes to that input.
    follows = {out: len(held) + at for at, out in input_output_aliases if len(held) + at in final}
    sources = [follows.get(out, first + len(inputs) + out) for out in range(len(out_avals))]
    return [
        _unpadded(final.get(at, state[at]), block_mappings[at - first], type)
        for at, type in zip(sources, out_avals)
    ]


def _is_in_main_memory(mapping: BlockMapping) -> bool:
    """Then the kernel has the array itself, and no copy of a block."""
    return dict(mapping.settings).get("memory_space") in (Public("pl.ANY"), Public("pltpu.HBM"))


def _as_one(kernel: Block, ref: Var, alias: Var) -> Block:
    return Block(kernel.params, tuple(substituted(eqn, {alias: ref}) for eqn in kernel.eqns), ())


def on_cores(
    body: Block,
    axes: Sequence[tuple[str, int]],
    operands: Sequence[Value],
    scratch: Sequence[Memory],
) -> list[Value]:
    """Runs a kernel on whole arrays for one core after another, each with new scratch space."""
    _, out_types, own_types = split_at(
        body.param_types, len(operands), len(body.params) - len(operands) - len(scratch)
    )
    state = [*(emit("get", x) if x.type.ref else x for x in operands), *map(blank, out_types)]
    sizes = [size for _, size in axes]

    def step(position: list[Value], now: Sequence[Value]) -> list[Value]:
        values = zip([*now, *map(blank, own_types, scratch)], body.param_types)
        slots = [Cell(x) if type.ref else x for x, type in values]
        _at(position, sizes, [name for name, _ in axes]).run(body, slots)
        return [x.value if isinstance(x, Cell) else x for x in slots]

    final = _stepped(body, sizes, step, state)
    for at, operand in enumerate(operands):
        if at in final and operand.type.ref:
            emit("swap", operand, final[at])
    return [final.get(at, state[at]) for at in range(len(operands), len(state))]


def _stepped(
    kernel: Block, sizes: Sequence[int | Value], step: Step, state: Sequence[Value]
) -> dict[int, Value]:
    """What the kernel writes of the state, by position, after a step at each point of the grid."""
    written = [at for at, yes in enumerate(Replay().writes(kernel)[: len(state)]) if yes]

    def carrying(position: list[Value], carried: Sequence[Value]) -> list[Value]:
        latest = dict(zip(written, carried))
        after = step(position, [latest.get(at, x) for at, x in enumerate(state)])
        return [after[at] for at in written]

    return dict(zip(written, _over_grid(sizes, [], carrying, [state[at] for at in written])))


def _over_grid(
    sizes: Sequence[int | Value], position: list[Value], step: Step, state: Sequence[Value]
) -> Sequence[Value]:
    if not sizes:
        return step(position, state)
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


def _at(position: Sequence[Value], sizes: Sequence[int | Value], names: Sequence[str]) -> Replay:
    def size_of(axis: int) -> Value:
        size = sizes[axis]
        return constant(size, dtypes.I32) if isinstance(size, int) else size

    return Replay(
        {
            "program_id": lambda axis: position[axis],
            "num_programs": size_of,
            "core_index": lambda name: position[names.index(name)],
        }
    )


def _run_on_blocks(
    replay: Replay,
    kernel: Block,
    mappings: Sequence[BlockMapping],
    position: Sequence[Value],
    state: Sequence[Value],
    first_scalar: int,
    first_array: int,
) -> list[Value]:
    """The state after one point of the grid."""
    scalars, cells = state[first_scalar:first_array], list(map(Cell, state))
    corners = {}
    for at, mapping in enumerate(mappings, first_array):
        indices = replay.run(mapping.index_map, [*position, *map(Cell, scalars)])
        corners[at] = _corner(state[at], mapping, indices)
        block = emit("dynamic_slice", state[at], *corners[at], slice_sizes=mapping.window)
        cells[at].value = block.reshape(kernel.params[at].type.shape)
    replay.run(kernel, cells)
    after = [cell.value for cell in cells]
    for at, mapping in enumerate(mappings, first_array):
        block = after[at].reshape(mapping.window)
        after[at] = emit("dynamic_update_slice", state[at], block, *corners[at])
    return after


def _corner(array: Value, mapping: BlockMapping, indices: Sequence[Value]) -> list[Value]:
    corner = []
    for index, axis, extent in zip(indices, mapping.axes, array.shape):
        start = index.astype(dtypes.I32)
        corner.append(wrapped(start * axis.size if axis.kind == "blocked" else start, extent))
    return corner


def blank(type: Type, memory: Memory | None = None) -> Value:
    return full(type.shape, 0 if memory and memory.zeroed else unwritten(type.dtype), type.dtype)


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
