"""The names at the top of a generated module: its imports, helpers and globals."""

import builtins
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from unjax.ir import DType, Function
from unjax.ir.dtypes import C128, F64
from unjax.ir.sizes import Size, Undecided
from unjax.source import literals
from unjax.source.expr import NONE, Constant, Expr, Name, dict_of, list_of, tuple_of
from unjax.source.link import Import, runtime
from unjax.source.names import Namer, parameter_names
from unjax.targets.record import Options

T = TypeVar("T")

_IMPORTS = {
    "jax": Import("jax"),
    "jnp": Import("jax.numpy"),
    "lax": Import("jax", "lax"),
    "np": Import("numpy"),
    "ml_dtypes": Import("ml_dtypes"),
    "partial": Import("functools", "partial"),
    "Path": Import("pathlib", "Path"),
    "b64decode": Import("base64", "b64decode"),
}
_BUILTINS = frozenset(name for name in dir(builtins) if name[0] != "_") - {"credits", "license"}
# Never given to a variable, as the output often needs them. Lint objects to the last three.
_RESERVED = (*_IMPORTS, "range", "len", "int", "bool", "print", "_", "l", "O", "I")


class Namespace(ABC):
    target: str  # Its name, which is also that of its package under `unjax.runtime`.
    arrays: str  # The array module, such as "jnp".
    libraries: Mapping[str, Import] = {}  # What `lib` knows beside the usual modules.
    extremes: Mapping[str, str] = {"max": "max", "min": "min"}  # The functions for sizes.

    def __init__(self, function: Function, options: Options, in_memory: bool = False) -> None:
        self.function, self.options = function, options
        self.sizes = function.named_sizes()
        self.in_memory = in_memory  # It will be run here, and can be handed live objects.
        self.warnings: list[str] = []
        self._shared: dict[Hashable, Any] = {}
        self._paths: dict[str, Expr] = {}
        self._globals = {function.name}
        self._reserved = (*_RESERVED, *self.libraries)
        self._scopes = [Namer(parameter_names(function))]
        self._imports: dict[str, Import] = {}
        self._helpers: list[str] = []
        self._aliases: dict[str, str] = {}  # Outside names, as this module spells them.

    @abstractmethod
    def dtype(self, dtype: DType) -> Expr: ...

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def new_scope(self, taken: Sequence[str] = ()) -> Namer:
        """The namer of a new top-level function."""
        self._scopes.append(Namer([*self._reserved, *taken], outer=self._globals))
        return self._scopes[-1]

    def function_name(self, hint: str) -> Name:
        """For one of the program's functions, which may call a helper of its own name."""
        return self.global_name(f"apply_{hint}" if hint in self._helpers else hint)

    def global_name(self, hint: str, default: str = "function") -> Name:
        """A new name at the top of the module, which hides nothing and which nothing hides."""
        namer = Namer([*self._reserved, *_BUILTINS], outer=self._globals)
        name = namer.fresh(hint, default)
        while any(name in scope for scope in self._scopes):
            name = namer.fresh(hint, default)
        self._globals.add(name)
        return Name(name)

    def once(self, key: Hashable, define: Callable[[], T]) -> T:
        """What `define` gave the first time that this key was asked for."""
        if key not in self._shared:
            self._shared[key] = define()
        return cast(T, self._shared[key])

    def lib(self, path: str) -> Expr:
        """A built-in or a member of a usual module, such as "range" or "jax.nn.relu"."""
        if path not in self._paths:
            root, *attributes = path.split(".")
            known = {**_IMPORTS, **self.libraries}
            source = known[root] if root not in _BUILTINS else Import("builtins", root)
            expr: Expr = self.imported(source, root)
            for attribute in attributes:
                expr = expr.attr(attribute)
            self._paths[path] = expr
        return self._paths[path]

    def imported(self, source: Import, name: str | None = None) -> Name:
        """Imports anything else, such as `Import("jax.sharding", "PartitionSpec"), "P"`."""
        for part in (*source.module.split("."), source.member or "_"):
            Name(part)  # Refuses anything but an identifier.
        name = name or source.member or source.module
        if self._imports.setdefault(name, source) != source:
            return self.imported(source, name + "_")
        return self._outside(name)

    def helper(self, name: str) -> Name:
        """A helper of this target's runtime, which will be copied into the module."""
        if name not in runtime(self.target):
            raise LookupError(f"the {self.target} runtime has no helper {name}")
        if name not in self._helpers:
            self._helpers.append(name)
        return self._outside(name)

    def _outside(self, name: str) -> Name:
        if name not in self._aliases:
            given = self.function.name, *parameter_names(self.function)
            used = name in self._globals or any(name in scope for scope in self._scopes)
            hidden = name in given or (used and name not in self._reserved)
            self._aliases[name] = self.global_name(name + "_").text if hidden else name
            self._globals.add(self._aliases[name])
        return Name(self._aliases[name])

    def own_path(self) -> Expr:
        """That of the saved module, beside which its data lies."""
        path = self.lib("Path")(Name("__file__"))
        return path.attr("resolve")() if self.options.through_link else path

    def special(self, name: str) -> Expr:
        return self.lib(name if name == "complex" else f"{self.arrays}.{name}")

    def literal(self, value: Any) -> Expr:
        """A plain Python value or a DType, at any depth of tuples, lists and dictionaries."""
        if isinstance(value, Expr):
            return value
        if isinstance(value, DType):
            return self.dtype(value)
        if isinstance(value, tuple | list):
            return (list_of if isinstance(value, list) else tuple_of)(map(self.literal, value))
        if isinstance(value, dict):
            return dict_of((self.literal(key), self.literal(x)) for key, x in value.items())
        if isinstance(value, float | complex):
            dtype = F64 if isinstance(value, float) else C128
            return literals.number(np.asarray(value)[()], dtype, self.special)
        if isinstance(value, Size):
            raise Undecided(f"it needs the size {value} outside of any function")
        return NONE if value is None else Constant(value)
