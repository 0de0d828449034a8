"""Reads `custom_jvp`, `custom_vjp` and `linear_call`, and traces their Python rules into blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.interpreters.ad import Zero

from unjax.errors import CannotExpress
from unjax.ir import Atom, Block, Var
from unjax.ops.builder import Builder
from unjax.ops.derivative import LinearRule, Mask, ReverseRule, chosen
from unjax.read.live import internals
from unjax.read.live.definitions import (
    MAX_ORDER,
    Traced,
    each_pattern,
    emit_definition,
    first_line,
    for_a_rule,
    fresh,
    in_place_of,
    is_small,
    may_be_perturbed,
    no_tangent,
    read_rule,
    rearranged,
    require_untraced,
    scope_of,
)
from unjax.read.live.exported import exported_in, read_call
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn


def name_of(jaxpr: Any) -> str:
    name = getattr(jaxpr, "jaxpr", jaxpr).debug_info.func_name or ""
    return name if name.isidentifier() else ""


def is_inexact(atom: Atom) -> bool:
    return atom.type.dtype.is_inexact and not atom.type.ref


class _Call:
    """One `custom_jvp_call` or `custom_vjp_call`."""

    def __init__(self, reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> None:
        self.reader, self.builder, self.eqn, self.raw = reader, builder, eqn, raw
        self.symbolic = eqn.params["symbolic_zeros"]
        self.num_consts = eqn.params["num_consts"]
        self.jaxpr = eqn.params["call_jaxpr"]
        self.name = name_of(self.jaxpr)
        self.candidates = tuple(
            at >= self.num_consts
            and is_inexact(atom)
            and (not self.symbolic or may_be_perturbed(builder, atom))
            for at, atom in enumerate(raw.inputs)
        )

    def emit(self, trace: Callable[[Mask], Traced[Any]]) -> Sequence[Atom]:
        def rules() -> Sequence[Traced[Any]]:
            return in_place_of(self.reader, self.eqn, lambda: self.patterns(self.candidates, trace))

        if not any(self.candidates):
            return self._as_constant()
        attrs = {"name": self.name, "num_consts": self.num_consts}
        op = self.raw.primitive
        return emit_definition(self.reader, self.builder, self.raw, op, attrs, self.body, rules)

    def body(self, reader: Reader) -> Block:
        return reader.block(self.jaxpr)

    def _as_constant(self) -> Sequence[Atom]:
        """A call of which no operand can be perturbed needs no rule."""
        attrs = {"body": self.body(self.reader), "name": self.name}
        self.builder.origin = self.raw.origin
        stop = self.reader.reading.keep_rules
        inputs = [
            self.builder.emit("stop_gradient", x)
            if stop and type(x) is Var and is_inexact(x)
            else x
            for x in self.raw.inputs
        ]
        return self.builder.emit_all("call", inputs, attrs, self.raw.declared)

    def patterns(self, candidates: Mask, trace: Callable[[Mask], Traced[Any]]) -> list[Traced[Any]]:
        rules, complete = each_pattern(candidates, trace, self.symbolic, is_small(self.jaxpr))
        if not complete:
            self.reader.reading.warn(
                f"{self.raw.origin.place}: a large rule with `symbolic_zeros` is kept "
                "only for the case that none is zero. In other cases it gets arrays of zeros."
            )
        return rules

    def operands(self, reader: Reader) -> list[Var]:
        names = [param.name for param in self.body(reader).params]
        return [Var(atom.type, name) for atom, name in zip(self.raw.inputs, names)]


def _custom_jvp(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    call = _Call(reader, builder, eqn, raw)

    def trace(given: Mask) -> Traced[LinearRule]:
        zeros = [call.symbolic and not perturbed for perturbed in given[call.num_consts :]]
        jaxpr, consts, out_zeros = eqn.params["jvp_jaxpr_fun"].call_wrapped(*zeros)

        def read(inner: Reader) -> LinearRule:
            block, operands = read_rule(inner, jaxpr, consts), call.operands(inner)
            tangents = fresh(chosen(operands, given), "_dot")
            primals, waiting = operands[call.num_consts :], iter(tangents)
            passed = [
                next(waiting) if is_inexact(param) else no_tangent(param)
                for param in block.params[len(primals) :]
            ]
            count, real = len(out_zeros), tuple(map(is_inexact, block.results))
            body = rearranged(
                block,
                [*operands, *tangents],
                [*primals, *passed],
                lambda results: [*results[:count], *chosen(results[count:], real[count:])],
            )
            produced = tuple(not zero and ok for zero, ok in zip(out_zeros, real))
            return LinearRule(given, produced, body)

        return read

    return call.emit(trace)


def _custom_vjp(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if (inner := exported_in(eqn)) is not None:
        return read_call(reader, builder, inner, raw)
    call = _Call(reader, builder, eqn, raw)
    outputs = tuple(x is not None and x.dtype.is_inexact for x in raw.declared)

    def trace(given: Mask) -> Traced[ReverseRule]:
        with internals.uncached_forward_rule(eqn.params["fwd_jaxpr_thunk"]) as forward:
            jaxpr, consts = forward(*given[call.num_consts :])
            sources = list(eqn.params["out_trees"]()[2])
            residuals = _residuals(sources, jaxpr.outvars, eqn.invars)
            saved = tuple(not hasattr(x, "val") for x in residuals)
            backward = _backward_rules(call, residuals, outputs)

        def read(inner: Reader) -> ReverseRule:
            operands = call.operands(inner)
            body = rearranged(
                read_rule(inner, jaxpr, consts),
                operands,
                operands[call.num_consts :],
                lambda results: [
                    *results[len(results) - len(outputs) :],
                    *chosen(_residuals(sources, results, operands), saved),
                ],
            )
            kept = body.results[len(outputs) :]
            return ReverseRule(given, body, tuple(named(rule(inner), kept) for rule in backward))

        return read

    return call.emit(trace)


def _residuals(
    sources: Sequence[int | None], made: Sequence[Any], given: Sequence[Any]
) -> list[Any]:
    """All the residuals: those that the forward rule `made`, and those that are its operands."""
    computed = iter(made)
    return [next(computed) if source is None else given[source] for source in sources]


def named(rule: LinearRule, residuals: Sequence[Atom]) -> LinearRule:
    """A backward rule, with the names that the forward pass gave to the residuals."""
    names = [atom.name for atom in residuals] + ["g"] * sum(rule.given)
    params = [Var(param.type, name) for param, name in zip(rule.body.params, names, strict=True)]
    return rule._replace(body=rearranged(rule.body, params, params, list))


def _backward_rules(
    call: _Call, residuals: Sequence[Any], outputs: Mask
) -> list[Traced[LinearRule]]:
    try:
        return call.patterns(outputs, partial(_backward, call, residuals, call.symbolic))
    except Exception:
        if call.symbolic:
            raise
    # A rule that `vmap` has wrapped can refuse the cotangents that are not known to be zero.
    return each_pattern(
        outputs, partial(_backward, call, residuals, True), True, is_small(call.jaxpr)
    )[0]


def _backward(
    call: _Call, residuals: Sequence[Any], symbolic: bool, given: Mask
) -> Traced[LinearRule]:
    """A residual that is a literal is passed as it is: a rule may branch on it."""
    bwd = call.eqn.params["bwd"]
    produced: list[bool] = []
    avals = [var.aval.to_ct_aval() for var in call.eqn.outvars]

    def run(saved: Sequence[Any], cotangents: Sequence[Any]) -> list[Any]:
        traced, waiting = iter(saved), iter(cotangents)
        saved = [x.val if hasattr(x, "val") else next(traced) for x in residuals]
        zero = SymbolicZero if symbolic else lambda aval: np.zeros(aval.shape, aval.dtype)
        internals.allow_another_call(bwd)
        found = bwd.call_wrapped(
            *saved, *(next(waiting) if g else zero(a) for a, g in zip(avals, given))
        )
        if isinstance(found, tuple) and len(found) == 2 and isinstance(found[0], list):
            found = found[0]  # The second item holds logs.
        found = [None] * call.num_consts + list(found)
        produced.extend(
            is_inexact(atom) and not (x is None or isinstance(x, Zero | SymbolicZero))
            for atom, x in zip(call.raw.inputs, found, strict=True)
        )
        return chosen(found, tuple(produced))

    jaxpr = jax.make_jaxpr(run)(
        [x.aval for x in residuals if not hasattr(x, "val")], chosen(avals, given)
    )
    return lambda inner: LinearRule(given, tuple(produced), read_rule(inner, jaxpr))


def _linear_call(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    callee = eqn.params["callee"]
    attrs: dict[str, Any] = {"body": reader.block(callee), "name": name_of(callee)}
    if reader.reading.keep_rules:
        try:
            attrs["transposes"] = (in_place_of(reader, eqn, lambda: _transpose(reader, eqn)),)
        except Exception as error:
            reader.reading.warn(
                f"{raw.origin.place}: the transpose rule of a linear_call could not be kept "
                f"({first_line(error)}). Values are the same, but gradients can differ."
            )
    builder.origin = raw.origin
    return builder.emit_all("linear_call", raw.inputs, attrs, raw.declared)


def _transpose(reader: Reader, eqn: Any) -> LinearRule:
    if scope_of(reader).order >= MAX_ORDER:
        raise CannotExpress(f"only {MAX_ORDER} levels of nested rules are kept")
    skipped = eqn.params["num_callee_consts"]
    fixed = skipped + eqn.params["num_res"]
    jaxpr, consts = eqn.params["transpose_thunk"]()
    require_untraced(consts)

    def run(operands: Sequence[Any], cotangents: Sequence[Any]) -> Any:
        return jax.core.eval_jaxpr(jaxpr.jaxpr, (), *consts, *operands[skipped:], *cotangents)

    avals = [var.aval for var in eqn.invars[:fixed]], [var.aval for var in eqn.outvars]
    body = read_rule(for_a_rule(reader), jax.make_jaxpr(run)(*avals))
    given = tuple(at < fixed for at in range(len(eqn.invars)))
    return LinearRule(given, tuple(not flag for flag in given), body)


LIVE_RULES: dict[str, LiveRule] = {
    "custom_jvp_call": _custom_jvp,
    "custom_vjp_call": _custom_vjp,
    "linear_call": _linear_call,
}
