"""Moves work that is the same in every iteration out of scans and while loops.

for i: y[i] = exp(a) * x[i]   ->   t = exp(a); for i: y[i] = t * x[i]
"""

from collections.abc import Container, Sequence
from functools import partial

from unjax.ir import Atom, Block, Const, Eqn, Var
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite
from unjax.ops.table import has_effects


def hoist_invariants(block: Block, staying: Container[str] = ()) -> Block:
    """The `staying` operations are not worth moving."""
    return rewrite(block, partial(_hoisted, staying))


def _hoisted(staying: Container[str], builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
    """The moved values become further constants of the loop."""
    if eqn.op not in ("scan", "while"):
        return None
    key = "num_consts" if eqn.op == "scan" else "body_nconsts"
    first, body = eqn.attrs.get("cond_nconsts", 0), eqn.attrs["body"]
    count = eqn.attrs[key]
    invariant, moved, kept = set(body.params[:count]), list[Eqn](), list[Eqn]()
    for inner in body.eqns:
        ready = all(isinstance(x, Const) or x in invariant for x in inner.inputs)
        # An inner loop might not end, and then must not run unless the outer one does.
        if ready and inner.op not in staying and not inner.blocks() and not has_effects(inner):
            invariant.update(inner.outputs)
            moved.append(inner)
        else:
            kept.append(inner)
    if not moved:
        return None
    used = [*(x for inner in kept for x in inner.inputs), *body.results]
    needed = tuple(dict.fromkeys(x for x in used if isinstance(x, Var) and x in invariant))
    before = Block(body.params[:count], tuple(moved), needed)
    values = builder.inline(before, eqn.inputs[first : first + count])
    rest = Block(needed + body.params[count:], tuple(kept), body.results)
    inputs = (*eqn.inputs[:first], *values, *eqn.inputs[first + count :])
    attrs = {**eqn.attrs, "body": rest, key: len(needed)}
    builder.append(Eqn(eqn.op, inputs, eqn.outputs, attrs, eqn.origin))
    return eqn.outputs
