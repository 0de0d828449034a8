"""Reads `scan`. Recent releases tell its constants from its carry by a tree, not by counts."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn


def _scan(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if "ft_in" in eqn.params:
        params = {key: value for key, value in eqn.params.items() if not key.startswith("ft_")}
        consts, carry, _ = eqn.params["ft_in"].unpack()
        eqn = eqn.replace(params=params | {"num_consts": len(consts), "num_carry": len(carry)})
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {"scan": _scan}
