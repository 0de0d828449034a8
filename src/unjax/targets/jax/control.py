"""Calls, loops and branches. Bodies close over the values that they only read."""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Block, Eqn, Var, dtypes
from unjax.ir.sizes import is_fixed
from unjax.ops.control import split_at
from unjax.source.expr import NONE, Expr, Name, lambda_of, packed, tuple_of
from unjax.source.hints import body_hint, carry_hints, item_hint
from unjax.source.names import is_identifier
from unjax.targets.jax import loops
from unjax.targets.jax.values import unless
from unjax.targets.jax.weak import weaken
from unjax.targets.python import structure
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Rule, Writer, pattern_of


def _bundle(values: Sequence[Expr]) -> Expr:
    return packed(values) if values else NONE


def _scan(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
    if writer.module.options.optimize and (simple := loops.simple_scan(writer, eqn)):
        return simple
    attrs, count = eqn.attrs, eqn.attrs["num_carry"]
    consts, carry, xs = split_at(eqn.inputs, attrs["num_consts"], count)
    _, carried, sliced = split_at(attrs["body"].params, len(consts), count)
    stacks = {param: writer.frame.values.get(x) for param, x in zip(sliced, xs) if type(x) is Var}
    hints = {param: item_hint(x.text) for param, x in stacks.items() if isinstance(x, Name)}
    step = local_function(
        writer,
        attrs["body"],
        body_hint(eqn, 0, "step"),
        consts,
        [("carry", count), ("item", len(xs))],
        lambda results: tuple_of(map(_bundle, split_at(results, count))),
        hints=hints | carry_hints(carried, attrs["body"].results),
    )
    rows = [packed(writer.values(xs))] if xs else []
    if not xs and not is_fixed(attrs["length"]):  # JAX takes only a number as `length`.
        rows.append(writer.call("jnp.arange", attrs["length"]))
    call = writer.call(
        "lax.scan",
        step,
        _bundle(writer.values(carry)),
        *rows,
        length=None if rows else attrs["length"],
        reverse=attrs["reverse"] or None,
        unroll=unless(attrs["unroll"], 1),
    )
    return writer.unpack(tuple(map(pattern_of, split_at(eqn.outputs, count))), call)


def _while(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
    if writer.module.options.optimize and (simple := loops.counted_while(writer, eqn)):
        return simple
    attrs = eqn.attrs
    for_cond, for_body, carry = split_at(eqn.inputs, attrs["cond_nconsts"], attrs["body_nconsts"])
    groups = [("state", len(carry))]
    cond = local_function(writer, attrs["cond"], body_hint(eqn, 0, "keep_going"), for_cond, groups)
    body = local_function(writer, attrs["body"], body_hint(eqn, 1, "step"), for_body, groups)
    return writer.call("lax.while_loop", cond, body, packed(writer.values(carry)))


def _cond(writer: Writer, eqn: Eqn) -> Expr:
    (index, *operands), branches = eqn.inputs, eqn.attrs["branches"]
    if index.type.dtype is dtypes.BOOL:
        if_true = local_function(writer, branches[1], body_hint(eqn, 1, "if_true"), operands)
        if_false = local_function(writer, branches[0], body_hint(eqn, 0, "if_false"), operands)
        return writer.call("lax.cond", index, if_true, if_false)
    cases = [
        local_function(writer, branch, body_hint(eqn, at, "case"), operands)
        for at, branch in enumerate(branches)
    ]
    return writer.call("lax.switch", index, cases)


def _by_platform(
    writer: Writer, platforms: Sequence[Sequence[str] | None], cases: Sequence[Expr]
) -> Expr:
    keywords = {
        name: case for names, case in zip(platforms, cases) for name in names or ["default"]
    }
    if not all(map(is_identifier, keywords)):
        raise CannotExpress("a platform's name is not a word", "Use names such as cpu and tpu.")
    return writer.call("lax.platform_dependent", **keywords)


def _platform_dependent(writer: Writer, eqn: Eqn) -> Expr:
    platforms: Sequence[Sequence[str] | None] = eqn.attrs["platforms"]
    branches: Sequence[Block] = eqn.attrs["branches"]
    cases = [
        local_function(writer, branch, f"on_{names[0]}" if names else "elsewhere", eqn.inputs)
        for names, branch in zip(platforms, branches)
    ]
    return _by_platform(writer, platforms, cases)


def _platform_index(writer: Writer, eqn: Eqn) -> Expr:
    platforms = eqn.attrs["platforms"]
    cases = [lambda_of([], writer.call("jnp.int32", at)) for at in range(len(platforms))]
    return _by_platform(writer, platforms, cases)


RULES: dict[str, Rule] = {
    **structure.RULES,
    "finish": weaken,
    "scan": _scan,
    "while": _while,
    "cond": _cond,
    "platform_dependent": _platform_dependent,
    "platform_index": _platform_index,
}
