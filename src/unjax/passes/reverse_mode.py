"""Leaves only the derivative rules that matter to a library with a reverse mode of its own.

custom_vmap_call(f)   ->   call(f)        igamma(a, x)   ->   custom_jvp_call(igamma, its rule)
"""

from collections.abc import Sequence
from typing import Any

from unjax.decompose.blocks import trace
from unjax.decompose.tangents import SELF_ADJOINT, TANGENTS
from unjax.decompose.value import Value, building, emit_all
from unjax.ir import Atom, Block, Eqn, Type, Var
from unjax.ops.builder import Builder
from unjax.ops.derivative import LinearRule
from unjax.ops.rewrite import rewrite
from unjax.passes.transposed import transposing_bodies

_ORDERS = 2  # How often such a rule can itself be differentiated, where it needs its operation.


def for_reverse_mode(block: Block) -> Block:
    return _Rules(block).applied(transposing_bodies(block), _ORDERS)


def _is_idle(eqn: Eqn) -> bool:
    attrs = eqn.attrs
    if eqn.op in ("custom_jvp_call", "custom_vjp_call"):
        return attrs["label"] is None and attrs["failure"] is None
    if eqn.op == "linear_call":
        return not attrs["transposes"]
    return eqn.op == "custom_vmap_call" or (eqn.op == "remat2" and attrs["differentiated"])


def _stated_operands(op: str) -> list[int]:
    return [0] if op in SELF_ADJOINT else [x.operand for x in TANGENTS.get(op, ())]


class _Rules:
    def __init__(self, program: Block) -> None:
        used = (eqn.attrs.get("label") for eqn in program.walk() if eqn.op.startswith("custom_"))
        self._first_label = 1 + max((x for x in used if x is not None), default=0)
        self._definitions: dict[Any, tuple[str, dict[str, Any]]] = {}

    def applied(self, block: Block, orders: int) -> Block:
        def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
            if _is_idle(eqn):
                attrs = {"body": eqn.attrs["body"], "name": eqn.attrs.get("name", "")}
                return builder.emit_all("call", eqn.inputs, attrs)
            if any(type(eqn.inputs[at]) is Var for at in _stated_operands(eqn.op)):
                key = eqn.op, orders, *(x.type.plain() for x in eqn.inputs), *eqn.attrs.values()
                if key not in self._definitions:
                    with building(builder):
                        self._definitions[key] = self._definition(eqn, orders)
                op, attrs = self._definitions[key]
                return builder.emit_all(op, eqn.inputs, attrs)
            return None

        return rewrite(block, rule)

    def _definition(self, eqn: Eqn, orders: int) -> tuple[str, dict[str, Any]]:
        types, operands = [x.type for x in eqn.inputs], _stated_operands(eqn.op)
        body, _ = trace(lambda *xs: emit_all(eqn.op, *xs, **eqn.attrs), types)
        attrs: dict[str, Any] = {"body": body, "name": eqn.op}
        if orders < (eqn.op not in SELF_ADJOINT):  # A transpose is no further order.
            attrs["failure"] = f"{eqn.op} has derivatives up to order {_ORDERS}"
        elif eqn.op in SELF_ADJOINT:
            turned = Block((*body.params[1:], body.params[0]), body.eqns, body.results)
            others = tuple(at > 0 for at in range(len(types)))
            linear = tuple(not flag for flag in others)
            transpose = LinearRule(others, linear, self.applied(turned, orders - 1))
            return "linear_call", {**attrs, "transposes": (transpose,)}
        else:
            # With a rule for each alone, none is worked out for an operand that needs no gradient.
            cases = dict.fromkeys([*((at,) for at in operands), tuple(operands)])
            attrs["rules"] = tuple(self._rule(eqn, types, x, orders) for x in cases)
        return "custom_jvp_call", {**attrs, "label": self._first_label + len(self._definitions)}

    def _rule(self, eqn: Eqn, types: list[Type], case: Sequence[int], orders: int) -> LinearRule:
        formulas, count = dict(TANGENTS[eqn.op]), len(types)

        def jvp(*xs: Value) -> list[Value]:
            results = emit_all(eqn.op, *xs[:count], **eqn.attrs)
            first, *others = (
                formulas[at](*xs[:count], dot, **eqn.attrs) for at, dot in zip(case, xs[count:])
            )
            return [*results, sum(others, start=first).broadcast_to(results[0].shape)]

        body, _ = trace(jvp, types + [types[at] for at in case])
        produced = tuple(at == 0 for at in range(len(eqn.outputs)))
        given = tuple(at in case for at in range(count))
        return LinearRule(given, produced, self.applied(body, orders - 1))
