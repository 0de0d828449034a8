"""Where there is no XLA, placing or tagging a value does nothing, and a tuned call is a call."""


from unjax.decompose.rule import Decomposition, pass_through
from unjax.ops.sharding import ANNOTATIONS

DECOMPOSITIONS: dict[str, Decomposition] = {
    **{op.name: pass_through for op in ANNOTATIONS},
    "pcast": pass_through,
}
