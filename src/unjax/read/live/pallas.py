"""Hands kernels to `kernels/`, which is loaded only when a program has one."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveRule, Reader, without_consts
from unjax.read.raw import RawEqn


def read_for_device(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    from unjax.read.live.kernels import read_equation

    return read_equation(reader, builder, eqn, raw)


def _if_placed(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    is_placed = ".pallas." in type(eqn.params.get("memory_space")).__module__
    return (read_for_device if is_placed else Reader.translate)(reader, builder, eqn, raw)


def _run_scoped(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    """Outside a kernel, where its scratch space is ordinary references."""
    raw.params["jaxpr"] = reader.body(without_consts(eqn.params["jaxpr"]))
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {
    **dict.fromkeys(("pallas_call", "mpmd_map", "core_map"), read_for_device),
    **dict.fromkeys(("new_ref", "empty_ref", "with_memory_space_constraint"), _if_placed),
    "run_scoped": _run_scoped,
}
