"""Pallas calls, with their grids and block specs."""

from collections.abc import Sequence
from typing import Any

from unjax.decompose import why_not
from unjax.ir import Atom, Block, Const, Eqn, Shape
from unjax.ops.control import split_at
from unjax.ops.pallas import BlockAxis, BlockMapping
from unjax.source.expr import Constant, Expr, list_of, packed, tuple_of
from unjax.source.statements import assign
from unjax.targets.jax import recipes
from unjax.targets.jax.recipes import Printer, public
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Rule, Writer

_GRID_INDICES = "ijkmn"


def _axis(writer: Writer, axis: BlockAxis) -> Any:
    if axis.kind == "element":
        padding = [axis.padding] * any(axis.padding)
        return writer.call(public(writer, "pl.Element"), axis.size, *padding)
    return None if axis.kind == "squeezed" else axis.size


def _is_whole(mapping: BlockMapping, shape: Shape) -> bool:
    at_origin = all(type(x) is Const and x.value == 0 for x in mapping.index_map.results)
    return at_origin and mapping.axes == tuple(BlockAxis("blocked", size) for size in shape)


def _block_spec(writer: Writer, mapping: BlockMapping, shape: Shape, rank: int) -> Expr:
    spec = public(
        writer, f"{'plgpu' if 'transforms' in dict(mapping.settings) else 'pl'}.BlockSpec"
    )
    settings = Printer(writer).keywords(mapping.settings)
    if _is_whole(mapping, shape):
        return spec(*settings)
    block = mapping.index_map
    hints = [_GRID_INDICES[min(axis, len(_GRID_INDICES) - 1)] for axis in range(rank)]
    groups = [(hint, 1) for hint in hints + ["scalars_ref"] * (len(block.params) - rank)]

    def indices(values: Sequence[Expr]) -> Expr:
        pairs = zip(block.results, values)
        return tuple_of(Constant(int(x.value)) if type(x) is Const else expr for x, expr in pairs)

    index_map = local_function(writer, block, "index_map", groups=groups, results=indices)
    return spec(writer.spell(tuple(_axis(writer, x) for x in mapping.axes)), index_map, *settings)


def _block_specs(
    writer: Writer, blocks: Sequence[tuple[BlockMapping, Shape]], rank: int
) -> list[Expr]:
    """One with an index map that several arrays have gets a variable."""
    keys = [(writer.module.fingerprints.of_attr(x), _is_whole(x, shape)) for x, shape in blocks]
    specs: dict[Any, Expr] = {}
    for key, (mapping, shape) in zip(keys, blocks):
        if key not in specs:
            specs[key] = _block_spec(writer, mapping, shape, rank)
            if keys.count(key) > 1 and not _is_whole(mapping, shape):
                spec, specs[key] = specs[key], writer.fresh("block_spec")
                writer.add(assign(specs[key], spec))
    return [specs[key] for key in keys]


def _for_one_member(mapping: BlockMapping, shape: Shape) -> tuple[BlockMapping, Shape, int | None]:
    """As it was before `vmap` added the first axis of the grid, and the axis that it mapped."""
    block = mapping.index_map
    member, *params = block.params
    axis = next((at for at, x in enumerate(block.results) if x is member), None)

    def without(items: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(x for at, x in enumerate(items) if at != axis)

    index_map = Block(tuple(params), block.eqns, without(block.results))
    return mapping._replace(axes=without(mapping.axes), index_map=index_map), without(shape), axis


def _grid_settings(
    writer: Writer, eqn: Eqn, sizes: Sequence[Atom], blocks: Sequence[tuple[BlockMapping, Shape]]
) -> dict[str, Any]:
    attrs, given = eqn.attrs, iter(sizes)
    grid = [next(given) if size is None else size for size in attrs["grid"]][attrs["num_mapped"] :]
    specs = _block_specs(writer, blocks, len(grid))
    in_specs, out_specs = split_at(specs, len(specs) - len(eqn.outputs))
    said = [bool(mapping.settings) or not _is_whole(mapping, shape) for mapping, shape in blocks]
    inputs_said, outputs_said = map(any, split_at(said, len(in_specs)))
    settings = {
        "grid": tuple(zip(attrs["grid_names"], grid) if attrs["grid_names"] else grid) or None,
        "in_specs": list_of(in_specs) if inputs_said else None,
        "out_specs": packed(out_specs) if outputs_said else None,
        "scratch_shapes": list_of(map(Printer(writer), attrs["scratch"]))
        if attrs["scratch"]
        else None,
    }
    if not attrs["num_index_operands"]:
        return settings
    prefetching = public(writer, "pltpu.PrefetchScalarGridSpec")
    return {"grid_spec": writer.call(prefetching, attrs["num_index_operands"], **settings)}


def _pallas_call(writer: Writer, eqn: Eqn) -> Expr:
    attrs, body, printer = eqn.attrs, eqn.attrs["body"], Printer(writer)
    held, sizes, scalars, inputs = split_at(
        eqn.inputs, attrs["num_consts"], attrs["grid"].count(None), attrs["num_index_operands"]
    )
    blocks = list(zip(attrs["block_mappings"], (x.type.shape for x in (*inputs, *eqn.outputs))))
    mapped = []
    for _ in range(attrs["num_mapped"]):
        members = [_for_one_member(*pair) for pair in blocks]
        blocks = [(mapping, shape) for mapping, shape, _ in members]
        mapped.append((*[None] * len(scalars), *(axis for *_, axis in members[: len(inputs)])))
    groups = [("ref", 1)] * (len(body.params) - len(held))
    function = writer.call(
        public(writer, "pl.pallas_call"),
        local_function(writer, body, attrs["kernel_name"], held, groups, is_kernel=True),
        out_shape=packed(list(map(printer, attrs["out_shapes"]))),
        **_grid_settings(writer, eqn, sizes, blocks),
        input_output_aliases=dict(attrs["input_output_aliases"]) or None,
        **{key: printer(value) for key, value in attrs["settings"]},
    )
    for in_axes in reversed(mapped):
        function = writer.call(
            "jax.vmap", function, in_axes=None if set(in_axes) == {0} else in_axes
        )
    return function(*writer.values([*scalars, *inputs]))


def _about_the_grid(writer: Writer, eqn: Eqn) -> Expr:
    if not eqn.origin.pinned:  # As all that is inside a kernel is.
        raise why_not(eqn)
    return writer.call(public(writer, f"pl.{eqn.op}"), eqn.attrs["axis"])


def _multiple_of(writer: Writer, eqn: Eqn) -> Expr:
    values = eqn.attrs["values"]
    return writer.call(
        public(writer, "pl.multiple_of"), *eqn.inputs, values if values[1:] else values[0]
    )


RULES: dict[str, Rule] = {
    **recipes.RULES,
    "pallas_call": _pallas_call,
    "program_id": _about_the_grid,
    "num_programs": _about_the_grid,
    "core_index": lambda writer, eqn: writer.call("lax.axis_index", eqn.attrs["name"]),
    "multiple_of": _multiple_of,
}
