"""A program as it was given, which is read into IR when a target first needs it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from unjax.effort import bulk_work
from unjax.ir import Function
from unjax.read.reading import Reading
from unjax.read.registry import REGISTERED
from unjax.read.text import decode

if TYPE_CHECKING:
    from unjax.read.live import LiveProgram

# Filled by `register_prim_handler`.
HANDLERS: dict[str, Any] = {}


class Loaded:
    def __init__(
        self,
        read: Callable[[Reading], Function],
        live: "LiveProgram | None" = None,
        first: Function | None = None,
        text: str | bytes | None = None,
    ) -> None:
        """`first` is a reading that serves every target, as that of a text does."""
        self.live = live
        self.text = decode(text) if isinstance(text, bytes) else text  # Of a printed jaxpr.
        self._read = read
        self._functions: dict[Any, Function] = {}
        if first is not None:
            self._functions[False, (), tuple(REGISTERED.items())] = first
        self._lock = threading.RLock()

    @staticmethod
    def of_live(live: "LiveProgram") -> "Loaded":
        return Loaded(live.function, live)

    @staticmethod
    def of_function(function: Function) -> "Loaded":
        return Loaded(lambda _: function, first=function)

    def function(self, target: str = "numpy") -> Function:
        """The IR for a target. Only that for JAX holds derivative rules."""
        for_jax = target == "jax" and self.live is not None
        handlers = dict(HANDLERS) if for_jax else {}
        key = for_jax, tuple(handlers.items()), tuple(REGISTERED.items())
        with self._lock, bulk_work():
            if key not in self._functions:
                self._functions[key] = self._read(Reading(keep_rules=for_jax, handlers=handlers))
            return self._functions[key]

    def source_files(self, target: str = "numpy") -> set[str]:
        """The Python files that were traced. A text may name any file, so it gives none."""
        eqns = self.function(target).body.walk() if self.live else ()
        return {eqn.origin.file for eqn in eqns if eqn.origin.file}
