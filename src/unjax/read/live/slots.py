"""Finds where a function holds arrays: by closure, as globals, by `partial`, or as a module.

Such a place is a *slot*: a cell, a global, an argument of a `partial` or an attribute. It holds a
pytree, and can be read and set.
"""

import functools
import inspect
import itertools
import operator
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import jax
import numpy as np

from unjax.ir import Path
from unjax.read.live.frames import HIDDEN, USER, file_kind
from unjax.read.live.original import position_names
from unjax.read.live.trees import Place, parts_in
from unjax.read.static import attributes_of

_MOST_HOLDERS = 4096
_DEEPEST_IN_LIBRARIES = 8  # Enough for the variables of a bound Flax module.
_SCALARS = (int, float, complex, str, bytes, np.generic)
_CONTAINERS = (dict, list, set, defaultdict, OrderedDict)
_WRAPPED = ("__wrapped__", "__self__", "__func__")
INTO_FUNCTION = ...  # A step of a root. A name needs those before it only to be unique.
ARRAYS = (np.ndarray, jax.Array)


class Slot(NamedTuple):
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    root: Path = ()  # The variables and attributes that lead to its pytree.
    path: Path = ()  # Its own place in that, if it is an attribute of a module.


def find_slots(fn: Any) -> list[Slot]:
    return _Search(fn).slots


def reference_paths(fn: Any) -> dict[int, Path]:
    """The way to each mutable reference that the function holds, by its `id`."""
    return _Search(fn).references


@contextmanager
def left_as_found(fn: Any) -> Iterator[list[Slot]]:
    """Gives the slots, and afterwards puts back what the objects around them held.

    An object may cache what it reads from a slot, as a bound Flax module does.
    """
    search = _Search(fn)
    objects = [(x, attributes_of(x)) for x in search.objects]
    containers = [(x, x.copy()) for x in search.containers]
    try:
        yield search.slots
    finally:
        for container, contents in containers:
            if not _holds_the_same(container, contents):
                container.clear()
                (container.extend if isinstance(container, list) else container.update)(contents)
        for holder, before in objects:
            now = attributes_of(holder)
            for name in now.keys() - before.keys():
                object.__delattr__(holder, name)
            for name in [name for name, x in before.items() if now.get(name, now) is not x]:
                object.__setattr__(holder, name, before[name])


def _holds_the_same(first: Any, second: Any) -> bool:
    parts = ([*x, *(x.values() if isinstance(x, dict) else ())] for x in (first, second))
    return len(first) == len(second) and all(map(operator.is_, *parts))


class _Search:
    """Goes from the function to whatever it holds, and on through functions and objects."""

    def __init__(self, fn: Any) -> None:
        self.slots: list[Slot] = []
        self.objects: list[Any] = []
        self.containers: list[Any] = []
        self.references: dict[int, Path] = {}
        self._owners: dict[Path, dict[int, tuple[int, Any]]] = {}
        self._seen: dict[Any, Any] = {}
        self._waiting: deque[tuple[Any, Path, int]] = deque([(fn, (), 0)])
        while self._waiting and len(self._seen) < _MOST_HOLDERS:
            holder, root, depth = self._waiting.popleft()
            if self._is_new(id(holder), holder):
                self._open(holder, root, depth)

    def _is_new(self, key: Any, holder: Any) -> bool:
        is_new = key not in self._seen
        self._seen[key] = holder  # Its id must not be used again.
        return is_new

    def _follow(self, holder: Any, root: Path = (), depth: int = 0) -> None:
        self._waiting.append((holder, root, depth))

    def _open(self, holder: Any, root: Path, depth: int) -> None:
        if isinstance(holder, functools.partial):
            self._partial(holder, root)
        elif isinstance(holder, MethodType):
            self._follow(holder.__func__)
            self._follow(holder.__self__, root)
        elif isinstance(holder, FunctionType):
            self._function(holder, (*root, INTO_FUNCTION))
        elif not isinstance(holder, type | ModuleType):
            self._object(holder, root, depth)

    def _partial(self, holder: functools.partial[Any], root: Path) -> None:
        def set_arguments(args: tuple[Any, ...]) -> None:
            holder.__setstate__((holder.func, args, holder.keywords, vars(holder)))  # type: ignore[attr-defined]

        self._follow(holder.func, root)
        for at, name in enumerate(position_names(holder.func, len(holder.args))):
            self._add(_element(Slot(lambda: holder.args, set_arguments), at), (*root, name))
        for name in holder.keywords:
            self._add(_item(holder.keywords, name), (*root, name))

    def _function(self, function: FunctionType, root: Path) -> None:
        code, kind = function.__code__, file_kind(function.__code__.co_filename)
        for name, cell in zip(code.co_freevars, function.__closure__ or ()):
            slot = _attribute(cell, "cell_contents")
            if kind != HIDDEN and self._is_new(id(cell), cell):
                self._add(slot, (*root, name), depth=int(kind != USER))
            elif callable(wrapped := _contents(slot)):  # As `grad` holds the user's function.
                self._follow(wrapped, root[:-1])
        if kind != USER:
            return
        defaults = function.__defaults__ or ()
        for at, name in enumerate(code.co_varnames[: code.co_argcount][::-1][: len(defaults)], 1):
            slot = _element(_attribute(function, "__defaults__"), len(defaults) - at)
            self._add(slot, (*root, name))
        for name in function.__kwdefaults__ or ():
            self._add(_item(function.__kwdefaults__ or {}, name), (*root, name))
        names = _names_in(code)
        modules = [x for x in map(function.__globals__.get, names) if _kind_of(x) == USER]
        for known in (function.__globals__, *(vars(x) for x in modules if inspect.ismodule(x))):
            for name in filter(known.__contains__, names):
                if self._is_new((id(known), name), known):
                    self._add(_item(known, name), (name,))

    def _object(self, holder: Any, root: Path, depth: int) -> None:
        kind = _kind_of(holder)
        for member in (x for base in type(holder).__mro__ for x in vars(base).values()):
            if kind == USER and isinstance(member, FunctionType):
                self._follow(member)
        if kind == HIDDEN or depth >= _DEEPEST_IN_LIBRARIES:
            if (wrapped := inspect.getattr_static(holder, "__wrapped__", None)) is not None:
                self._follow(wrapped, root, depth)
            return
        self.objects.append(holder)
        is_tree, depth = not jax.tree_util.all_leaves([holder]), depth + (kind != USER)
        if isinstance(inspect.getattr_static(holder, "__wrapped__", None), property):
            # `eqx.filter_jit` keeps a module as a flat tuple. This has the arrays' real paths.
            self._add(Slot(lambda: holder.__wrapped__, lambda _: None), (*root, "wrapped"))
        for name in attributes_of(holder):
            slot = _attribute(holder, name)
            if name.startswith("__"):
                self._follow(slot.get() if name in _WRAPPED else None, root)
            elif is_tree:
                self._add(slot, root, (name,), depth, owner=holder)
            else:
                self._add(slot, (*root, name), (), depth)

    def _add(
        self, slot: Slot, root: Path, path: Path = (), depth: int = 0, owner: Any = None
    ) -> None:
        """A module is the `owner` of all the slots that its attributes are."""
        value = _contents(slot)
        try:
            leaves = [value] if jax.tree_util.all_leaves([value]) else jax.tree.leaves(value)
            is_data = (
                leaves and not callable(value) and all(isinstance(x, _SCALARS) for x in leaves)
            )
            parts = [] if is_data else list(parts_in(value, Place((*root, *path))))
        except Exception:  # Flattening runs the user's code, and sorts the keys of dictionaries.
            return
        for place, part, opened in parts:
            if type(part) in _CONTAINERS:
                self.containers.append(part)
            elif isinstance(part, jax.Ref):
                steps = itertools.takewhile(lambda x: x is not INTO_FUNCTION, place.path[::-1])
                self.references.setdefault(id(part), tuple(steps)[::-1])
            elif opened is None and not isinstance(part, (*_SCALARS, *ARRAYS)):
                self._follow(part, place.path, depth)
            elif opened is not None and opened.tree.kind == "object":
                self._code_of(part, opened.structure.node_data()[1])
        if any(isinstance(x, ARRAYS) for x in leaves):
            root = self._unique(root, slot if owner is None else owner)
            self.slots.append(slot._replace(root=root, path=path))

    def _unique(self, root: Path, owner: Any) -> Path:
        """Two variables may have one name, as a global and the parameter of a `partial` do."""
        owners = self._owners.setdefault(root, {})
        number, _ = owners.setdefault(id(owner), (len(owners) + 1, owner))
        return root if number == 1 else (*root[:-1], f"{root[-1] if root else 'module'}{number}")

    def _code_of(self, node: Any, static: Any) -> None:
        """A module's methods, and the functions among its static data, may hold arrays too."""
        if self._is_new(id(type(node)), node) and _kind_of(node) == USER:
            self._waiting += ((x, (), 0) for x in vars(type(node)).values() if callable(x))
        for _, part, _ in parts_in(static, Place()) if callable(node) else ():
            if isinstance(part, FunctionType | MethodType | functools.partial):
                self._follow(part)


def _kind_of(value: Any) -> int:
    """Whose code a module, or the class of another value, is."""
    module = value if inspect.ismodule(value) else sys.modules.get(type(value).__module__)
    if module is None or module.__name__ == "__main__":
        return USER
    if module.__name__.startswith("jaxlib."):
        return HIDDEN
    return file_kind(inspect.getattr_static(module, "__file__", None) or "<frozen>")


def _contents(slot: Slot) -> Any:
    try:
        return slot.get()
    except ValueError:  # The variable of a cell has no value yet.
        return None


def _item(holder: dict[str, Any], key: str) -> Slot:
    return Slot(functools.partial(holder.get, key), functools.partial(holder.__setitem__, key))


def _element(whole: Slot, at: int) -> Slot:
    """One item of the tuple that a slot holds."""
    return Slot(
        lambda: whole.get()[at],
        lambda value: whole.set((*whole.get()[:at], value, *whole.get()[at + 1 :])),
    )


def _attribute(holder: Any, name: str) -> Slot:
    get = functools.partial(object.__getattribute__, holder, name)
    return Slot(get, functools.partial(object.__setattr__, holder, name))


def _names_in(code: CodeType) -> list[str]:
    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    return list(dict.fromkeys([*code.co_names, *(name for x in inner for name in _names_in(x))]))
