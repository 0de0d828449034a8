"""Holds the program that the user gave, and reads it into IR when a target first needs it."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from unjax.ir import Function
from unjax.ir.bulk_work import bulk_work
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
        self._readings: dict[Any, tuple[Function, Reading]] = {}
        if first is not None:
            self._readings[False, (), tuple(REGISTERED.items())] = first, Reading()
        self._lock = threading.RLock()

    @staticmethod
    def of_live(live: "LiveProgram") -> "Loaded":
        return Loaded(live.function, live)

    @staticmethod
    def of_function(function: Function) -> "Loaded":
        return Loaded(lambda _: function, first=function)

    def function(self, keep_rules: bool = False) -> Function:
        """The IR. Derivative rules take time to read, and only code that runs on JAX needs them."""
        return self.reading(keep_rules)[0]

    def reading(self, keep_rules: bool) -> tuple[Function, Reading]:
        keep_rules &= self.live is not None
        handlers = dict(HANDLERS) if keep_rules else {}
        key = keep_rules, tuple(handlers.items()), tuple(REGISTERED.items())
        with self._lock, bulk_work():
            if key not in self._readings:
                reading = Reading(keep_rules, handlers=handlers)
                self._readings[key] = self._read(reading), reading
            return self._readings[key]

    def source_files(self, keep_rules: bool = False) -> set[str]:
        """The Python files that were traced. A text may name any file, so it gives none."""
        eqns = self.function(keep_rules).body.walk() if self.live else ()
        return {eqn.origin.file for eqn in eqns if eqn.origin.file}
