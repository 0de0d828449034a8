"""Tests whether a value that is no array is the one that was traced."""

import types
from typing import Any

from unjax.ir import Baked, is_literal
from unjax.read.static import local_fingerprint
from unjax.runtime.calls import is_baked
from unjax.runtime.modules import Node
from unjax.runtime.static import fingerprint


class LocalNode(Node):
    def identify(self, static: Any) -> str:
        return local_fingerprint(static)


class _Traced:
    """Equals the traced value and its copies, unless that has been changed since."""

    def __init__(self, baked: Baked, local: bool) -> None:
        self._baked, self._local = baked, local
        kind: Any = type(baked.value)
        is_value = kind.__eq__ is not object.__eq__ and kind.__hash__ is not None
        is_code = isinstance(baked.value, types.FunctionType | type)
        self._is_fixed = is_value or is_code or hasattr(baked.value, "__wrapped__")

    def __eq__(self, other: object) -> bool:
        baked = self._baked
        if self._is_fixed and type(other) is type(baked.value) and is_baked(other, baked.value):
            return True
        if self._local:
            return local_fingerprint(other) == baked.local
        return fingerprint(other) == baked.static

    def __repr__(self) -> str:
        return "the traced value"


def comparable(baked: Baked, local: bool) -> Any:
    """What the given value must equal. With `local`, this process has done the tracing."""
    return baked.value if is_literal(baked.value) else _Traced(baked, local)
