"""Traces a program again, so that it shows what a library passes to the user's functions.

A traceback has no variables. So Python's own tracing stops at each such call, and adds a callback
of its arguments to the jaxpr.
"""

import dataclasses
import functools
import inspect
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import Any

import jax

from unjax.read.live import internals
from unjax.read.live.frames import LIBRARY, USER, file_kind
from unjax.read.live.program import LiveProgram
from unjax.read.passed import Passed

_MOST_LEAVES = 4  # An argument with more holds weights.
_PLUMBING = re.compile("flatten|^__(?!call__)")
# A part of the key of JAX's caches, which must neither skip a call nor keep these callbacks.
_TRACING = jax.make_user_context()


def showing_arguments(live: LiveProgram, functions: Collection[str]) -> LiveProgram:
    """Each call of the user's functions from outside their code begins with a `Passed` callback.

    `functions` are qualified names. With none, it takes whichever a library calls.
    """
    flat = live.flat
    assert flat is not None

    def watched(*arrays: Any) -> list[Any]:
        with _watching(functions):
            return flat(*arrays)

    shapes = [x.aval.shape for x in live.jaxpr.invars]
    with _TRACING(object()):
        return dataclasses.replace(live, flat=watched).traced_again(shapes)


@contextmanager
def _watching(functions: Collection[str]) -> Iterator[None]:
    before = sys.gettrace()
    sys.settrace(functools.partial(_on_call, functions))
    try:
        yield
    finally:
        sys.settrace(before)


def _is_wanted(functions: Collection[str], frame: FrameType) -> bool:
    code, caller = frame.f_code, frame.f_back
    if caller is None or file_kind(code.co_filename) != USER:
        return False
    kind = file_kind(caller.f_code.co_filename)
    if functions:
        return code.co_qualname in functions and kind != USER
    is_plain = not code.co_flags & inspect.CO_GENERATOR and not _PLUMBING.search(code.co_name)
    return is_plain and kind == LIBRARY


def _on_call(functions: Collection[str], frame: FrameType, *_: Any) -> Any:
    if not _is_wanted(functions, frame):
        return None
    call = ExitStack()
    call.enter_context(internals.own_tracebacks())
    if arrays := dict(_arrays_of(frame)):
        _show(
            Passed(frame.f_code.co_qualname, tuple(arrays), (0,) * len(arrays)),
            list(arrays.values()),
        )

    def on_event(_: FrameType, event: str, __: Any) -> Any:
        if event == "return":  # An exception ends in one too.
            call.close()
        return on_event

    return on_event


def _arrays_of(frame: FrameType) -> Iterator[tuple[str, Any]]:
    code = frame.f_code
    names = [x for x in code.co_varnames[: code.co_argcount] if x != "self"]
    for name in names:
        leaves = jax.tree.leaves_with_path(frame.f_locals.get(name))
        for path, leaf in leaves if len(leaves) <= _MOST_LEAVES else ():
            if isinstance(leaf, jax.core.Tracer) and _is_number(leaf):
                yield name + jax.tree_util.keystr(path), jax.lax.stop_gradient(leaf)


def _is_number(tracer: Any) -> bool:
    return isinstance(tracer, jax.Array) and jax.dtypes.issubdtype(tracer.dtype, jax.numpy.number)


def _show(passed: Passed, arrays: Sequence[Any]) -> None:
    """Under `vmap`, a callback by itself would be repeated for each member of the batch."""
    show = jax.custom_batching.custom_vmap(lambda *arrays: jax.debug.callback(passed, *arrays))

    @show.def_vmap
    def _(_: int, batched: Sequence[bool], *arrays: Any) -> tuple[None, None]:
        axes = tuple(count + more for count, more in zip(passed.batch_axes, batched))
        _show(dataclasses.replace(passed, batch_axes=axes), arrays)
        return None, None

    show(*arrays)
