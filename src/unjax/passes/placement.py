"""Gives arguments and constants the shardings that the original's types state.

x: f32[8@i]; sin(x)   ->   x_sharded = reshard(x, P("i")); sin(x_sharded)
"""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Eqn, Function, Var
from unjax.ops.builder import Builder
from unjax.ops.rewrite import rewrite


def place_inputs(function: Function) -> Block:
    def placed(builder: Builder, x: Atom, label: str | None) -> Atom:
        sharding = x.type.sharding
        if sharding is None or not sharding.spec.axes or x.type.ref:
            return x
        (result,) = builder.emit_all("reshard", [x], {"sharding": sharding, "unless_typed": True})
        result.name = label and f"{label}_sharded"
        return result

    def constants(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        inputs = tuple([x if type(x) is Var else placed(builder, x, x.name) for x in eqn.inputs])
        builder.append(Eqn(eqn.op, inputs, eqn.outputs, eqn.attrs, eqn.origin))
        return eqn.outputs

    block = function.body
    if not any(x.sharding for x in (*block.param_types, *block.result_types)):
        return block
    builder = Builder()
    args = [placed(builder, *pair) for pair in zip(block.params, function.leaf_labels())]
    return builder.finish(block.params, builder.inline(rewrite(block, constants), args))
