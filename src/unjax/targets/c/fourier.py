"""Writes the calls of the routines in `runtime/c/fft.h`."""

import math
from collections.abc import Sequence

from unjax.ir import Eqn, dtypes
from unjax.ir.sizes import is_fixed, likely, maximum, minimum
from unjax.loops.ir.statements import Routine
from unjax.loops.lower.context import Transform
from unjax.targets.c.routines import WriteSize, statement

_LARGEST_RADIX = 31  # As in fft.h.
_LINE_BYTES = 64
_LONGEST_GROUPED = 1 << 13  # Longer rows, side by side, would not stay in the cache.
_THREADED = 1 << 15  # Elements in all rows.
_MOST_TEAMS = 8
_SPARE_NUMBERS = 16  # At the end of a plane. They also keep the planes apart in the cache.


def transform_call(eqn: Eqn, outer: int, inner: int) -> Transform:
    """For an operand that is stored as [outer, the transformed axis, inner]."""
    direction, dtype = eqn.attrs["fft_type"], dtypes.complex_of(eqn.inputs[0].type.dtype)
    real, itemsize, count = "r" in direction, dtype.numpy.itemsize, outer * inner
    length = eqn.attrs["fft_lengths"][0] // (1 + real)
    padded, lanes = _padded_length(length), 2 * _LINE_BYTES // itemsize
    is_grouped = likely(padded) <= _LONGEST_GROUPED or inner != 1
    width = minimum(maximum(count, 1), lanes) if is_grouped else 1
    plane = ((padded + 1) * width + 2 * _SPARE_NUMBERS - 1) // _SPARE_NUMBERS * _SPARE_NUMBERS
    most = 1 + (_MOST_TEAMS - 1) * minimum(count * padded // _THREADED, 1)
    teams = minimum(maximum(-(-count // (width if is_fixed(width) else lanes)), 1), most)
    settings = outer, length, inner, width, plane, teams, direction.startswith("i"), real

    def fill(_: Sequence[str], outputs: Sequence[str], __: str, size: WriteSize) -> list[str]:
        return [statement(size, f"fft_tables_{dtype.short}", length, real, *outputs)]

    def run(
        inputs: Sequence[str], outputs: Sequence[str], scratch: str, size: WriteSize
    ) -> list[str]:
        return [statement(size, f"fft_{dtype.short}", *settings, *inputs, *outputs, scratch)]

    tables = 2 * length + 1 if padded == length else 3 * length + 4 * padded + 65
    return Transform(Routine(2 * plane * teams * itemsize, run), Routine(0, fill), tables)


def _padded_length(length: int) -> int:
    """Its own, unless it has a large prime factor. For a symbolic length, a bound on that."""
    if not is_fixed(length):
        return 4 * length
    smooth = math.factorial(_LARGEST_RADIX) ** length.bit_length() % max(length, 1) == 0
    return length if smooth else 1 << (2 * length - 2).bit_length()
