"""The equations that hold live objects, and so need more than their raw parameters."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live import collective, control
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn

LIVE_RULES: dict[str, LiveRule] = {**control.LIVE_RULES, **collective.LIVE_RULES}


def read_unknown(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    return reader.translate(builder, eqn, raw)
