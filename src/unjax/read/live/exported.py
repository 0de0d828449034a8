"""Reads a call of a `jax.export.Exported`, which holds StableHLO and its own derivatives."""

import contextlib
import dataclasses
import importlib.util
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import jax

from unjax.errors import CannotExpress
from unjax.ir import Atom, Opaque
from unjax.ops.builder import Builder
from unjax.read.live import internals
from unjax.read.live.definitions import MAX_ORDER, first_line
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn
from unjax.read.registry import REGISTERED

_LARGE = 1 << 18  # Bytes. Each order of derivatives would hold the weights once more.


class Exported:
    """It takes flat arrays, so that no class of the user's needs to be serialised."""

    def __init__(self, original: Any) -> None:
        self.original = original

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.serialised,)

    @cached_property
    def flat(self) -> Any:
        original = self.original
        results = tuple(x.update(weak_type=False) for x in original.out_avals)
        changed = dataclasses.replace(
            original,
            in_tree=jax.tree.structure(((0,) * len(original.in_avals), {})),
            out_tree=jax.tree.structure(0 if len(results) == 1 else (0,) * len(results)),
            out_avals=results,
        )
        return internals.with_vjp_of(changed, original)

    @cached_property
    def serialised(self) -> bytes:
        """With as many orders of derivatives as it has, up to a limit."""
        if importlib.util.find_spec("flatbuffers") is None:
            raise CannotExpress(
                "JAX needs flatbuffers to serialise it", "Install it: pip install flatbuffers"
            )
        most = MAX_ORDER if len(self.flat.mlir_module_serialized) < _LARGE else 1
        for order in range(most * self.flat.has_vjp(), 0, -1):
            with contextlib.suppress(Exception):  # The original has no such derivative either.
                return bytes(self.flat.serialize(order))
        try:
            return bytes(self.flat.serialize())
        except Exception as error:
            cause = f"JAX cannot serialise it ({first_line(error)})"
            raise CannotExpress(cause, "Trace the function that was exported.") from error


def _unpickled(data: bytes) -> Exported:
    return Exported(jax.export.deserialize(bytearray(data)))


class _Held(Opaque):
    """Two calls of one exported function are alike."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.value.original is other.value.original

    def __hash__(self) -> int:
        return id(self.value.original)


def exported_in(eqn: Any) -> Any:
    """The equation inside the `custom_vjp` that `Exported.call` makes, or None for any other."""
    body = eqn.params["call_jaxpr"].jaxpr
    if [x.primitive.name for x in body.eqns] != ["call_exported"] or "call_exported" in REGISTERED:
        return None
    (call,) = body.eqns
    is_whole = [*call.invars, *call.outvars] == [*body.invars, *body.outvars]
    return call if is_whole else None


def read_call(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if "call_exported" in REGISTERED:
        assert reader.unknown is not None
        return reader.unknown(reader, builder, eqn, raw)
    original = eqn.params["exported"]
    attrs = {
        "exported": _Held(Exported(original), original.fun_name),
        "result_avals": tuple(raw.declared),
    }
    return builder.emit_all("call_exported", raw.inputs, attrs, raw.declared)


LIVE_RULES: dict[str, LiveRule] = {"call_exported": read_call}
