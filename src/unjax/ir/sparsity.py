"""Where a sparse matrix has its nonzeros."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True, eq=False)
class Sparsity:
    """Column `j` has its nonzeros in the rows `indices[indptr[j] : indptr[j + 1]]`, ascending."""

    shape: tuple[int, int]
    indices: NDArray[np.integer[Any]]
    indptr: NDArray[np.integer[Any]]

    def columns(self) -> NDArray[np.int64]:
        """That of each nonzero."""
        return np.repeat(np.arange(self.shape[1], dtype=np.int64), np.diff(self.indptr))

    def __repr__(self) -> str:
        return f"<unjax sparsity: {self.shape[0]} x {self.shape[1]}, {len(self.indices)} nonzeros>"
