"""Groups neighbouring equations that have the same scope or hints into nested `with` blocks."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from unjax.ir import Context, Eqn

# What is in force. A key is a field of `Context` and, within it, a name or a path of scopes.
Settings = Mapping[tuple[str, Any], Any]


def runs(eqns: Sequence[Eqn], outer: Settings) -> Iterator[tuple[Settings, Sequence[Eqn]]]:
    """Splits equations into runs, each with what to open around it; that may be nothing.

    What lasts longest is opened first, so the equations of a run may need more inside it.
    """
    start = 0
    while start < len(eqns):
        opened, end = _missing(eqns[start], outer), start + 1
        while end < len(eqns):
            following = _missing(eqns[end], outer)
            shared = {
                key: x for key, x in opened.items() if key in following and following[key] == x
            }
            if not shared and (opened or following):
                break
            opened, end = shared, end + 1
        yield opened, eqns[start:end]
        start = end


def _missing(eqn: Eqn, outer: Settings) -> Settings:
    context = eqn.origin.context
    if context is None:
        return {}
    return {key: x for key, x in _settings(context).items() if key not in outer or outer[key] != x}


def _settings(context: Context) -> Settings:
    found: dict[tuple[str, Any], Any] = {
        ("scopes", context.scopes[: depth + 1]): name for depth, name in enumerate(context.scopes)
    }
    others = {"mesh": context.mesh, "compute_on": context.compute_on}
    found |= {(field, None): value for field, value in others.items() if value is not None}
    return found | {("metadata", key): value for key, value in context.metadata}
