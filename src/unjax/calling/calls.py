"""Binds a call's arguments, checks their containers and static data, and flattens them."""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from unjax.calling.baked import LocalNode, comparable
from unjax.calling.state import Updater
from unjax.errors import ArgumentError, warn
from unjax.ir import Baked, Function
from unjax.read.loaded import Loaded
from unjax.runtime import containers, modules, sharing
from unjax.runtime.calls import is_baked, shortening
from unjax.source.names import parameter_names
from unjax.targets.arguments import Special, layout_of, refusing
from unjax.targets.record import Flat

_Kind = inspect.Parameter


def _signature(function: Function) -> inspect.Signature:
    """Keyword parameters may be given by position too, as `example_args` gives them."""
    kinds = {"*": _Kind.VAR_POSITIONAL, "**": _Kind.VAR_KEYWORD}
    declared, kind = [], _Kind.POSITIONAL_OR_KEYWORD
    for parameter, name, default in zip(
        function.parameters, parameter_names(function), function.defaults(as_positional=True)
    ):
        declared.append(
            _Kind(
                name,
                kinds.get(parameter.kind, kind),
                default=_Kind.empty if default is None else default,
            )
        )
        if parameter.kind == "*":
            kind = _Kind.KEYWORD_ONLY  # type: ignore[assignment]
    return inspect.Signature(declared)


def _container(special: Special, local: bool) -> Any:
    if special.name == "Baked":
        return modules.Baked(comparable(special.args[0], local))
    node = LocalNode if local else modules.Node
    kind: Any = {"Node": node, "Fields": containers.Fields, "Shared": sharing.Shared}[special.name]
    return kind(*special.args, **special.fields or {})


class Flattener:
    """Checks a call's containers and static data, and gives its leaves as they are."""

    def __init__(self, loaded: Loaded, function: Function) -> None:
        function = function.without_references()
        self.signature = _signature(function)
        self._name, self._shared = function.name, function.shared_parts()
        local = loaded.live is not None
        make = functools.partial(_container, local=local)
        self._layouts = {
            name: layout_of(parameter.tree, itertools.repeat("array"), make, local)
            for name, parameter in zip(self.signature.parameters, function.parameters)
        }
        traced = loaded.containers.arguments if loaded.containers and not self._shared else None
        self._treedef = traced and traced.treedef
        parts = enumerate(traced.parts if traced else ())
        self._static = {at: comparable(x, local) for at, x in parts if isinstance(x, Baked)}
        original = function.original
        baked = {name: comparable(x, local) for name, x in original.baked}
        self._shorten = shortening(
            self.signature, original.positions, original.required, baked, warn
        )
        is_starred = any(x.kind in ("*", "**") for x in function.parameters)
        names = tuple(self._layouts)
        is_shifted = original.positions[: len(names)] != names[: len(original.positions)]
        # A call with this many arguments and no keywords needs no binding.
        self.plain_count = None if is_starred or is_shifted else len(names)
        # Nor does one with positional arguments, `*rest` and perhaps `**options`.
        kinds = [x.kind for x in function.parameters if x.kind != "positional"]
        is_simple = kinds in (["*"], ["*", "**"]) and not is_shifted
        self._star, self._has_options = (
            len(names) - len(kinds) if is_simple else None,
            "**" in kinds,
        )

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        return self.leaves(self.bound(args, kwargs))

    def bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Sequence[Any]:
        """A value for each parameter."""
        if not kwargs and len(args) == self.plain_count:
            return args
        if not kwargs and self._star is not None and len(args) >= self._star:
            return [*args[: self._star], tuple(args[self._star :]), *[{}] * self._has_options]
        try:
            args, kwargs = self._shorten(args, kwargs)
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"cannot call {self._name}{self.signature}: {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def leaves(self, values: Sequence[Any]) -> list[Any]:
        if self._treedef is not None:
            static = self._static
            try:
                leaves, treedef = sys.modules["jax"].tree_util.tree_flatten(list(values))
                if treedef == self._treedef:  # The test by which `jax.jit` reuses a trace.
                    if not static:
                        return cast(list[Any], leaves)
                    if all(is_baked(leaves[at], traced) for at, traced in static.items()):
                        return [x for at, x in enumerate(leaves) if at not in static]
            except (TypeError, ValueError):
                pass  # JAX cannot sort these keys or compare this data, so we look ourselves.
        return self.conformed(values)

    @refusing
    def conformed(self, values: Sequence[Any]) -> list[Any]:
        leaves: list[Any] = []
        for value, (name, layout) in zip(values, self._layouts.items()):
            containers.conformed(value, layout, name, lambda leaf, *_: leaves.append(leaf))
        sharing.require_shared(dict(zip(self._layouts, values)), self._shared)
        return leaves


class Caller:
    """Calls a function of flat arrays as the original is called."""

    def __init__(self, loaded: Loaded, function: Function) -> None:
        self.flatten, self.rebuild = Flattener(loaded, function), _result_builder(loaded, function)
        self.signature, self._result = self.flatten.signature, function.result
        self._count = function.result.leaf_count
        changes = loaded.containers.changes if loaded.containers else ()
        self.updater = Updater(function, changes) if changes else None
        self._has_plain_result = not any(x.node or x.baked for _, x in function.result.walk())

    def call(
        self, flat: Flat, args: Sequence[Any], kwargs: Mapping[str, Any], without_jax: bool = False
    ) -> Any:
        """`without_jax` keeps to plain Python where it can, which `torch.compile` can follow."""
        values = self.flatten.bound(args, kwargs)
        leaves = self.flatten.conformed(values) if without_jax else self.flatten.leaves(values)
        update = self.updater and self.updater.prepare(dict(zip(self.signature.parameters, values)))
        results = flat(*leaves)
        if update:
            update(leaves, results)
        if without_jax and self._has_plain_result:
            return self._result.build(iter(results))
        return self.rebuild(results[: self._count])


def with_signature(loaded: Loaded, function: Function, flat: Flat) -> Callable[..., Any]:
    caller = Caller(loaded, function)
    flatten, rebuild = caller.flatten, caller.rebuild
    # A call in a control loop should cost microseconds, so bare arrays go straight through.
    is_flat = all(parameter.tree.kind == "leaf" for parameter in function.parameters)
    flat_count = flatten.plain_count if is_flat else None

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) != flat_count or kwargs:
            return rebuild(flat(*flatten(args, kwargs)))
        return rebuild(flat(*args))

    def call_and_update(*args: Any, **kwargs: Any) -> Any:
        return caller.call(flat, args, kwargs)

    chosen = call_and_update if caller.updater else call
    chosen.__name__ = chosen.__qualname__ = function.name
    chosen.__signature__ = flatten.signature  # type: ignore[attr-defined]
    return chosen


def _result_builder(loaded: Loaded, function: Function) -> Callable[[Sequence[Any]], Any]:
    if loaded.containers is not None:
        result = loaded.containers.result
        return result.treedef.unflatten if result.is_plain else result.build
    return lambda leaves: function.result.build(iter(leaves))
