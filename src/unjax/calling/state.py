"""Repeats, on the caller's own arguments, the assignments that the original makes to them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from unjax.errors import ArgumentError
from unjax.ir import Function, dotted
from unjax.read.skeleton import Change
from unjax.runtime.sharing import part_at
from unjax.targets.arguments import for_jax, for_numpy


class Updater:
    def __init__(self, function: Function, changes: Sequence[Change]) -> None:
        self._changes, self._types = changes, function.body.result_types
        self._classes = {change.path: change.container for change in changes}
        parts = (part for change in changes if change.value for part in change.value.parts)
        first = len(function.without_references().body.params)
        self._written = sorted({x - first for x in parts if type(x) is int and x >= first})

    def prepare(self, arguments: Mapping[str, Any]) -> Callable[[list[Any], Sequence[Any]], None]:
        """Checks that the arguments can be changed. What it gives takes the leaves and results."""
        containers = {path: part_at(arguments, path) for path in self._classes}
        firsts: dict[int, str] = {}
        for path, container in containers.items():
            label, wanted = dotted(path), self._classes[path]
            if type(container).__qualname__ != wanted:
                raise ArgumentError(
                    f"{label} is changed in place, so it must be a {wanted}. Pass the object "
                    "itself, and no stand-in for it."
                )
            if firsts.setdefault(id(container), label) != label:
                raise ArgumentError(
                    f"{firsts[id(container)]} and {label} are both changed in place, and were two "
                    "objects when traced. Pass two, or trace the function again with one."
                )
        return lambda leaves, results: self._apply(containers, leaves, results)

    def _apply(
        self, containers: Mapping[Any, Any], leaves: list[Any], results: Sequence[Any]
    ) -> None:
        arrays = [*leaves, *self._like(leaves, list(results))]
        for path, _, how, key, value in self._changes:
            container = containers[path]
            new: Any = value and value.build(arrays)
            if how == "attribute":
                setattr(container, key, new)
            elif how == "delete":
                del container[key]
            elif how == "item":
                container[key] = new
            else:
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(new)

    def _like(self, leaves: Sequence[Any], results: list[Any]) -> list[Any]:
        """A model of JAX arrays stays one, with typed keys, whichever target has computed them."""
        jax = sys.modules.get("jax")
        if jax is None or not any(isinstance(leaf, jax.Array) for leaf in leaves):
            return results
        types = self._types
        foreign = [at for at in self._written if types[at].dtype.kind not in "0t"]
        foreign = [at for at in foreign if not isinstance(results[at], jax.Array)]
        with jax.enable_x64(True):
            for at, array in zip(
                foreign, jax.device_put([for_numpy(results[at]) for at in foreign])
            ):
                results[at] = for_jax(array, types[at])
        return results
