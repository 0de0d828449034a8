"""Writes the doubles that unjax itself brings into a program so that a chip can do without them.

Long sums and special functions of `float32` are computed in `float64`. In a program that has no
double of its own they get the type UJ_WIDE of `runtime/c/wide.h`:

    sum += (double)x[i]   ->   sum = uj_add_wide(sum, uj_to_wide(x[i]))
"""

import math
from typing import Any

import numpy as np

from unjax.ir import Function, dtypes
from unjax.loops.ir.expr import Expr, walk
from unjax.loops.ir.statements import Call
from unjax.loops.ir.uses import expressions, touched
from unjax.loops.ir.walks import everything
from unjax.loops.schedule import Schedule
from unjax.targets.c.conversions import computed_as, convert, literal, narrow
from unjax.targets.c.runtime import definitions

_DOUBLES = (dtypes.F64, dtypes.C128)
_MOVES = ("symbol", "read", "pick", "table", "select")
_KINDS = ("", "scalar_")
_SINGLE = np.finfo(np.float32)


def only_borrows_double(function: Function, schedule: Schedule) -> bool:
    """Whether the schedule has doubles that the function has not, and pairs can stand for all."""
    body = function.body
    own = [*body.param_types, *body.result_types]
    own += [x.type for eqn in body.walk() for x in eqn.outputs]
    if any(x.dtype in _DOUBLES for x in own):
        return False
    nodes = [x for x in walk(expressions(schedule.body)) if involves_double(x)]
    if not nodes or not all(map(_suits_pairs, nodes)):
        return False
    # Constant arrays and the operands of routines have the layout of a double.
    fixed = [x for x in schedule.memory.home if x.role == "constant"]
    fixed += [x for s in everything(schedule.body) if isinstance(s, Call) for x in touched(s)]
    return not any(x.dtype in _DOUBLES for x in fixed)


def involves_double(node: Expr) -> bool:
    return node.dtype in _DOUBLES or any(x.dtype in _DOUBLES for x in node.args)


def _suits_pairs(node: Expr) -> bool:
    others = {computed_as(x.dtype) for x in (node, *node.args)} - {dtypes.F64}
    if dtypes.C128 in others:
        return False
    if node.op == "const":
        size = abs(float(node.value))
        return not 0 < size < math.inf or float(_SINGLE.tiny) <= size <= float(_SINGLE.max)
    if node.op == "convert_element_type":
        return others == {dtypes.F32} or node.args[0].dtype is dtypes.BOOL
    if node.op == "round" and dict(node.attr)["rounding_method"] != "to_nearest_even":
        return False
    return node.op in _MOVES or any(f"uj_{x}{node.op}_wide" in definitions() for x in _KINDS)


def wide_literal(value: Any) -> str:
    if math.isfinite(value):
        return f"UJ_AS_WIDE({value})"
    return f"uj_to_wide({literal(value, dtypes.F32).strip('()')})"


def wide_spelling(node: Expr, native: str) -> str:
    """From the spelling of the same operation on doubles."""
    if node.op == "convert_element_type":
        if node.dtype is dtypes.F64:
            return f"uj_to_wide({convert('{0}', node.args[0].dtype, dtypes.F32)})"
        kind = "from" if node.dtype in (dtypes.F32, dtypes.BF16) else "shorten"
        return narrow(f"uj_{kind}_wide({{0}})", node.dtype)
    if native.startswith("uj_"):
        return native.replace("_f64(", "_wide(")
    kind = "scalar_" * (f"uj_scalar_{node.op}_wide" in definitions())
    return f"uj_{kind}{node.op}_wide({', '.join(f'{{{at}}}' for at in range(len(node.args)))})"
