"""Reads `pallas_call`, with its grid and the maps that choose each step's blocks."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops.pallas import BlockAxis, BlockMapping
from unjax.read.live.kernels import memory
from unjax.read.live.kernels.equation import Equation, KernelRule
from unjax.read.live.kernels.spelling import kind
from unjax.read.live.sizes import is_size, read_size
from unjax.read.reading import REPORT

SETTINGS = ("compiler_params", "cost_estimate", "metadata", "interpret", "debug", "name")


def _pallas_call(equation: Equation) -> Sequence[Atom]:
    params, spelling, raw = equation.params, equation.spelling, equation.raw
    grid, jaxpr = params.pop("grid_mapping"), params.pop("jaxpr")
    if grid.get_grid_indices or grid.local_grid_env:
        raise CannotExpress("its grid is visited in an order of its own", REPORT)
    mapped = len(grid.vmapped_dims)
    settings = {key: params.pop(key, None) for key in SETTINGS}
    settings["cost_estimate"] = _for_one_member(settings["cost_estimate"], grid.grid[:mapped])
    with equation.along((grid.grid_names or ())[mapped:]) as names:
        body = equation.block(jaxpr)
        mappings = tuple(_mapping(equation, each) for each in grid.block_mappings)
    count = grid.num_index_operands + len(mappings) + len(grid.scratch_avals)
    operands = raw.inputs[len(raw.inputs) - grid.num_index_operands - grid.num_inputs :]
    avals = [var.aval for var in jaxpr.invars[len(jaxpr.invars) - count :]]
    own = body.params[len(body.params) - count :]
    memory.name_references(own, avals, memory.roles(operands, raw.declared))
    sizes = [read_size(size) if is_size(size) else None for size in grid.grid]
    held, inputs = len(body.params) - count, list(raw.inputs)
    if raw.declared and (first := raw.declared[0]):  # It shows the size of a symbolic batch.
        del inputs[held : held + sizes[:mapped].count(None)]
        sizes[:mapped] = first.shape[:mapped]
    attrs = {
        "body": body,
        "grid": sizes,
        "block_mappings": mappings,
        "out_avals": tuple(raw.declared),
        "out_shapes": [memory.output(spelling, x, mapped) for x in params.pop("out_avals")],
        "scratch": [memory.scratch(spelling, x) for x in grid.scratch_avals],
        "num_consts": held,
        "num_index_operands": grid.num_index_operands,
        "num_mapped": mapped,
        "grid_names": names,
        "input_output_aliases": params.pop("input_output_aliases"),
        "kernel_name": jaxpr.debug_info.func_name,
        "settings": spelling.keywords(settings),
    }
    equation.require_idle()
    equation.builder.origin = raw.origin
    return equation.builder.emit_all("pallas_call", inputs, attrs, raw.declared)


def _for_one_member(cost: Any, batch: Sequence[Any]) -> Any:
    """`vmap` has multiplied it, and will again."""
    if cost is None or not batch:
        return cost
    parts = dataclasses.asdict(cost).items()
    return type(cost)(**{key: x // math.prod(batch) for key, x in parts})


def _mapping(equation: Equation, mapping: Any) -> BlockMapping:
    space = (getattr(mapping, "transformed_block_aval", None) or mapping.block_aval).memory_space
    settings = {
        "memory_space": space if memory.is_placed(space) else None,
        "pipeline_mode": mapping.pipeline_mode,
        "transforms": getattr(mapping, "transforms", ()) or None,
    }
    return BlockMapping(
        tuple(map(_axis, mapping.block_shape)),
        equation.reader.block(mapping.index_map_jaxpr),
        equation.spelling.keywords(settings),
    )


def _axis(dimension: Any) -> BlockAxis:
    if kind(dimension) == "Squeezed":
        return BlockAxis("squeezed")
    if kind(dimension) == "Blocked":
        return BlockAxis("blocked", int(dimension.block_size))
    if kind(dimension) == "Element":
        before, after = dimension.padding
        return BlockAxis("element", int(dimension.block_size), (int(before), int(after)))
    raise CannotExpress(
        f"a block has an axis of the kind {kind(dimension)}",
        "Use it in `pltpu.emit_pipeline`, inside the kernel.",
    )


PALLAS: dict[str, KernelRule] = {"pallas_call": _pallas_call}
