"""Finds the file and line of the user's code that made an equation."""

from functools import lru_cache
from types import CodeType
from typing import Any

from unjax.ir import NO_ORIGIN, Frame, Origin
from unjax.read.live.context import context_of
from unjax.read.live.frames import LIBRARY, USER, file_kind

_BODIES = {"scan": ["jaxpr"], "while": ["cond_jaxpr", "body_jaxpr"], "cond": []}


def user_frame(eqn: Any) -> tuple[CodeType, int] | None:
    """The innermost frame of the user's own code, or else of a library: its code and offset."""
    traceback = eqn.source_info.traceback
    if traceback is None:
        return None
    fallback = None
    for frame in zip(*traceback.raw_frames()):
        kind = file_kind(frame[0].co_filename)
        if kind == USER:
            return frame
        if kind == LIBRARY and fallback is None:
            fallback = frame
    return fallback


@lru_cache(maxsize=1024)
def _line_table(code: CodeType, file: str) -> list[int | None]:
    """The line of each instruction. `file` is part of the key: code objects compare without it."""
    return [line for line, *_ in code.co_positions()]


def _body_names(eqn: Any) -> tuple[str, ...]:
    """In the order of the blocks of the operation. A lambda, or a library's function, has ""."""
    if eqn.primitive.name not in _BODIES:
        return ()
    bodies = [eqn.params[key] for key in _BODIES[eqn.primitive.name]] or eqn.params["branches"]
    infos = [getattr(body, "jaxpr", body).debug_info for body in bodies]
    own = [file_kind(info.func_filename or "<frozen>") == USER for info in infos]
    return tuple(x.func_name * (ok and x.func_name.isidentifier()) for x, ok in zip(infos, own))


def _subscripts(eqn: Any) -> str:
    """`einsum` names a scope after them."""
    names = (str(entry.name) for entry in eqn.source_info.name_stack.stack)
    return next((name for name in names if "->" in name), "")


def origin_of(eqn: Any, frames: tuple[Frame, ...] = (), stack: tuple[Frame, ...] = ()) -> Origin:
    scope, backward, context = context_of(eqn)
    frame = user_frame(eqn)
    subscripts = _subscripts(eqn) if eqn.primitive.name == "dot_general" else ""
    if frame is None:
        marked = scope or backward or context or frames or subscripts
        origin = Origin(None, None, scope, backward, context, (), frames, subscripts)
        return origin if marked else NO_ORIGIN
    code, offset = frame
    line, bodies = _line_table(code, code.co_filename)[offset // 2], _body_names(eqn)
    return Origin(
        code.co_filename, line, scope, backward, context, bodies, frames, subscripts, stack=stack
    )
