"""Holds the program that the user gave, and reads it into IR when a target first needs it."""

import dataclasses
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from unjax.errors import UnjaxError
from unjax.ir import Block, Function, Parameter, Tree
from unjax.ir.bulk_work import bulk_work
from unjax.ops.at_sizes import at_sizes
from unjax.progress import working
from unjax.read.reading import Reading
from unjax.read.registry import REGISTERED
from unjax.read.skeleton import Containers
from unjax.read.text import decode
from unjax.read.weights import Lifted, NoWeightsError, with_weights

if TYPE_CHECKING:
    from unjax.read.live import LiveProgram

# Filled by `register_prim_handler`.
HANDLERS: dict[str, Any] = {}


class Readings(NamedTuple):
    """A program that has left its process. A key says whether derivative rules are kept."""

    plain: Mapping[bool, Function]
    with_weights: Mapping[bool, Function | UnjaxError]
    containers: Containers | None
    text: str | None
    doc: str = ""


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
        self.containers = live.containers if live else None
        self.text = decode(text) if isinstance(text, bytes) else text  # Of a printed jaxpr.
        self.doc = live.doc if live else ""  # The function's docstring.
        self._read = read
        self._readings: dict[Any, tuple[Function, Reading]] = {}
        if first is not None:
            self._readings[False, (), tuple(REGISTERED.items())] = first, Reading()
        self._has_rules = live is not None
        self._lifted: tuple[Loaded, Lifted] | None = None
        self._unpickled: Mapping[bool, Function | UnjaxError] = {}
        self._lock = threading.RLock()

    @staticmethod
    def of_live(live: "LiveProgram") -> "Loaded":
        return Loaded(live.function, live)

    @staticmethod
    def of_function(function: Function) -> "Loaded":
        return Loaded(lambda _: function, first=function)

    @staticmethod
    def of_readings(readings: Readings) -> "Loaded":
        loaded = Loaded(lambda reading: readings.plain[reading.keep_rules], text=readings.text)
        loaded.containers, loaded._unpickled = readings.containers, readings.with_weights
        loaded._has_rules, loaded.doc = True, readings.doc
        return loaded

    def function(self, keep_rules: bool = False) -> Function:
        """The IR. Derivative rules take time to read, and not every target needs them."""
        return self.reading(keep_rules)[0]

    def reading(self, keep_rules: bool) -> tuple[Function, Reading]:
        keep_rules &= self._has_rules
        handlers = dict(HANDLERS) if keep_rules else {}
        key = keep_rules, tuple(handlers.items()), tuple(REGISTERED.items())
        with self._lock:
            if key not in self._readings:
                reading = Reading(keep_rules, handlers=handlers)
                with bulk_work(), working("reading the equations"):
                    self._readings[key] = self._read(reading), reading
            return self._readings[key]

    def at_sizes(self, values: Mapping[str, int]) -> "Loaded":
        """The program with numbers for its named sizes. A function is traced again."""
        if not values:
            return self
        if self.live is not None and self.live.flat is not None:
            shapes = [x.at(values).shape for x in self.function().body.param_types]
            return Loaded.of_live(self.live.traced_again(shapes))
        loaded = Loaded(lambda x: at_sizes(self.function(x.keep_rules), values), text=self.text)
        loaded.containers, loaded._has_rules = self.containers, self._has_rules
        return loaded

    def with_weights(self, keep_rules: bool) -> Function:
        """The IR with the arrays that the function holds as its first parameter."""
        if (known := self._unpickled.get(keep_rules)) is not None:
            if isinstance(known, UnjaxError):
                raise known
            return known
        with self._lock, bulk_work(), working("finding the weights"):
            if self._lifted is None and self.live is not None:
                from unjax.read.live.weights import lift_weights

                live, lifted = lift_weights(self.live, self.function)
                self._lifted = Loaded.of_live(live) if lifted.arrays else self, lifted
            loaded, lifted = self._lifted or (self, Lifted({}, is_searched=False))
            return with_weights(loaded.function(keep_rules), lifted)

    def with_any_weights(self, keep_rules: bool) -> Function:
        """The same if they can be found, and else the IR as it is."""
        try:
            return self.with_weights(keep_rules)
        except NoWeightsError:
            return self.function(keep_rules)
        except UnjaxError as error:
            function, note = self.function(keep_rules), f"the weights stay constants, since {error}"
            return dataclasses.replace(function, warnings=(*function.warnings, note))

    def with_weights_as_arguments(self) -> tuple["Loaded", list[Any]]:
        """A live program that takes them first, and their values. Itself, if it has none."""
        self.with_any_weights(self._has_rules)
        loaded, lifted = self._lifted or (self, Lifted({}))
        return loaded, [x.value for x in lifted.arrays.values()]

    def with_whole_state(self, function: Function) -> Function:
        """One of its readings, whose `state` also has the changed arrays that it returns anyway."""
        returned = self.containers.returned_state if self.containers else ()
        state = []
        for (name, *path), _ in returned:
            tree = Tree()
            for key in reversed(path):
                tree = Tree("dict", (tree,), (key,))
            state.append(Parameter(name, tree))
        body = function.body
        results = (*body.results, *(body.results[at] for _, at in returned))
        whole = dataclasses.replace(function, body=Block(body.params, body.eqns, results))
        return dataclasses.replace(whole, state=tuple(state)) if returned else function

    def notes(self, function: Function) -> tuple[str, ...]:
        """The warnings of a reading. What a text lacks was already said when it was parsed."""
        return function.warnings if self.text is None else ()

    def source_files(self, keep_rules: bool = False) -> set[str]:
        """The Python files that were traced. A text may name any file, so it gives none."""
        eqns = self.function(keep_rules).body.walk() if self.live else ()
        return {eqn.origin.file for eqn in eqns if eqn.origin.file}
