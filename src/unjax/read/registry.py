"""The primitives that the user has given a meaning with `unjax.register`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from unjax.read.reading import Translation


class Registration(NamedTuple):
    function: Callable[..., Any]  # Takes the operands, and the parameters as keywords.
    translation: Translation  # Traces it. Only this needs JAX, so no reader has to import JAX.


REGISTERED: dict[str, Registration] = {}
