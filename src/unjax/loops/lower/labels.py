"""Chooses names for buffers, so that the output can be read beside the program."""

from collections.abc import Mapping

from unjax.ir import NO_ORIGIN, Atom, Eqn, Origin, Var
from unjax.ops.spec import Trait
from unjax.ops.table import having

_MOVES = having(Trait.REARRANGES) | {"convert_element_type"}
_NOUNS = {
    "add": "sum",
    "concatenate": "joined",
    "cond": "chosen",
    "conv_general_dilated": "conv",
    "div": "ratio",
    "dot_general": "dot",
    "dynamic_update_slice": "updated",
    "exp": "exps",
    "mul": "product",
    "scan": "carry",
    "select_n": "selected",
    "sub": "difference",
    "while": "carry",
}


def describe(value: Atom | None, producers: Mapping[Var, Eqn]) -> tuple[str, Origin]:
    """The user's name for a value, or else a word for what made it; and where it was made."""
    origin = None
    while isinstance(value, Var) and (eqn := producers.get(value)):
        origin = origin or eqn.origin
        if value.chosen and value.name:
            break
        if eqn.op not in _MOVES:
            stacked = eqn.op == "scan" and value in eqn.outputs[eqn.attrs["num_carry"] :]
            word = "stacked" if stacked else _NOUNS.get(eqn.op, eqn.op.removeprefix("reduce_"))
            return word, origin
        value = eqn.inputs[0]
    return (value and value.name) or "array", origin or NO_ORIGIN
