"""Where there is no XLA, placing or tagging a value does nothing, and a tuned call is a call."""

from collections.abc import Sequence

from unjax.decompose.rule import Decomposition
from unjax.ir import Atom, Eqn
from unjax.ops.builder import Builder
from unjax.ops.sharding import ANNOTATIONS, TUNED_CALLS


def _identity(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return eqn.inputs


def _body(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return builder.inline(eqn.attrs["body"], eqn.inputs)


DECOMPOSITIONS: dict[str, Decomposition] = {
    **{op.name: _identity for op in ANNOTATIONS},
    **{op.name: _body for op in TUNED_CALLS},
    "pcast": _identity,
}
