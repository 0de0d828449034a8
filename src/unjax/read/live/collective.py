"""Reads `ppermute`, whose numbering of shards depends on the installed JAX."""

from collections.abc import Sequence
from typing import Any

import jax

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn


def _ppermute(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    # The releases with this option count shards in the order in which the axes are listed.
    raw.params["as_listed"] = hasattr(jax.config, "jax_raise_on_ppermute_sort_diff")
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {"ppermute": _ppermute}
