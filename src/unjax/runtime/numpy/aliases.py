"""Type aliases for the annotations of the helpers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

# An array or a NumPy scalar, of any dtype. NumPy's stubs cannot follow that through arithmetic.
Array: TypeAlias = Any
Ints: TypeAlias = Sequence[int]
Pairs: TypeAlias = Sequence[tuple[int, int]]
ArrayFunction: TypeAlias = Callable[..., Any]
