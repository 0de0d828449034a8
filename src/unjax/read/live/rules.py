"""The table of primitives whose parameters hold Python objects, each with its special reader."""

from unjax.read.live import (
    batching,
    checkpoint,
    collective,
    control,
    derivative,
    effect,
    exported,
    foreign,
    hijax,
    pallas,
    partitioning,
    random,
    state,
)
from unjax.read.live.foreign import read_unknown
from unjax.read.live.reader import LiveRule

__all__ = ["LIVE_RULES", "read_unknown"]

_FAMILIES = (
    control,
    random,
    collective,
    derivative,
    checkpoint,
    batching,
    foreign,
    hijax,
    state,
    pallas,
    effect,
    exported,
    partitioning,
)
LIVE_RULES: dict[str, LiveRule] = {
    primitive: rule for family in _FAMILIES for primitive, rule in family.LIVE_RULES.items()
}
# JAX defines it by other primitives, as a third party would.
LIVE_RULES["scaled_dot"] = read_unknown
