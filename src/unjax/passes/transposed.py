"""Drops the rule of a function that a JVP rule applies to tangents, as JAX does to transpose it.

jvp(x, t) = f(x) * f(t), where f has a rule   ->   f(x) * body_of_f(t)
"""

from collections.abc import Mapping, Sequence
from itertools import compress

from unjax.ir import Atom, Block, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.derivative import LinearRule, Mask
from unjax.ops.rewrite import map_blocks, rewrite

_PLAIN_CALL = {"jitted": False, "role": None}


def transposing_bodies(block: Block) -> Block:
    # Inside its own rules a function has only a bare body, without the transposes that are in it.
    bodies = {x.attrs["label"]: x.attrs["body"] for x in block.walk() if _has_jvp_rules(x)}

    def transposable(rule: LinearRule) -> LinearRule:
        flags = tuple(at >= len(rule.given) for at in range(len(rule.body.params)))
        return rule._replace(body=_without_rules_for(rule.body, flags, bodies)[0])

    def each(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if not _has_jvp_rules(eqn):
            return None
        attrs = {**eqn.attrs, "rules": tuple(map(transposable, eqn.attrs["rules"]))}
        builder.append(Eqn(eqn.op, eqn.inputs, eqn.outputs, attrs, eqn.origin))
        return eqn.outputs

    return rewrite(block, each) if bodies else block


def _has_jvp_rules(eqn: Eqn) -> bool:
    return eqn.op == "custom_jvp_call" and bool(eqn.attrs["rules"])


def _without_rules_for(
    block: Block, flags: Mask, bodies: Mapping[int, Block]
) -> tuple[Block, Mask]:
    """The parameters that are flagged are tangents. Also gives which of the results are."""
    tangents: set[Atom] = set(compress(block.params, flags))

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        given = tuple(type(x) is Var and x in tangents for x in eqn.inputs)
        if not any(given):
            return None
        op, attrs, produced = eqn.op, eqn.attrs, (True,) * len(eqn.outputs)
        if op == "custom_jvp_call":
            op, attrs = (
                "call",
                {
                    "body": bodies.get(attrs["label"], attrs["body"]),
                    "name": attrs["name"],
                    **_PLAIN_CALL,
                },
            )
        if op in ("call", "remat2"):
            body, produced = _without_rules_for(attrs["body"], given, bodies)
            attrs = {**attrs, "body": body}
        elif op in ("scan", "cond"):
            first, carried = attrs.get("num_consts", 0), attrs.get("num_carry", 0)
            inner = given[1:] if op == "cond" else given
            inner = (*inner[:first], *[True] * carried, *inner[first + carried :])
            attrs = map_blocks(attrs, lambda body: _without_rules_for(body, inner, bodies)[0])
        tangents.update(compress(eqn.outputs, produced))
        builder.append(Eqn(op, eqn.inputs, eqn.outputs, attrs, eqn.origin))
        return eqn.outputs

    new = rewrite(block, rule, nested=False)
    return new, tuple(type(x) is Var and x in tangents for x in new.results)
