"""Writes a `scan` or a `while` as `lax.fori_loop` or `lax.map`, where one of those made it."""

from collections.abc import Sequence

from unjax.analysis.counters import loop_counters
from unjax.ir import Atom, Block, Const, Eqn
from unjax.ir.sizes import is_fixed
from unjax.ops.control import split_at
from unjax.passes import eliminate_dead_code
from unjax.source.expr import NONE, UNUSED, Expr, packed
from unjax.source.hints import body_hint
from unjax.source.statements import evaluate
from unjax.targets.jax.values import unless
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Writer


def _counts(loop: Eqn) -> bool:
    """Whether the first thing that the loop carries is a counter that `fori_loop` could keep."""
    counter = loop_counters(loop).get(0)
    if counter is None or counter.step != 1 or counter.update.origin.hinted:
        return False
    return counter.param.type.dtype.kind == "i" and counter.param.type.dtype.bits >= 32


def _fori_loop(
    writer: Writer, eqn: Eqn, bounds: Sequence[Atom | Expr], body: Block, consts: Sequence[Atom]
) -> Sequence[Expr]:
    """`body` takes the constants, then perhaps a counter, then what it returns."""
    count = len(body.results)
    counters = body.params[len(consts) : len(body.params) - count]
    groups = [("i", len(counters)), ("carry", count)]
    # JAX may count in Python integers: weakly typed ones under `jit`, and plain ones without it.
    casts = {counter: writer.module.literal(counter.type.dtype) for counter in counters}
    hint = body_hint(eqn, eqn.op == "while", "step")
    step = local_function(writer, eliminate_dead_code(body), hint, consts, groups, casts=casts)
    start = packed(writer.values(eqn.inputs[-count:])) if count else NONE
    unroll = unless(eqn.attrs.get("unroll"), 1)
    call = writer.call("lax.fori_loop", *bounds, step, start, unroll=unroll)
    if not count:
        writer.add(evaluate(call))
        return [UNUSED] * len(eqn.outputs)
    if count == 1:
        return [*[UNUSED] * (len(eqn.outputs) - 1), call]
    return writer.unpack(eqn.outputs[-count:], call)


def simple_scan(writer: Writer, eqn: Eqn) -> Sequence[Expr] | Expr | None:
    attrs, body = eqn.attrs, eqn.attrs["body"]
    consts, carry, xs = split_at(eqn.inputs, attrs["num_consts"], attrs["num_carry"])
    if attrs["reverse"]:
        return None
    if xs and not carry and eqn.outputs and attrs["unroll"] == 1:
        step = local_function(writer, body, body_hint(eqn, 0, "step"), consts, [("item", len(xs))])
        return writer.call("lax.map", step, packed(writer.values(xs)))
    # `fori_loop` makes a `while` of a symbolic length, which has no gradient.
    if xs or not is_fixed(attrs["length"]) or len(carry) < len(eqn.outputs):
        return None
    is_spare = carry and eqn.outputs[0] not in writer.frame.uses
    if is_spare and isinstance(first := carry[0], Const) and _counts(eqn):
        start, dtype = int(first.value), first.type.dtype
        if start + attrs["length"] <= dtype.limits[1]:
            # A JAX array as a bound would make it a `while`.
            bounds = [writer.spell(start + n) for n in (0, attrs["length"])]
            return _fori_loop(
                writer, eqn, bounds, Block(body.params, body.eqns, body.results[1:]), consts
            )
    bounds = [writer.spell(0), writer.spell(attrs["length"])]
    return _fori_loop(writer, eqn, bounds, body, consts) if attrs["length"] < 2**31 else None


def counted_while(writer: Writer, eqn: Eqn) -> Sequence[Expr] | None:
    """A loop that carries its counter and then its bound, which nothing else reads."""
    cond, body = eqn.attrs["cond"], eqn.attrs["body"]
    for_cond, consts, carry = split_at(
        eqn.inputs, eqn.attrs["cond_nconsts"], eqn.attrs["body_nconsts"]
    )
    if for_cond or len(carry) < 2 or len(cond.eqns) != 1:
        return None
    (test,), bound = cond.eqns, body.params[len(consts) + 1]
    compares = (test.op, test.inputs, test.outputs) == ("lt", cond.params[:2], cond.results)
    stays = body.results[1] is bound and body.use_counts()[bound] == 1
    is_spare = writer.frame.uses.keys().isdisjoint(eqn.outputs[:2])
    if not (compares and stays and is_spare and _counts(eqn)) or test.origin.hinted:
        return None
    params = tuple(param for param in body.params if param is not bound)
    return _fori_loop(writer, eqn, carry[:2], Block(params, body.eqns, body.results[2:]), consts)
