"""Reads the collectives that depend on the installed JAX: `ppermute` and the asynchronous ones."""

from collections.abc import Sequence
from typing import Any

import jax

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn
from unjax.read.refusals import ASYNCHRONOUS


def _ppermute(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    # The releases with this option count shards in the order in which the axes are listed.
    raw.params["as_listed"] = hasattr(jax.config, "jax_raise_on_ppermute_sort_diff")
    return reader.translate(builder, eqn, raw)


def _is_public(primitive: str) -> bool:
    return primitive.startswith("reduce_scatter_") and hasattr(jax.lax, "psum_scatter_start")


def _start(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if _is_public(raw.primitive):
        raw.params["start"] = True
    elif reader.reading.keep_rules:
        reader.reading.warn(
            f"{raw.origin.place}: JAX has no public way to write {raw.primitive}, so the output "
            "has the ordinary collective there; the values do not change."
        )
    raw.primitive = raw.primitive.removesuffix("_start")
    return LIVE_RULES.get(raw.primitive, Reader.translate)(reader, builder, eqn, raw)


def _done(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if _is_public(raw.primitive):
        return builder.emit_all("done", raw.inputs, {}, raw.declared)
    return raw.inputs


LIVE_RULES: dict[str, LiveRule] = {
    "ppermute": _ppermute,
    **{name: _done if name.endswith("_done") else _start for name in ASYNCHRONOUS.split()},
}
