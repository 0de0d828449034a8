"""Passes the constants that a text does not print down to the nested jaxprs that use them.

They become parameters of the whole program. Blocks cannot see outer values, so every call and loop
on the way gets them as operands, and each body takes them before its own parameters.

    scan[num_consts=0] carry xs   ->   scan[num_consts=1] constant carry xs
"""

from collections.abc import Sequence
from typing import Any

from unjax.errors import IllTypedError
from unjax.ir import Atom
from unjax.ops import spec
from unjax.ops.control import split_at
from unjax.read.raw import RawEqn, Struct

_NO_AXES = Struct("dict")
# Parameters with one entry for each operand, and the entry that asks for nothing.
_NEUTRAL: dict[str, Any] = {
    "donated_invars": False,
    "in_axes": None,
    "in_layouts": None,
    "in_names": _NO_AXES,
    "in_shardings": "UnspecifiedValue",
    "in_specs": Struct("P"),
    "prevent_cse": False,
}
# Their jaxprs take something other than the equation's operands.
_CANNOT_PASS = ("reduce", "scatter", "select_and", "pallas_call", "linear_call", "run_scoped")


def pass_down(raw: RawEqn, extra: Sequence[Atom]) -> None:
    params = raw.params
    if raw.primitive.startswith(_CANNOT_PASS):
        raise IllTypedError(f"the function of {raw.primitive} has constants that the text lacks")
    if raw.primitive == "while":
        test_consts, rest = split_at(raw.inputs, spec.natural(params.get("cond_nconsts")))
        raw.inputs = [*extra, *test_consts, *extra, *rest]
        _increase(params, ["cond_nconsts", "body_nconsts"], len(extra))
    elif raw.primitive == "cond":
        raw.inputs = [*raw.inputs[:1], *extra, *raw.inputs[1:]]
    elif raw.primitive == "custom_linear_solve":
        _pass_to_solvers(raw, extra)
    else:
        raw.inputs = [*extra, *raw.inputs]
        _increase(params, ["num_consts"], len(extra))
        neutral = _NEUTRAL | ({"in_axes": _NO_AXES} if raw.primitive == "xmap" else {})
        for key, entry in neutral.items():
            if isinstance(params.get(key), tuple):
                params[key] = (entry,) * len(extra) + params[key]


def _increase(params: dict[str, Any], keys: list[str], by: int) -> None:
    for key in keys:
        if key in params:
            params[key] = spec.natural(params[key]) + by


def _pass_to_solvers(raw: RawEqn, extra: Sequence[Atom]) -> None:
    lengths = spec.instance(Struct)(raw.params.get("const_lengths"))
    solvers = spec.instance(Struct)(raw.params.get("jaxprs")).fields
    counts = {key: spec.natural(count) for key, count in lengths.fields.items()}
    *groups, right = split_at(raw.inputs, *counts.values())
    inputs: list[Atom] = []
    for key, group in zip(counts, groups):
        added = () if solvers.get(key) is None else extra
        inputs += [*added, *group]
        counts[key] += len(added)
    raw.inputs = [*inputs, *right]
    raw.params["const_lengths"] = Struct(lengths.name, (), counts)
