"""Pallas calls."""

from collections.abc import Sequence
from typing import Any

from unjax.decompose import why_not
from unjax.ir import Block, Const, Eqn, Type
from unjax.ops.control import split_at
from unjax.ops.pallas import BlockAxis, BlockMapping
from unjax.source.expr import NONE, Constant, Expr, Name, packed, tuple_of
from unjax.source.link import Import
from unjax.source.statements import FunctionDef
from unjax.targets.jax.effect import result_shapes
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Rule, Writer

_GRID_INDICES = "ijkmn"


def _pl(writer: Writer, name: str) -> Expr:
    return writer.module.imported(Import("jax.experimental", "pallas"), "pl").attr(name)


def _axis(writer: Writer, axis: BlockAxis) -> Any:
    if axis.kind == "element":
        return writer.call(_pl(writer, "Element"), axis.size, *[axis.padding] * any(axis.padding))
    return None if axis.kind == "squeezed" else axis.size


def _is_whole(mapping: BlockMapping, array: Type) -> bool:
    at_origin = all(type(x) is Const and x.value == 0 for x in mapping.index_map.results)
    return at_origin and mapping.axes == tuple(BlockAxis("blocked", size) for size in array.shape)


def _block_spec(writer: Writer, mapping: BlockMapping, array: Type, rank: int) -> Expr:
    if _is_whole(mapping, array):
        return _pl(writer, "no_block_spec")
    block = mapping.index_map
    hints = [_GRID_INDICES[min(axis, len(_GRID_INDICES) - 1)] for axis in range(rank)]
    groups = [(hint, 1) for hint in hints + ["scalars_ref"] * (len(block.params) - rank)]

    def indices(values: Sequence[Expr]) -> Expr:
        pairs = zip(block.results, values)
        return tuple_of(Constant(int(x.value)) if type(x) is Const else expr for x, expr in pairs)

    index_map = local_function(writer, block, "index_map", groups=groups, results=indices)
    shape = tuple(_axis(writer, axis) for axis in mapping.axes)
    return writer.call(_pl(writer, "BlockSpec"), shape, index_map)


def _kernel(writer: Writer, block: Block) -> Expr:
    groups = [("ref", 1)] * len(block.params)
    kernel = local_function(writer, block, "kernel", groups=groups, results=lambda _: NONE)
    definition = writer.statements[-1] if isinstance(kernel, Name) else None
    if isinstance(definition, FunctionDef):
        definition.body = definition.body[:-1]  # `return None` goes without saying.
    return kernel


def _grid_settings(writer: Writer, eqn: Eqn, sizes: Sequence[Any]) -> dict[str, Any]:
    attrs = eqn.attrs
    mappings, scalars = attrs["block_mappings"], attrs["num_index_operands"]
    arrays = [x.type for x in (*eqn.inputs[len(sizes) + scalars :], *eqn.outputs)]
    given = iter(sizes)
    grid = tuple(next(given) if size is None else size for size in attrs["grid"])
    specs = [_block_spec(writer, *pair, len(grid)) for pair in zip(mappings, arrays)]
    in_specs, out_specs = split_at(specs, len(specs) - len(eqn.outputs))
    scratch = attrs["body"].param_types[scalars + len(arrays) :]
    blocked = not all(map(_is_whole, mappings, arrays))
    settings = {
        "grid": grid or None,
        "in_specs": list(in_specs) if blocked else None,
        "out_specs": packed(out_specs) if blocked else None,
        "scratch_shapes": [writer.call(_pl(writer, "ANY"), x.shape, x.dtype) for x in scratch]
        or None,
    }
    if not scalars:
        return settings
    tpu = writer.module.imported(Import("jax.experimental.pallas", "tpu"), "pltpu")
    return {"grid_spec": writer.call(tpu.attr("PrefetchScalarGridSpec"), scalars, **settings)}


def _pallas_call(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    sizes, operands = split_at(eqn.inputs, attrs["grid"].count(None))
    function = writer.call(
        _pl(writer, "pallas_call"),
        _kernel(writer, attrs["body"]),
        out_shape=result_shapes(writer, eqn),
        **_grid_settings(writer, eqn, sizes),
        input_output_aliases=dict(attrs["input_output_aliases"]) or None,
        interpret=attrs["interpret"] or None,
        name=attrs["name"],
    )
    return function(*writer.values(operands))


def _about_the_grid(writer: Writer, eqn: Eqn) -> Expr:
    if not any(each.op == "pallas_call" for each in writer.module.function.body.walk()):
        raise why_not(eqn)
    return writer.call(_pl(writer, eqn.op), eqn.attrs["axis"])


def _multiple_of(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call(_pl(writer, "multiple_of"), *eqn.inputs, eqn.attrs["values"])


RULES: dict[str, Rule] = {
    "pallas_call": _pallas_call,
    "program_id": _about_the_grid,
    "num_programs": _about_the_grid,
    "multiple_of": _multiple_of,
}
