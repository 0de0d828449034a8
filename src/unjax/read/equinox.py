"""Translates Equinox's own primitives, such as `unvmap_any`, which act differently under `vmap`.

Its guards, whose only job is to raise an error under some transformation, are left out.
"""

from collections.abc import Sequence

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, dtypes
from unjax.ops.builder import Builder
from unjax.ops.spec import require
from unjax.read.raw import RawEqn
from unjax.read.reading import Reading, Translation, emit_as

_ZERO = Const.of(0, dtypes.I32)


def _unvmap(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params["reduction"] = raw.primitive.removeprefix("unvmap_")
    return emit_as("unvmap", builder, raw)


def _select_if_vmap(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == 3, "select_if_vmap takes three operands")
    flag, yes, no = raw.inputs
    raw.inputs = [builder.emit("true_unless_batched", flag), no, yes]
    return emit_as("select_n", builder, raw)


def _maybe_set(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    """`xs.at[i].set(x)`, unless the flag is false. Only a text needs this: live, it expands."""
    one_index = len(raw.inputs) == 4 and not raw.inputs[3].type.shape
    if not one_index or raw.params.get("i_static") is not None or raw.params.get("kwargs"):
        raise CannotExpress("its index is not one integer", "Use `unjax.trace` on the function.")
    flag, array, value, index = raw.inputs
    require(array.type.ndim and index.type.dtype.is_integer, "maybe_set cannot index this array")
    if not raw.params.get("makes_false_steps"):
        flag = builder.emit("true_unless_batched", flag)
    index = builder.emit("convert_element_type", index, new_dtype=dtypes.I32)
    length, negative = Const.of(array.type.shape[0], dtypes.I32), builder.emit("lt", index, _ZERO)
    wrapped = builder.emit("select_n", negative, index, builder.emit("add", index, length))
    position = builder.emit("select_n", flag, length, wrapped)  # Past the end, nothing is written.
    raw.inputs = [array, builder.emit("reshape", position, new_sizes=(1,)), value]
    raw.params = {
        "combine": "set",
        "update_window_dims": tuple(range(value.type.ndim)),
        "inserted_window_dims": (0,),
        "scatter_dims_to_operand_dims": (0,),
        "mode": "fill",
    }
    return emit_as("scatter", builder, raw)


def _guard(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    require(len(raw.inputs) == len(raw.declared), f"{raw.primitive} gives back its operand")
    return raw.inputs


TRANSLATIONS: dict[str, Translation] = {
    **dict.fromkeys(("unvmap_all", "unvmap_any", "unvmap_max"), _unvmap),
    "select_if_vmap": _select_if_vmap,
    "maybe_set": _maybe_set,
    **dict.fromkeys(("nonbatchable", "nontraceable", "nondifferentiable_backward"), _guard),
}
