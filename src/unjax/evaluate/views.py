"""Tells whether the NumPy form of an equation gives a view of an operand, or a new array."""

import operator
from typing import Any, NamedTuple

import numpy as np

from unjax.evaluate.terms import Call, Member, Owned, Term, parts_of, variables_in
from unjax.ir import Const, Var
from unjax.runtime.numpy.indexing import dynamic_slice

# These may give a view of their first argument. All else that a rule calls gives a new array.
_VIEWING: frozenset[Any] = frozenset(
    (
        *(operator.getitem, dynamic_slice),
        *(np.broadcast_to, np.moveaxis, np.flip, np.split, np.ascontiguousarray),
        *(Member(name) for name in ("reshape", "transpose", "view")),
        *(Member(name, called=False) for name in ("T", "mT", "real", "imag")),
    )
)


class Sharing(NamedTuple):
    operand: Var | None = None  # The one whose memory the value may be in.
    read_only: bool = False


def sharing_of(term: Term) -> Sharing:
    read_only = False
    while isinstance(term, Call) and term.function in _VIEWING and not _picks_copies(term):
        read_only |= term.function is np.broadcast_to
        term = term.args[0]
    return Sharing(term if isinstance(term, Var) else None, read_only or isinstance(term, Const))


def _picks_copies(term: Call) -> bool:
    """Indexing by an array gives a new one."""
    if term.function is not operator.getitem:
        return False
    return any(var.type.shape for var in variables_in(term.args[1]))


def overwrites_operand(term: Term) -> bool:
    """Whether it updates a copy of its first operand, or else that operand itself."""
    return any(isinstance(part, Owned) for part in parts_of(term))
