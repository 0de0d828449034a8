"""Checks the results of callbacks, and raises a program's run-time errors, in eager code."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np

ERRORS_SO_FAR: ContextVar[list[str]] = ContextVar("errors")


def returned_leaves(tree: Any) -> list[Any]:
    """In JAX's order, which sorts every dictionary but an OrderedDict."""
    if hasattr(tree, "keys"):
        tree = [tree[key] for key in (tree if hasattr(tree, "move_to_end") else sorted(tree))]
    if isinstance(tree, tuple | list):
        return [leaf for child in tree for leaf in returned_leaves(child)]
    return [] if tree is None else [tree]


def promised_leaves(results: Any, promised: Sequence[tuple[int, ...]]) -> list[Any]:
    """What a callback returned, as arrays that have the shapes it promised."""
    leaves = [np.asarray(leaf) for leaf in returned_leaves(results)]
    if (shapes := [leaf.shape for leaf in leaves]) != promised:
        raise TypeError(f"a callback returned the shapes {shapes}, not {promised}")
    return leaves


def stop_with(messages: Sequence[str], which: Any = 0) -> Any:
    raise RuntimeError(messages[min(max(int(which), 0), len(messages) - 1)])


@contextmanager
def raising_afterwards() -> Iterator[None]:
    """The first error that is set meanwhile is raised at the end."""
    errors: list[str] = []
    token = ERRORS_SO_FAR.set(errors)
    try:
        yield
    finally:
        ERRORS_SO_FAR.reset(token)
    if errors:
        raise ValueError(errors[0])


def set_error_if(failed: Any, message: str) -> None:
    errors = ERRORS_SO_FAR.get(None)
    if not errors and failed.any():
        if errors is None:  # No call is running here, as in a backward pass.
            raise ValueError(message)
        errors.append(message)
