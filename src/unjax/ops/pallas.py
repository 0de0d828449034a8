"""Pallas kernels, without what is specific to a device.

The operands of `pallas_call` are the open grid sizes, the prefetched scalars, then the inputs. Its
kernel takes references: to the scalars, to a block of each input and output, then to scratch space.
"""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

from unjax.ir import Block, DType, Shape, Type, dtypes
from unjax.ops import spec
from unjax.ops.spec import Default, Op, require, require_types


class BlockAxis(NamedTuple):
    """An index map counts blocks along a "blocked" axis, and elements along the other kinds."""

    kind: Literal["blocked", "squeezed", "element"]
    size: int = 1
    padding: tuple[int, int] = (0, 0)


class BlockMapping(NamedTuple):
    axes: tuple[BlockAxis, ...]
    index_map: Block  # From the grid position and the scalars, to one index for each axis.

    @property
    def window(self) -> Shape:
        return tuple(axis.size for axis in self.axes)

    def block_of(self, array: Type) -> Type:
        shape = tuple(axis.size for axis in self.axes if axis.kind != "squeezed")
        return Type(array.dtype, shape, ref=True)


def unwritten(dtype: DType) -> float:
    """What Pallas's interpreter puts in memory that the kernel has not written."""
    return math.nan if dtype.is_inexact else dtype.limits[0]


def _pallas_call(
    *operands: Type,
    body: Block,
    grid: Sequence[int | None],
    block_mappings: Sequence[BlockMapping],
    out_avals: Sequence[Type],
    num_index_operands: int,
    **_: object,
) -> Sequence[Type]:
    arrays = [*operands[grid.count(None) + num_index_operands :], *out_avals]
    require(len(arrays) == len(block_mappings), "each input and output needs a block mapping")
    blocks = [mapping.block_of(array) for mapping, array in zip(block_mappings, arrays)]
    taken = body.param_types[num_index_operands : num_index_operands + len(blocks)]
    require_types(taken, blocks, "the references of the kernel")
    return out_avals


def _position(*, axis: int) -> Type:
    return Type(dtypes.I32)


OPS = [
    Op(
        "pallas_call",
        _pallas_call,
        {
            "body": spec.block,
            "grid": spec.tuple_of(spec.optional(spec.natural).kind),
            "block_mappings": spec.tuple_of(spec.instance(BlockMapping)),
            "out_avals": spec.tuple_of(spec.value_type),
            "num_index_operands": Default(spec.natural, 0),
            "input_output_aliases": Default(spec.tuple_of(spec.tuple_of(spec.natural, 2)), ()),
            "interpret": spec.off,
            "name": spec.optional(spec.text),
        },
    ),
    Op("program_id", _position, {"axis": spec.natural}),
    Op("num_programs", _position, {"axis": spec.natural}),
    Op("multiple_of", lambda x, values: x, {"values": spec.integers}),
]
