"""Inlines calls, without their custom rules or compiler options, and picks the branch for a CPU.

platform_dependent(x, cpu=f, default=g)   ->   the equations of f(x)
"""

from collections.abc import Sequence

from unjax.decompose.rule import Decomposition
from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.control import CALLS, branch_on_cpu


def _inline(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return builder.inline(eqn.attrs["body"], eqn.inputs)


def _platform_dependent(builder: Builder, eqn: Eqn) -> Sequence[Atom]:
    return builder.inline(eqn.attrs["branches"][branch_on_cpu(eqn)], eqn.inputs)


def _foreign(_: Builder, eqn: Eqn) -> Sequence[Atom]:
    raise CannotExpress(eqn.attrs["cause"], eqn.attrs["remedy"])


DECOMPOSITIONS: dict[str, Decomposition] = {
    **dict.fromkeys(CALLS, _inline),
    "platform_dependent": _platform_dependent,
    "platform_index": lambda _, eqn: [Const.of(branch_on_cpu(eqn), dtypes.I32)],
    "foreign": _foreign,
}
