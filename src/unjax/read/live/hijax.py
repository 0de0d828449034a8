"""Reads `call_hi_primitive`, by which JAX keeps a whole function, such as `ldexp`, as one equation.

A few of these have an operation in the IR. Any other is read by tracing its `expand` method.
"""

import re
from collections.abc import Sequence
from typing import Any

import jax

from unjax.errors import CannotExpress
from unjax.ir import Atom
from unjax.ops.builder import Builder
from unjax.read.live.checkpoint import policy_parameter
from unjax.read.live.definitions import first_line
from unjax.read.live.foreign import Expanded, emit_call, expansion
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.live.values import read_param
from unjax.read.raw import RawEqn
from unjax.read.translate import translate

# JAX's own, whose expansions have the same derivatives.
_PLAIN = ("SearchSorted", "Nonzero", "Einsum", "Scan3", "Einshape")


def _has_operation(kind: str, primitive: Any, raw: RawEqn) -> bool:
    if kind == "SearchSorted":
        table = raw.inputs[0].type
        return primitive.method == "scan" and table.ndim == 1 and table.dtype.kind != "c"
    if kind in ("Ldexp", "Frexp"):
        return raw.inputs[0].type.dtype.bits >= 16
    return kind == "CheckpointName"


def _call(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    primitive = eqn.params["_prim"]
    kind = type(primitive).__name__
    own = type(primitive).__module__.startswith("jax.")
    if own and _has_operation(kind, primitive, raw):
        params = {key: read_param(value, reader.body) for key, value in primitive.params.items()}
        renamed = RawEqn(kind, raw.inputs, params, raw.declared, raw.origin)
        return translate(builder, renamed, reader.reading)

    def expand(*operands: Any) -> list[Any]:
        return jax.tree.leaves(primitive.expand(*primitive.in_tree.unflatten(operands)))

    try:
        jaxpr = expansion(reader, eqn, raw, expand)
    except Exception as error:
        raise CannotExpress(f"{kind} cannot be expanded ({first_line(error)})") from error
    if own and kind == "RematTraced":
        policy = policy_parameter(reader, eqn, primitive.policy, jaxpr)
        params = {"jaxpr": reader.body(jaxpr), "policy": policy}
        params["prevent_cse"] = getattr(primitive, "prevent_cse", True)
        renamed = RawEqn("remat2", raw.inputs, params, raw.declared, raw.origin)
        return translate(builder, renamed, reader.reading)
    name = _snake_case(kind)
    if own and kind in _PLAIN:
        return emit_call(reader, builder, raw, name, jaxpr)
    expanded = Expanded(reader, builder, eqn, raw, name, jaxpr)
    return expanded.emit(reverse_only=kind == "CustomVJPTraced" or not _defines(primitive, "jvp"))


def _defines(primitive: Any, method: str) -> bool:
    """Whether a class below JAX's base class has the method. The base's only raises."""
    return sum(method in vars(cls) for cls in type(primitive).__mro__) > 1


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()


LIVE_RULES: dict[str, LiveRule] = {"call_hi_primitive": _call}
