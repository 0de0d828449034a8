"""Wraps a function in marked `jax.jit`s, and lets its arguments hold more than arrays."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from types import MethodType
from typing import Any

import jax

from unjax.calling.jit.groups import Mark
from unjax.calling.jit.lowering import with_calls_of_c
from unjax.errors import UnjaxError
from unjax.read.live import internals
from unjax.read.live.program import name_of
from unjax.read.live.statics import is_of_equinox
from unjax.read.live.trees import is_array, is_number

internals.rewrite_before_lowering(with_calls_of_c)


class Jitted:
    """Its state is in slots, since `jax.grad` and `jax.jit` copy a function's `__dict__`."""

    __slots__ = (
        "__dict__",
        "__weakref__",
        "_for_boxes",
        "_layers",
        "_made_from",
        "_needs_boxes",
        "_plain",
    )

    def __init__(
        self,
        fn: Callable[..., Any],
        static_argnums: int | Sequence[int] | None,
        static_argnames: str | Iterable[str] | None,
    ) -> None:
        if not callable(fn):
            raise UnjaxError(f"jit takes a function, not a {type(fn).__name__}.")
        if not isinstance(static_argnames, str | None):
            static_argnames = tuple(static_argnames)
        mark = Mark(name_of(fn))

        def marked(function: Callable[..., Any]) -> Any:
            def call(*args: Any, **kwargs: Any) -> Any:
                return function(*args, **kwargs)

            functools.update_wrapper(call, fn, updated=())
            call.__name__ = mark
            return jax.jit(call, static_argnums=static_argnums, static_argnames=static_argnames)

        def unboxing(*args: Any, **kwargs: Any) -> Any:
            return _boxed(fn(*_unboxed(args), **_unboxed(kwargs)))

        # The outermost `jit` of a program is no equation, so there is a second one inside it.
        inner = marked(fn), marked(unboxing)
        self._plain, self._for_boxes = map(marked, inner)
        self._layers = self._plain, self._for_boxes, *inner
        self._needs_boxes, self._made_from = False, (fn, static_argnums, static_argnames)
        functools.update_wrapper(self, fn, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._through("__call__", args, kwargs)

    def eval_shape(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._through("eval_shape", args, kwargs)

    def trace(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._through("trace", args, kwargs)

    def lower(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.trace(*args, **kwargs).lower()

    def clear_cache(self) -> None:
        for jitted in self._layers:
            jitted.clear_cache()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Jitted, self._made_from

    def __repr__(self) -> str:
        return f"<unjax.jit of {self._plain.__name__}>"

    def _through(self, method: str, args: Any, kwargs: Any) -> Any:
        """Looking for what to box takes longer than a call, so JAX's refusal starts it."""
        if not self._needs_boxes:
            try:
                return getattr(self._plain, method)(*args, **kwargs)
            except TypeError:
                if not any(map(_is_box, jax.tree.leaves(_boxed((args, kwargs)), _is_box))):
                    raise
        results = getattr(self._for_boxes, method)(*_boxed(args), **_boxed(kwargs))
        self._needs_boxes = True
        return _unboxed(results)


@jax.tree_util.register_static
@dataclass(frozen=True)
class _Box:
    """Carries a leaf that is no array, such as a module's activation function, as static data."""

    value: Any
    kind: type  # 1, 1.0 and True are equal.


def _is_box(part: Any) -> bool:
    return isinstance(part, _Box)


def _boxed(tree: Any) -> Any:
    def box(leaf: Any, with_numbers: bool = False) -> Any:
        is_static = not is_array(leaf) or (with_numbers and is_number(leaf))
        return _Box(leaf, type(leaf)) if is_static else leaf

    def visit(part: Any) -> Any:
        if is_of_equinox(type(part)):
            return jax.tree.map(lambda leaf: box(leaf, with_numbers=True), part)
        return box(part)

    return jax.tree.map(visit, tree, is_leaf=lambda part: is_of_equinox(type(part)))


def _unboxed(tree: Any) -> Any:
    return jax.tree.map(lambda x: x.value if _is_box(x) else x, tree, is_leaf=_is_box)
