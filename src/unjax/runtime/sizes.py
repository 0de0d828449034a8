"""Checks the axes that have a named size, such as `batch`, in place of a number."""

from collections.abc import Sequence
from typing import Any


def with_sizes(expected: str, shape: Sequence[Any]) -> str:
    """A type such as int32[batch,8], with this shape's sizes for those that are not numbers."""
    name, sizes = expected[:-1].split("[")
    axes = sizes.split(",")
    for axis, (wanted, size) in enumerate(zip(axes, shape)):
        is_refused = wanted.isidentifier() and isinstance(size, int) and not 0 < size < 2**31
        if wanted and not wanted.isdigit() and not is_refused and len(axes) == len(shape):
            axes[axis] = str(size)
    return f"{name}[{','.join(axes)}]"


def require_shape(array: Any, shape: tuple[Any, ...], rule: str) -> None:
    if array.shape[: len(shape)] != shape:
        raise TypeError(f"{rule}: expected {shape}, got {array.shape[: len(shape)]}")


def require_size(size: Any, source: str) -> None:
    if isinstance(size, int) and not 0 < size < 2**31:
        raise TypeError(f"{source}, and must be from 1 to {2**31 - 1}: got {size}")


def require_sizes(holds: bool, rule: str, /, **sizes: Any) -> None:
    if not holds:
        raise TypeError(f"{rule}: got {', '.join(f'{x}={size}' for x, size in sizes.items())}")
