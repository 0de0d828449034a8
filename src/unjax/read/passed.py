"""The callback that `live/passed_arguments.py` puts in a program. Knowing it needs no JAX."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Passed:
    """It does nothing, but says whose arguments its operands are."""

    function: str  # The qualified name.
    names: tuple[str, ...]
    batch_axes: tuple[int, ...]  # How many leading axes of each the function does not see.

    def __call__(self, *_: Any) -> None:
        pass
