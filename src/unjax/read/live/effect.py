"""Reads callbacks, prints, checks and FFI calls, with the Python objects that they hold."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from unjax.errors import CannotExpress
from unjax.ir import Atom, Const, Opaque, Tree
from unjax.ops.builder import Builder
from unjax.ops.effect import Arguments, Callback, Mapping
from unjax.read.live import internals
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.live.trees import Dissection
from unjax.read.raw import RawEqn

_PUBLIC_PATH = re.compile(r"[A-Za-z]\w*(\.[A-Za-z]\w*)*", re.ASCII)


class LiveFunction(Opaque):
    """Two calls of one Python function are alike, which shows that a rule calls itself."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LiveFunction) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)


def name_of(function: Any) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "")
    return name if name.isidentifier() else "callback"


def _module_of(function: Any) -> str | None:
    """The public module that has this very function under its own name."""
    module = "numpy" if isinstance(function, np.ufunc) else ""
    module = getattr(function, "__module__", None) or module
    name = name_of(function)
    if not _PUBLIC_PATH.fullmatch(f"{module}.{name}") or module.partition(".")[0] == "unjax":
        return None
    loaded = sys.modules.get(module)
    findable = getattr(loaded, "__spec__", None) is not None
    return module if findable and getattr(loaded, name, None) is function else None


def callback_of(function: Any) -> Callback:
    return Callback(name_of(function), _module_of(function), LiveFunction(function))


def _is_plain(tree: Tree) -> bool:
    """Whether source can build these containers, with the types that the function gets."""
    named_tuple = tree.kind == "tuple" and tree.keys
    return tree.kind != "object" and not named_tuple and all(map(_is_plain, tree.children))


def _arguments(treedef: Any, static: dict[int, Any]) -> Arguments | None:
    tree = Dissection().tree(treedef.unflatten([0] * treedef.num_leaves))
    if not _is_plain(tree) or any(type(value) is not str for value in static.values()):
        return None
    return Arguments(tree, tuple(sorted(static.items())))


def _describe(raw: RawEqn, function: Any, arguments: Arguments | None, flat: Any) -> None:
    if arguments is None:
        raw.params["callback"] = Callback(name_of(function), None, LiveFunction(flat))
    else:
        raw.params["callback"] = callback_of(function)
    raw.params["arguments"] = arguments or Arguments.flat(len(raw.inputs))


def _callback(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    flat = eqn.params["callback"]
    function = getattr(flat, "callback_func", flat)
    if getattr(function, "__module__", None) == "equinox._errors":
        found = _equinox_error(builder, raw, function)
        if found is not None:
            return found
    arguments = None if function is flat else _arguments(flat.in_tree, {})
    _describe(raw, function, arguments, flat)
    return reader.translate(builder, eqn, raw)


def _equinox_error(builder: Builder, raw: RawEqn, function: Any) -> Sequence[Atom] | None:
    """`error_if` calls one function to raise, and then another for a device that cannot."""
    messages = internals.equinox_error_messages(function)
    if function.__name__ == "tpu_msg":
        return raw.inputs[:-1]
    if function.__name__ != "raises" or not messages:
        return None
    attrs = {"messages": tuple(map(str, messages)), "result_avals": tuple(raw.declared)}
    return builder.emit_all("raise_error", raw.inputs if len(messages) > 1 else (), attrs)


def _debug_callback(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    flat = eqn.params["callback"]
    if unwrapped := internals.unwrap_debug_callback(flat):
        function, treedef, static = unwrapped
        _describe(raw, function, _arguments(treedef, static), flat)
    else:
        _describe(raw, flat, None, flat)
    raw.params["effect"] = str(eqn.params["effect"])
    return reader.translate(builder, eqn, raw)


def _debug_print(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    params = eqn.params
    arguments = _arguments(params["in_tree"], dict(params["static_args"]))
    if arguments is not None and not params.get("logging_record"):
        raw.params |= {"arguments": arguments, "static_args": None, "np_printoptions": None}
        return reader.translate(builder, eqn, raw)

    def print_values(*values: Any) -> None:
        with jax.disable_jit():
            eqn.primitive.impl(*values, **params)

    _describe(raw, print_values, None, print_values)
    raw.params |= {"ordered": params["ordered"], "partitioned": params["partitioned"]}
    return builder.emit_all("debug_callback", raw.inputs, raw.params)


def _check(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    """Emits one check for each error that the equation can report."""
    for failure in internals.checkify_failures(eqn.params["err_tree"], len(raw.inputs)):
        failed, code = raw.inputs[failure.failed_at], raw.inputs[failure.code_at]
        if failure.code is not None:
            this = builder.emit("eq", code, Const.of(failure.code, code.type.dtype))
            failed = builder.emit("and", failed, this)
        attrs, positions = _message(failure.exception)
        operands = [failed, *(raw.inputs[at] for at in positions)]
        builder.emit_all("check", operands, {**attrs, "debug": eqn.params["debug"]})
    return ()


def _message(error: Any) -> tuple[dict[str, Any], list[int]]:
    if hasattr(error, "fmt_string"):
        leaves, treedef = jax.tree.flatten((error.args, error.kwargs))
        if (arguments := _arguments(treedef, {})) is not None:
            return {"fmt": error.fmt_string, "arguments": arguments}, leaves
    text = getattr(error, "fmt_string", None) or getattr(error, "prim", "")
    fmt = f"{type(error).__name__} {text}".strip().replace("{", "{{").replace("}", "}}")
    return {"fmt": fmt, "arguments": Arguments.flat(0)}, []


def _ffi_value(value: Any) -> Any:
    value = getattr(value, "val", value)  # An array is wrapped, to make it hashable.
    if isinstance(value, np.ndarray | np.generic):
        return Const(np.array(value))
    if hasattr(value, "items"):
        return Mapping(tuple((key, _ffi_value(item)) for key, item in sorted(value.items())))
    if type(value) not in (bool, int, float, str):
        raise CannotExpress(
            f"it has an attribute of type {type(value).__name__}",
            "Pass a number, a string, a NumPy array, or a dict of those.",
        )
    return value


def _ffi_call(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    raw.params["attributes"] = _ffi_value(dict(eqn.params["attributes"]))
    return reader.translate(builder, eqn, raw)


LIVE_RULES: dict[str, LiveRule] = {
    "pure_callback": _callback,
    "io_callback": _callback,
    "debug_callback": _debug_callback,
    "debug_print": _debug_print,
    "check": _check,
    "ffi_call": _ffi_call,
}
