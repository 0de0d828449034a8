"""Allocates the results and the workspace of a call, and reuses large blocks between calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unjax.ir import Type

# The system takes back blocks about this large when they are freed, and touching a fresh one costs
# a page fault every 4 KB: often more than computing what goes in it.
_RECYCLED_FROM = 1 << 17
_SPARE_BLOCKS = 2
ALIGNMENT = 64


def allocator(type: Type) -> Callable[[], NDArray[Any]]:
    """Gives an array that nothing else refers to, with arbitrary contents."""
    if type.nbytes < _RECYCLED_FROM:
        return partial(np.empty, type.storage_shape, type.dtype.numpy)
    spare: list[tuple[NDArray[np.uint8], dict[str, Any]]] = []

    def allocate() -> NDArray[Any]:
        block = np.asarray(_Lease(spare, type.nbytes))
        return np.ndarray(type.storage_shape, type.dtype.numpy, block)

    return allocate


class _Lease:
    """Owns a block for as long as an array or a view uses it, and then hands it back."""

    def __init__(self, spare: list[tuple[NDArray[np.uint8], dict[str, Any]]], size: int) -> None:
        self._spare = spare
        self._block: NDArray[np.uint8] | None = None
        try:
            self._block, self.__array_interface__ = spare.pop()
        except IndexError:
            padded = np.empty(size + ALIGNMENT, np.uint8)
            self._block = padded[-padded.ctypes.data % ALIGNMENT :][:size]
            self.__array_interface__ = self._block.__array_interface__

    def __del__(self) -> None:
        if self._block is not None and len(self._spare) < _SPARE_BLOCKS:
            self._spare.append((self._block, self.__array_interface__))
