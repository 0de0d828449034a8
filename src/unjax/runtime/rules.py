"""Picks among the derivative rules of a function."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

Rule = Callable[..., Any]
Positions = tuple[int, ...]


def raising(message: str) -> Rule:
    """A rule that is an error to use."""

    def rule(*_: Any) -> Any:
        raise NotImplementedError(message)

    return rule


def closest_case(cases: Iterable[Positions], flags: Sequence[bool], skip: int = 0) -> Positions:
    """The smallest set of positions that has a rule, and holds all those that are flagged."""
    needed = {position for position, flag in enumerate(flags) if flag and position >= skip}
    fitting = [case for case in cases if needed.issubset(case)]
    if not fitting:
        raise NotImplementedError(f"there is no rule for the operands {sorted(needed)}")
    return min(fitting, key=len)
