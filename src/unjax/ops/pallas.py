"""Pallas kernels. What is specific to a device is held as recipes: see `recipes.py`.

The operands of `pallas_call` are the references that its kernel closes over, the open grid sizes,
the prefetched scalars, then the inputs. The kernel takes references: the former, then to the
scalars, to a block of each input and output, and to scratch space. A semaphore is an int32.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from unjax.ir import Block, DType, Shape, Type, dtypes
from unjax.ops import spec
from unjax.ops.recipes import Keywords, Memory
from unjax.ops.spec import Default, Op, require


class BlockAxis(NamedTuple):
    """An index map counts blocks along a "blocked" axis, and elements along the other kinds."""

    kind: Literal["blocked", "squeezed", "element"]
    size: int = 1
    padding: tuple[int, int] = (0, 0)


class BlockMapping(NamedTuple):
    axes: tuple[BlockAxis, ...]
    index_map: Block  # From the grid position and the scalars, to one index for each axis.
    settings: Keywords = ()  # Of its `BlockSpec`.

    @property
    def window(self) -> Shape:
        return tuple(axis.size for axis in self.axes)


def unwritten(dtype: DType) -> float:
    """What Pallas's interpreter puts in memory that the kernel has not written."""
    return math.nan if dtype.is_inexact else dtype.limits[0]


def _pallas_call(
    *operands: Type,
    body: Block,
    grid: Sequence[int | None],
    block_mappings: Sequence[BlockMapping],
    out_avals: Sequence[Type],
    num_consts: int,
    num_index_operands: int,
    scratch: Sequence[Memory],
    **_: object,
) -> Sequence[Type]:
    leading = num_consts + num_index_operands
    arrays = [*operands[leading + grid.count(None) :], *out_avals]
    require(len(arrays) == len(block_mappings), "each input and output needs a block mapping")
    count = leading + len(arrays) + len(scratch)
    require(len(body.params) == count, f"the kernel should take {count} references")
    return out_avals


def _position(**_: object) -> Type:
    return Type(dtypes.I32)


def _declared(*_: Type, types: Sequence[Type], **__: object) -> Sequence[Type]:
    return [Type(x.dtype, x.shape, x.ref) for x in types]


_recipe = spec.instance(object)
_RECIPE: dict[str, spec.Kind | Default] = {
    "primitive": spec.text,
    "recipe": _recipe,
    "types": spec.tuple_of(spec.value_type),
    "bodies": Default(spec.tuple_of(spec.block), ()),
    "cores": Default(spec.natural, 1),  # How many run a body.
    # The positions of the results, nested as the function gives them, if that is not the usual way.
    "pattern": spec.optional(spec.instance(tuple)),
}
RECIPE_OPS = ("pallas_function", "pallas_effect")

OPS = [
    Op(
        "pallas_call",
        _pallas_call,
        {
            "body": spec.block,
            "grid": spec.tuple_of(spec.optional(spec.natural).kind),
            "block_mappings": spec.tuple_of(spec.instance(BlockMapping)),
            "out_avals": spec.tuple_of(spec.value_type),
            "out_shapes": spec.tuple_of(_recipe),
            "scratch": spec.tuple_of(spec.instance(Memory)),
            "num_consts": Default(spec.natural, 0),
            "num_index_operands": Default(spec.natural, 0),
            # `vmap` has added so many axes before those that the kernel counts.
            "num_mapped": Default(spec.natural, 0),
            "grid_names": Default(spec.tuple_of(spec.text), ()),
            "input_output_aliases": Default(spec.tuple_of(spec.tuple_of(spec.natural, 2)), ()),
            "kernel_name": spec.text,
            "settings": spec.tuple_of(_recipe),
        },
    ),
    # If it has a body, that is the same function in plain operations.
    Op("pallas_function", _declared, _RECIPE),
    Op("pallas_effect", _declared, _RECIPE, effectful=True),
    Op("core_index", _position, {"name": spec.text}),  # Along a named axis of a kernel.
    Op("program_id", _position, {"axis": spec.natural}),
    Op("num_programs", _position, {"axis": spec.natural}),
    Op("multiple_of", lambda x, values: x, {"values": spec.integers}),
]
