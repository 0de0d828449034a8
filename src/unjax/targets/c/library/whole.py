"""Puts the functions of a library together, and writes its header and its source."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from unjax.ir import Function
from unjax.progress import working
from unjax.source.names import Namer
from unjax.targets.c.interface import BANNER
from unjax.targets.c.library.constants import SharedArrays, shared_weights
from unjax.targets.c.library.header import header
from unjax.targets.c.library.member import Member
from unjax.targets.c.library.names import function_symbols, own_symbols
from unjax.targets.c.library.signature import Signature, argument_parts
from unjax.targets.c.library.stored import join_weights
from unjax.targets.c.library.structs import Root, Structs
from unjax.targets.c.library.wrapper import Wrapper
from unjax.targets.c.runtime import link
from unjax.targets.c.weights import WeightsStruct


class Entry(NamedTuple):
    function: Function  # If it has `weights`, they come from the library's file.
    doc: str = ""
    is_public: bool = True  # Otherwise only text that is added to the source can call it.


class Library:
    def __init__(self, name: str, entries: Mapping[str, Entry]) -> None:
        self.name, self._entries = name, entries
        symbols = function_symbols(name, entries)
        own = own_symbols(name, entries)
        self.names = Namer(own)  # Those at file scope.
        functions = {key: x.function for key, x in entries.items()}
        public = {key: x.function for key, x in entries.items() if x.is_public}
        known = {x.layout for each in public.values() for x in argument_parts(each).values()}
        signatures = {key: Signature(x, symbols[key], known, own) for key, x in public.items()}
        self.names.keep({x: x for each in signatures.values() for x in each.names.stems})
        self.structs = Structs(name, list(_roots(signatures, symbols)), self.names)

        stored = join_weights({key: x.weights for key, x in functions.items() if x.weights})
        self.weights = stored.weights if stored.weights.arrays else None
        self.struct = self.weights and WeightsStruct(self.weights, name)
        fields, shared = (
            self.struct.fields if self.struct else [],
            shared_weights(functions.values()),
        )
        self.members: dict[str, Member] = {}
        for key, function in functions.items():
            with working(f"writing {symbols[key]}"):
                places = [fields[at] for at in stored.positions.get(key, ())]
                self.members[key] = Member(symbols[key], function, shared, places)

        self._arrays = SharedArrays(name, self.names)
        counts = Counter(x for member in self.members.values() for x in member.arrays)
        for member in self.members.values():
            member.link(self._arrays, {x for x in member.arrays if counts[x] > 1})
        self.wrappers = {
            key: Wrapper(self.members[key], x, self.structs, f"{name}_weights")
            for key, x in signatures.items()
        }

    def header(self, more: Iterable[str] = ()) -> str:
        """`more` are declarations for its end."""
        docs = {self.members[key].symbol: self._entries[key].doc for key in self.wrappers}
        before = [*self.structs.definitions, self.struct.declarations() if self.struct else ""]
        return header(self.name, list(self.wrappers.values()), docs, before, more)

    def source(self, more: str = "") -> str:
        """`more` is code for its end, which may call the members."""
        parts = self._arrays.definitions()
        for key, member in self.members.items():
            parts.append(member.definition())
            parts += [self.wrappers[key].definition()] if key in self.wrappers else []
        parts += [self.struct.definition()] if self.struct else []
        text = "\n".join(filter(None, [*parts, more]))
        return "\n".join([BANNER, link(text, self.name), f'#include "{self.name}.h"\n', text])


def _roots(signatures: Mapping[str, Signature], symbols: Mapping[str, str]) -> Iterable[Root]:
    """Arguments come first, as they have the better names."""
    for key, signature in signatures.items():
        for x in signature.arguments:
            yield Root(
                x.part, [x.name, f"{key}_{x.name}"], f"the argument {x.name} of {symbols[key]}"
            )
    for key, signature in signatures.items():
        for at, x in enumerate(signature.results):
            hints = [f"{key}_result{f'{at}' * (len(signature.results) > 1)}"]
            yield Root(x.part, hints, f"the result of {symbols[key]}")
