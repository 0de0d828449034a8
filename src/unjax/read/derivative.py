"""Translates `checkpoint`, `custom_jvp` and the other primitives that steer JAX's transformations.

A printed jaxpr only names a custom rule, so here the rule is dropped with a warning.
`live/derivative.py` keeps the rules of a live program.
"""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Atom, Block
from unjax.ir.compare import Fingerprints
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.control import split_at
from unjax.ops.derivative import PLAIN_POLICIES, Policy
from unjax.ops.spec import require
from unjax.read.control import types_of
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import (
    Reading,
    Translation,
    as_body,
    as_is,
    emit_as,
    refused,
    take,
    take_body,
)

_BODY_KEYS = ("call_jaxpr", "call", "callee", "fwd_jaxpr", "jaxpr")
_SOLVE_PARTS = ("matvec", "vecmat", "solve", "transpose_solve")


def _body(raw: RawEqn) -> Block:
    key = next((key for key in _BODY_KEYS if key in raw.params), _BODY_KEYS[0])
    return take_body(raw, key).build(types_of(raw.inputs))


def _name(raw: RawEqn) -> str:
    name = raw.params.get("name")
    return name if isinstance(name, str) else ""


def _without_rule(op: str, rule: str, consequence: str) -> Translation:
    """Every other parameter describes the rule, so none of them can change a value."""

    def translation(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
        name = _name(raw)
        if rule:
            reading.warn(
                f"{raw.origin.place}: the {rule} rule{f' of {name}' if name else ''} is not in "
                f"the text. Values are the same, but {consequence} can differ."
            )
        return builder.emit_all(op, raw.inputs, {"body": _body(raw), "name": name}, raw.declared)

    return translation


def _remat(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    raw.params["body"] = _body(raw)
    policy = raw.params.get("policy")
    if policy is not None and not isinstance(policy, Policy):
        words = str(policy).split()
        name = words[1] if len(words) > 1 and words[0] == "<function" else None
        raw.params["policy"] = Policy(name) if name in PLAIN_POLICIES else None
        if name not in PLAIN_POLICIES:
            reading.warn(
                f"{raw.origin.place}: the policy of a checkpoint is lost. Values and gradients "
                "are the same, but the backward pass recomputes everything."
            )
    return emit_as("remat2", builder, raw)


def _solve_parts(value: Any, key: str) -> list[Any]:
    fields = value.fields if isinstance(value, Struct) else {}
    require(set(fields) == set(_SOLVE_PARTS), f"{key} should name {', '.join(_SOLVE_PARTS)}")
    return [fields[part] for part in _SOLVE_PARTS]


def _linear_solve(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    lengths = spec.naturals(_solve_parts(take(raw, "const_lengths"), "const_lengths"))
    *constants, rhs = split_at(raw.inputs, *lengths)
    matvec, vecmat, solve, transpose_solve = (
        None if body is None else as_body(body, "jaxprs").build(types_of([*own, *rhs]))
        for body, own in zip(_solve_parts(take(raw, "jaxprs"), "jaxprs"), constants)
    )
    alike = Fingerprints().of_attr
    raw.params |= {
        "const_lengths": lengths,
        "matvec": matvec,
        "solve": solve,
        "transpose_solve": transpose_solve,
        "symmetric": constants[0] == constants[1] and alike(matvec) == alike(vecmat),
    }
    return emit_as("custom_linear_solve", builder, raw)


def _stop_gradient(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    """An integer has no gradient to stop, and `vmap` of a `cond` leaves many of these."""
    results = as_is(builder, raw, reading)
    return raw.inputs if results[0].type.dtype.kind in "biu" else results


_JVP = _without_rule("custom_jvp_call", "custom_jvp", "gradients")
_VJP = _without_rule("custom_vjp_call", "custom_vjp", "gradients")
_HALF_A_DERIVATIVE = refused(
    "it is forward-mode differentiation of a function that only has a reverse-mode rule, "
    "which JAX cannot run either",
    "Use `jax.vjp` or `jax.grad`.",
)

TRANSLATIONS: dict[str, Translation] = {
    "custom_jvp_call": _JVP,
    "custom_vjp_call": _VJP,
    "custom_vmap_call": _without_rule("custom_vmap_call", "custom_vmap", "`jax.vmap`"),
    "linear_call": _without_rule("linear_call", "transpose", "gradients"),
    "remat_opt": _without_rule("call", "", ""),
    "remat2": _remat,
    "custom_linear_solve": _linear_solve,
    **dict.fromkeys(("name", "optimization_barrier"), as_is),
    "stop_gradient": _stop_gradient,
    **dict.fromkeys(("custom_lin", "call_hi_primitive_linearized"), _HALF_A_DERIVATIVE),
    "unreachable": refused("it marks code that must never run", "Remove that call."),
}
