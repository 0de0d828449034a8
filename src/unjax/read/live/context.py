"""Reads the named scopes, XLA metadata and mesh in force when JAX recorded an equation."""

import linecache
import re
from functools import lru_cache
from types import CodeType
from typing import Any

import jax

from unjax.ir import Context
from unjax.ops.sharding import Mesh
from unjax.read.live.frames import LIBRARY, USER, file_kind
from unjax.read.live.sharding import mesh_of

_OPENERS = frozenset(("named_scope", "named_call"))
_OPENED_BY_TRANSFORMS = ("checkpoint", "rematted_computation")
# The name given to a scope, and whether it goes on with a replacement field.
_SCOPE_LITERAL = re.compile(r"""named_scope\(\s*f?["']([^"'{]+)(\{?)""")


def context_of(eqn: Any) -> tuple[tuple[str, ...], bool, Context | None]:
    """The scopes that libraries opened, whether this is a backward pass, and its `Context`."""
    stack = eqn.source_info.name_stack.stack
    settings = _settings(eqn.ctx, jax.sharding.get_abstract_mesh())
    if not stack:
        return (), False, settings
    backward = any(_is_transform(entry) and entry.name == "transpose" for entry in stack)
    names = [str(entry.name) for entry in stack if not _is_transform(entry)]
    names = [name for name in names if name not in _OPENED_BY_TRANSFORMS]
    own, others = _split_scopes(names, eqn.source_info.traceback) if names else ((), ())
    return others, backward, (settings or Context())._replace(scopes=own) if own else settings


@lru_cache(maxsize=256)
def _settings(recorded: Any, outermost: Any) -> Context | None:
    context = Context(
        metadata=_metadata(recorded.xla_metadata),
        compute_on=getattr(recorded, "compute_type", None),
        mesh=_changed_mesh(recorded, outermost),
    )
    return context if any(context) else None


def _is_transform(entry: Any) -> bool:
    return type(entry).__name__ == "Transform"


def _metadata(settings: dict[str, Any] | None) -> tuple[tuple[str, Any], ...]:
    return tuple(sorted((key, _plain_setting(value)) for key, value in (settings or {}).items()))


def _plain_setting(value: Any) -> Any:
    """XLA sees a setting as text, so any other object can be replaced by its text."""
    return value if value is None or type(value) in (bool, int, float, str) else str(value)


def _changed_mesh(context: Any, outermost: Any) -> Mesh | None:
    """The mesh in force, where `auto_axes` or the like has made it other than the caller's."""
    with context.manager:
        mesh = mesh_of(jax.sharding.get_abstract_mesh())
    base = mesh_of(outermost)
    if mesh is None or mesh == base:
        return None
    if "manual" not in mesh.types:
        return mesh
    # A shard_map sets the mesh itself, and leaves the types of its other axes as they were.
    same_axes = base is not None and base.names == mesh.names
    changed = base and any(new not in (old, "manual") for old, new in zip(base.types, mesh.types))
    return mesh if same_axes and changed else None


def _split_scopes(names: list[str], traceback: Any) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The scopes that the user's code opened, and the others.

    JAX does not record who opened a scope. It is the user's if one of their files spells its name,
    or else if no library on the call stack can have opened it.
    """
    codes = traceback.raw_frames()[0] if traceback else []
    spelled, libraries = _openers(tuple(codes))
    own = [
        bool(spelled.match(name)) or len(names) - position > libraries
        for position, name in enumerate(names)
    ]
    return (
        tuple(name for name, is_own in zip(names, own) if is_own),
        # The scope that einsum names after its subscripts is no section of the program.
        tuple(name for name, is_own in zip(names, own) if not is_own and "->" not in name),
    )


@lru_cache(maxsize=1024)
def _openers(codes: tuple[CodeType, ...]) -> tuple[re.Pattern[str], int]:
    """The names that the user's files spell, and at most how many inner scopes libraries opened."""
    spellings: list[str] = []
    libraries = 0
    # Innermost first. Whatever called the tracer, such as a test runner, opened no scope.
    tracers = [at for at, code in enumerate(codes) if code.co_name.startswith("trace_to_jaxpr")]
    for code in codes[: max(tracers, default=None)]:
        kind = file_kind(code.co_filename)
        if kind == USER:
            spellings += _spellings(code.co_filename)
        elif kind == LIBRARY:
            libraries += len(codes)
        else:
            libraries += not _OPENERS.isdisjoint(code.co_names)
    return re.compile("|".join(spellings) or "(?!)"), libraries


@lru_cache(maxsize=64)
def _spellings(file: str) -> list[str]:
    found = _SCOPE_LITERAL.findall("".join(linecache.getlines(file)))
    return [re.escape(name) + ("" if field else "$") for name, field in found]
