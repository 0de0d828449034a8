"""The type of a value."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from unjax.ir.dtypes import DType
from unjax.ir.sizes import Size, value_at

Shape = tuple[int, ...]  # Any of them may be a `Size`.


class Type(NamedTuple):
    """An array, or a mutable reference to one.

    Type rules compute `dtype`, `shape` and `ref`. The other fields are notes from the reader: they
    are exact on parameters, on results and on equations that no pass has replaced.
    """

    dtype: DType
    shape: Shape = ()
    ref: bool = False
    weak: bool = False
    varying: tuple[str, ...] = ()  # Mesh axes along which the shards differ.
    sharding: Any = None  # An `ops.sharding.Sharding`, under explicit sharding.

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_fixed(self) -> bool:
        return Size not in map(type, self.shape)

    @property
    def storage_shape(self) -> Shape:
        """The shape of the NumPy array that holds a value: keys add their data axis."""
        return self.shape + self.dtype.key_shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.storage_shape) * self.dtype.numpy.itemsize

    def plain(self) -> "Type":
        """The array type alone, without notes, and not a reference."""
        return Type(self.dtype, self.shape)

    def at(self, values: Mapping[str, int]) -> "Type":
        """With these numbers for the named sizes."""
        return self._replace(shape=tuple(value_at(size, values) for size in self.shape))

    def matches(self, other: "Type") -> bool:
        return self.dtype is other.dtype and self.shape == other.shape and self.ref == other.ref

    def __str__(self) -> str:
        array = f"{self.dtype.short}[{','.join(map(str, self.shape))}]"
        return f"Ref{{{array}}}" if self.ref else array
