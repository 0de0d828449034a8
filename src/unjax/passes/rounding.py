"""Leaves out the bfloat16 roundings that XLA leaves out, so that NumPy and C give its results.

XLA computes a bfloat16 operation in float32. If the program converts the result straight to
float32, it gets the value from before the rounding:

    f32(x + y)   ->   f32(x) + f32(y)
"""

from collections.abc import Sequence

from unjax.ir import Atom, Block, Eqn, dtypes
from unjax.ops.builder import Builder
from unjax.ops.elementwise import ROW
from unjax.ops.rewrite import rewrite
from unjax.passes.dce import eliminate_dead_code

_EXACT = {"neg", "abs", "sign", "max", "min", "clamp", "floor", "ceil", "nextafter"}
_PRODUCTS = ("dot_general", "conv_general_dilated")
_ROUNDING = frozenset([*ROW.keys() - _EXACT, "pow", "integer_pow", *_PRODUCTS])


def keep_excess_precision(block: Block) -> Block:
    """It does not look across calls, so inline them first. The same block if there is no work."""
    widened = {eqn.inputs[0] for eqn in block.walk() if _widens(eqn)}
    unrounded: dict[Atom, Atom] = {}

    def rule(builder: Builder, eqn: Eqn) -> Sequence[Atom] | None:
        if _widens(eqn) and eqn.inputs[0] in unrounded:
            return [unrounded[eqn.inputs[0]]]
        if eqn.op not in _ROUNDING or eqn.output not in widened:
            return None
        if any(x.type.dtype is not dtypes.BF16 for x in eqn.inputs):
            return None
        operands = [
            builder.emit("convert_element_type", x, new_dtype=dtypes.F32) for x in eqn.inputs
        ]
        result_type = {"preferred_element_type": dtypes.F32} if eqn.op in _PRODUCTS else {}
        wide = builder.emit(eqn.op, *operands, **{**eqn.attrs, **result_type})
        rounded = builder.emit("convert_element_type", wide, new_dtype=dtypes.BF16)
        unrounded[rounded] = wide
        return [rounded]

    return eliminate_dead_code(rewrite(block, rule)) if widened else block


def _widens(eqn: Eqn) -> bool:
    return (
        eqn.op == "convert_element_type"
        and eqn.inputs[0].type.dtype is dtypes.BF16
        and eqn.output.type.dtype is dtypes.F32
    )
