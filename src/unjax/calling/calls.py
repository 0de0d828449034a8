"""Binds a call's arguments, checks their containers and static data, and flattens them."""

import inspect
import itertools
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from unjax.errors import ArgumentError, UnjaxWarning
from unjax.ir import Function
from unjax.read.loaded import Loaded
from unjax.read.static import local_fingerprint
from unjax.runtime.calls import is_baked, shortening
from unjax.runtime.containers import Fields, Node, conformed
from unjax.source.names import parameter_names
from unjax.targets.arguments import Special, layout_of, refusing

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


class _LocalNode(Node):
    def identify(self, static: Any) -> str:
        return local_fingerprint(static)


def _container(special: Special) -> Any:
    kind = _LocalNode if special.name == "Node" else Fields
    return kind(*special.args, **special.fields or {})


class _Baked:
    """A value that equals its copies, even if its class does not compare them."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        if type(other) is type(self._value) and is_baked(other, self._value):
            return True
        return local_fingerprint(other) == local_fingerprint(self._value)

    def __repr__(self) -> str:
        return "the traced value"


class Flattener:
    """Checks a call's containers and static data, and gives its leaves as they are."""

    def __init__(self, loaded: Loaded, function: Function) -> None:
        self.signature = _signature(function)
        self._name = function.name
        self._treedef = loaded.live.argument_treedef if loaded.live else None
        self._layouts = {
            name: layout_of(parameter.tree, itertools.repeat(""), _container, local=True)
            for name, parameter in zip(self.signature.parameters, function.parameters)
        }
        original = function.original
        baked = {name: x if original.is_literal(x) else _Baked(x) for name, x in original.baked}
        self._shorten = shortening(
            self.signature, original.positions, original.required, baked, _warn
        )
        is_starred = any(x.kind in ("*", "**") for x in function.parameters)
        names = tuple(self._layouts)
        is_shifted = original.positions[: len(names)] != names[: len(original.positions)]
        # A call with this many arguments and no keywords needs no binding.
        self.plain_count = None if is_starred or is_shifted else len(names)

    def __call__(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        if kwargs or len(args) != self.plain_count:
            args = self._bound(args, kwargs)
        if self._treedef is not None:
            try:
                leaves, treedef = sys.modules["jax"].tree_util.tree_flatten(list(args))
                if treedef == self._treedef:  # The test by which `jax.jit` reuses a trace.
                    return cast(list[Any], leaves)
            except (TypeError, ValueError):
                pass  # JAX cannot sort these keys or compare this data, so we look ourselves.
        return self._leaves(args)

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        try:
            args, kwargs = self._shorten(args, kwargs)
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise ArgumentError(f"cannot call {self._name}{self.signature}: {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    @refusing
    def _leaves(self, args: Sequence[Any]) -> list[Any]:
        leaves: list[Any] = []
        for value, (name, layout) in zip(args, self._layouts.items()):
            conformed(value, layout, name, lambda leaf, *_: leaves.append(leaf))
        return leaves


def _warn(message: str) -> None:
    """Points at the first line outside of unjax, whichever function was called."""
    modules = (x.frame.f_globals.get("__name__", "") for x in inspect.stack(0))
    depth = len(list(itertools.takewhile(lambda name: name.startswith("unjax."), modules)))
    warnings.warn(message, UnjaxWarning, stacklevel=depth + 1)


def with_signature(
    loaded: Loaded, function: Function, flat: Callable[..., Sequence[Any]]
) -> Callable[..., Any]:
    flatten, rebuild = Flattener(loaded, function), _result_builder(loaded, function)
    # A call in a control loop should cost microseconds, so bare arrays go straight through.
    is_flat = all(parameter.tree.kind == "leaf" for parameter in function.parameters)
    flat_count = flatten.plain_count if is_flat else None

    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) != flat_count or kwargs:
            return rebuild(flat(*flatten(args, kwargs)))
        return rebuild(flat(*args))

    call.__name__ = call.__qualname__ = function.name
    call.__signature__ = flatten.signature  # type: ignore[attr-defined]
    return call


def _result_builder(loaded: Loaded, function: Function) -> Callable[[Sequence[Any]], Any]:
    if loaded.live is not None and loaded.live.result_treedef is not None:
        return loaded.live.result_treedef.unflatten  # type: ignore[no-any-return]
    return lambda leaves: function.result.build(iter(leaves))
