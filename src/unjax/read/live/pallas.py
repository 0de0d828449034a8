"""Reads `pallas_call`, with its grid and the maps that choose each step's blocks."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom, Block, Eqn
from unjax.ops.builder import Builder
from unjax.ops.pallas import BlockAxis, BlockMapping
from unjax.ops.rewrite import rewrite
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.live.sizes import is_size, read_size
from unjax.read.pallas import device_specific
from unjax.read.raw import RawEqn

_HINTS = ("compiler_params", "cost_estimate", "metadata")
_PORTABLE_MEMORY = ("none", "default", "any", "index")


def _pallas_call(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    params, grid = eqn.params, eqn.params["grid_mapping"]
    if params.get("mesh") is not None or any(atom.type.ref for atom in raw.inputs):
        raise device_specific("a kernel that is mapped over cores")
    if grid.grid_names or grid.get_grid_indices or grid.local_grid_env:
        raise device_specific("a grid with named or reordered axes")
    if reader.reading.keep_rules:
        _warn_of_lost_hints(reader, params, raw)
    attrs = {
        "body": _counting_every_axis(reader.block(params["jaxpr"]), grid),
        "grid": tuple(read_size(size) if is_size(size) else None for size in grid.grid),
        "block_mappings": tuple(
            BlockMapping(tuple(map(_axis, each.block_shape)), reader.block(each.index_map_jaxpr))
            for each in grid.block_mappings
        ),
        "out_avals": tuple(raw.declared),
        "num_index_operands": grid.num_index_operands,
        "input_output_aliases": params["input_output_aliases"],
        "interpret": bool(params["interpret"]),
        "name": params.get("name"),
    }
    builder.origin = raw.origin
    return builder.emit_all("pallas_call", raw.inputs, attrs, raw.declared)


def _warn_of_lost_hints(reader: Reader, params: dict[str, Any], raw: RawEqn) -> None:
    lost = [key for key in _HINTS if params.get(key)]
    refs = params["jaxpr"].invars[params["grid_mapping"].num_index_operands :]
    if any(str(var.aval.memory_space).lower() not in _PORTABLE_MEMORY for var in refs):
        lost.append("memory spaces")
    if not isinstance(params["interpret"], bool):
        lost.append("interpreter settings")
    if lost:
        reader.reading.warn(f"{raw.origin.place}: a Pallas call loses its {', '.join(lost)}.")


def _axis(dimension: Any) -> BlockAxis:
    kind = type(dimension).__name__
    if kind == "Squeezed":
        return BlockAxis("squeezed")
    if kind == "Blocked":
        return BlockAxis("blocked", int(dimension.block_size))
    if kind == "Element":
        before, after = dimension.padding
        return BlockAxis("element", int(dimension.block_size), (int(before), int(after)))
    raise device_specific(f"a block axis of the kind {kind}")


def _counting_every_axis(kernel: Block, grid: Any) -> Block:
    """`vmap` adds grid axes that the kernel does not count. Here it counts them all."""
    axes = [axis for axis in range(len(grid.grid)) if axis not in grid.vmapped_dims]

    def renumber(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if eqn.op not in ("program_id", "num_programs"):
            return None
        return [builder.emit(eqn.op, axis=axes[eqn.attrs["axis"]])]

    return rewrite(kernel, renumber) if grid.vmapped_dims else kernel


def _run_scoped(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    """The operands are the constants of the body, which may still hold their stale tracers."""
    jaxpr = eqn.params["jaxpr"]
    if getattr(jaxpr, "consts", ()):
        raw.params["jaxpr"] = reader.body(jaxpr.replace(consts=None))
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {"pallas_call": _pallas_call, "run_scoped": _run_scoped}
