"""Translates prints, callbacks, checks and FFI calls. A printed callback is only a name."""

import re
from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress, IllTypedError
from unjax.ir import Atom, Tree
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.effect import Arguments, Callback
from unjax.ops.spec import require
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import TRACE_IT, Reading, Translation, as_is, emit_as, take

_FUNCTION_NAME = re.compile(r"<(?:function|ufunc|built-in function) '?(?:\S*\.)?(\w+)")


def _tree(value: Any) -> Tree:
    if value is None or value == "*":
        return Tree("none" if value is None else "leaf")
    if isinstance(value, tuple):
        return Tree("tuple", tuple(map(_tree, value)))
    if isinstance(value, Struct) and value.name == "dict":
        pairs = spec.tuple_of(spec.tuple_of(lambda item: item, 2))(value.args)
        keys = tuple(key if type(key) is int else spec.text(key) for key, _ in pairs)
        return Tree("dict", tuple(_tree(child) for _, child in pairs), keys)
    raise CannotExpress("its arguments hold a custom pytree node", TRACE_IT)


def _printed_arguments(treedef: Any, static: Any = ()) -> Arguments:
    require(isinstance(treedef, Struct) and len(treedef.args) == 1, "in_tree is not a PyTreeDef")
    pairs = spec.tuple_of(spec.tuple_of(lambda item: item, 2))(static)
    return Arguments(_tree(treedef.args[0]), tuple((spec.natural(at), str(x)) for at, x in pairs))


def _debug_print(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if "arguments" not in raw.params:
        static = raw.params.pop("static_args", ())
        raw.params["arguments"] = _printed_arguments(take(raw, "in_tree"), static)
    harmless = ("in_tree", "static_args", "has_placeholders", "logging_record", "np_printoptions")
    return emit_as("debug_print", builder, raw, harmless)


def _callback(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    params, printed = raw.params, raw.params.get("callback")
    if not isinstance(printed, Callback):
        fields = printed.fields if isinstance(printed, Struct) else {}
        named = _FUNCTION_NAME.match(str(fields.get("callback_func", "")))
        params["callback"] = Callback(named[1] if named else "callback")
        reading.warn(f"{raw.origin.place}: the text has only the name of a callback, not its code.")
        try:
            params["arguments"] = _printed_arguments(fields.get("in_tree"))
        except (CannotExpress, IllTypedError):
            params["arguments"] = Arguments.flat(len(raw.inputs))
    if "effect" in params:
        params["ordered"] = "Ordered" in str(params.pop("effect"))
    if params.pop("vectorized", None) is True:
        params["vmap_method"] = "legacy_vectorized"
    if params.pop("sharding", None) is not None and reading.keep_rules:
        reading.warn(f"{raw.origin.place}: the device on which a callback runs is not kept.")
    return emit_as(raw.primitive, builder, raw)


def _ffi_call(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    params = raw.params
    if type(params.get("attributes")) is tuple and params.pop("attributes"):
        raise CannotExpress("a printed jaxpr loses the types of its attributes", TRACE_IT)
    for key in ("input_layouts", "output_layouts"):
        layouts = [axes[::-1] for axes in spec.tuple_of(spec.naturals)(params.get(key) or ())]
        usual = all(list(axes) == sorted(axes) for axes in layouts)
        params[key] = None if usual else tuple(layouts)
    return emit_as("ffi_call", builder, raw, ["vectorized"])


def _check(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    reading.warn(f"{raw.origin.place}: the message of a `checkify.check` is not in the text.")
    conditions = [atom for atom in raw.inputs if atom.type.dtype.kind == "b"]
    if len(conditions) != 1 or conditions[0] is not raw.inputs[0]:
        raise CannotExpress("the text does not say which operands are conditions", TRACE_IT)
    raw.inputs = conditions
    raw.params |= {"fmt": "a check failed", "arguments": Arguments.flat(0)}
    return emit_as("check", builder, raw, ["err_tree"])


def _inspect_sharding(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    reading.warn(f"{raw.origin.place}: `jax.debug.inspect_array_sharding` is left out.")
    return ()


TRANSLATIONS: dict[str, Translation] = {
    "debug_print": _debug_print,
    **dict.fromkeys(("debug_callback", "pure_callback", "io_callback"), _callback),
    "ffi_call": _ffi_call,
    "check": _check,
    **dict.fromkeys(("create_token", "after_all"), as_is),
    "inspect_sharding": _inspect_sharding,
}
