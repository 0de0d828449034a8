"""Fingerprints an argument's static data, so that a call can be checked against the traced one.

Unlike those of `runtime/static.py` these hold in one process only, and so can use identity.
"""

import contextlib
import types
from collections.abc import Iterable
from typing import Any

from unjax.ir import Baked
from unjax.runtime.static import fingerprint, parts_of


def _local_parts(value: Any) -> Iterable[Any]:
    """A class or a function that was defined anew under its old name is another one."""
    if isinstance(value, type | types.ModuleType):
        return [id(value)]
    if isinstance(value, types.FunctionType):
        return [*parts_of(value), value.__code__, id(value.__globals__)]
    parts = list(parts_of(value))
    is_only_printed = len(parts) == 1 and isinstance(parts[0], str)
    return [*parts, getattr(value, "__dict__", None)] if is_only_printed else parts


def local_fingerprint(value: Any) -> str:
    return fingerprint(value, _local_parts)


def baked(value: Any) -> Baked:
    return Baked(value, fingerprint(value), local_fingerprint(value))


def attributes_of(node: Any) -> dict[str, Any]:
    """What an object stores, found without running any of its code."""
    found: dict[str, Any] = {}
    for kind in type(node).__mro__:
        for name, member in vars(kind).items():
            is_slot = isinstance(member, types.MemberDescriptorType) and "__slots__" in vars(kind)
            if is_slot:
                with contextlib.suppress(AttributeError):  # It has no value yet.
                    found[name] = member.__get__(node)
    with contextlib.suppress(AttributeError):
        found |= object.__getattribute__(node, "__dict__")
    return found
