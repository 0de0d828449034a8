"""`Reading`, the options and warnings of reading one program, and the tools of all translations.

A translation is the function that emits the IR for one JAX primitive.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.ops.table import OPS
from unjax.read.raw import Body, RawEqn
from unjax.read.sharding_forms import as_out_sharding

REPORT = "Please report it, with the JAX version; `unjax.register` can stand in meanwhile."
TRACE_IT = "Use `unjax.trace` on the function instead."


class Source(NamedTuple):
    """The jaxpr that a block was read from. `check` runs it as the block's reference."""

    jaxpr: Any
    consts: Sequence[Any]
    values: Mapping[Any, Atom]  # What each of its variables became.


@dataclass
class Errors:
    """Where the jaxprs of a live program keep the error that `set_error_if` sets."""

    variables: set[Any] = field(default_factory=set)  # Those for its reference.
    codes: dict[Any, list[int]] = field(default_factory=dict)  # By the result of each write.
    is_needless: dict[int, bool] = field(default_factory=dict)  # By the `id` of a code's literal.


@dataclass
class Reading:
    # Whether derivative and batching rules are wanted. Only the JAX target can use them.
    keep_rules: bool = False
    finds_constraints: bool = False  # A comparison of sizes that is not proved ends the reading.
    jax_version: tuple[int, ...] | None = None  # Of a printed text, if the user stated it.
    axis_sizes: dict[str, int] = field(default_factory=dict)  # The named axes in scope.
    kernel_axes: dict[Any, str] = field(default_factory=dict)  # Those of kernels, with a text.
    # Primitives that the JAX output writes through a user's handler.
    handlers: Mapping[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    sources: dict[Block, Source] = field(default_factory=dict)  # Of a live program's blocks.
    errors: Errors = field(default_factory=Errors)

    def warn(self, message: str) -> None:
        message = message.removeprefix(": ")  # The place that it starts with may be unknown.
        if message not in self.warnings:
            self.warnings.append(message)


# Emits the IR for one equation and returns its results. It may raise CannotExpress.
Translation = Callable[[Builder, RawEqn, Reading], Sequence[Atom]]


def emit_as(op: str, builder: Builder, raw: RawEqn, harmless: Iterable[str] = ()) -> Sequence[Atom]:
    """Emits `op` with the remaining parameters as attributes. An unknown one is refused."""
    params, known = raw.params, OPS[op].attrs
    for key in harmless:
        params.pop(key, None)
    if params:
        if "out_sharding" in known:
            stated = params.pop("sharding", None) or params.get("out_sharding")
            params["out_sharding"] = as_out_sharding(stated)
        for key in [key for key in params if key not in known]:
            _require_idle(key, params.pop(key))
    return builder.emit_all(op, raw.inputs, params, raw.declared)


def as_is(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    """The translation of a primitive that has the name and the parameters of its operation."""
    return emit_as(raw.primitive, builder, raw)


def as_op(op: str, *harmless: str) -> Translation:
    """The translation that emits `op`, and drops the `harmless` parameters."""
    return lambda builder, raw, _: emit_as(op, builder, raw, harmless)


def refused(cause: str, remedy: str) -> Translation:
    def translation(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
        raise CannotExpress(cause, remedy)

    return translation


def _require_idle(key: str, value: Any) -> None:
    """A hint that is not set asks for nothing, whichever operation a release gave it to."""
    if key in ("reduction_order", "order"):
        if value not in (None, "unordered"):
            raise CannotExpress("it fixes an order of work for a device", f"Leave out `{key}`.")
    elif key not in ("sharding", "out_sharding", "accuracy") or value is not None:
        raise CannotExpress(f"its parameter {key!r} is not known", REPORT)


def take(raw: RawEqn, key: str) -> Any:
    """Removes a parameter that must be there."""
    require(key in raw.params, f"{raw.primitive} lacks its parameter {key}")
    return raw.params.pop(key)


def take_body(raw: RawEqn, key: str) -> Body:
    return as_body(take(raw, key), key)


def as_body(value: Any, key: str) -> Body:
    require(isinstance(value, Body), f"the parameter {key} must hold a jaxpr")
    assert isinstance(value, Body)
    return value
