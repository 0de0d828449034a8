"""Prints, callbacks, checks, foreign calls and tokens."""

from typing import Any

import numpy as np

from unjax.ir import Block, Const, Eqn, Type
from unjax.ops.effect import Mapping
from unjax.source.expr import TRUE, Constant, Expr, Prefixed, lambda_of, packed, unary
from unjax.source.link import Import
from unjax.source.names import identifier
from unjax.source.statements import Comment, assign, evaluate
from unjax.targets.jax.meshes import spell_sharding
from unjax.targets.python.callbacks import (
    callback_name,
    field_count,
    keyword_of,
    messages_of,
    passed,
)
from unjax.targets.python.references import variable_for
from unjax.targets.python.writer import Rule, Writer

_FFI_DEFAULTS = {
    "has_side_effect": False,
    "vmap_method": None,
    "input_layouts": None,
    "output_layouts": None,
    "input_output_aliases": (),
    "custom_call_api_version": 4,
    "legacy_backend_config": None,
}


def shape_and_dtype(writer: Writer, type: Type) -> Expr:
    return writer.call("jax.ShapeDtypeStruct", type.shape, type.dtype)


def result_shapes(writer: Writer, eqn: Eqn) -> Expr:
    return packed([shape_and_dtype(writer, var.type) for var in eqn.outputs])


def _settings(eqn: Eqn, *keys: str) -> dict[str, Expr]:
    return {key: Constant(eqn.attrs[key]) for key in keys if eqn.attrs.get(key)}


def _debug_print(writer: Writer, eqn: Eqn) -> Expr:
    fmt, arguments = eqn.attrs["fmt"], passed(writer, eqn.attrs["arguments"], eqn.inputs)
    settings = _settings(eqn, "ordered", "partitioned")
    if field_count(fmt) < len(arguments):
        settings["skip_format_check"] = Constant(True)
    return writer.module.lib("jax.debug.print")(Constant(fmt), *arguments, **settings)


def _callback(writer: Writer, eqn: Eqn) -> Expr:
    module = writer.module
    leading = [callback_name(module, eqn.attrs["callback"], eqn.origin.place)]
    if eqn.op == "debug_callback":
        function = module.lib("jax.debug.callback")
    else:
        leading.append(result_shapes(writer, eqn))
        impure = eqn.op == "io_callback"
        source = Import("jax.experimental", "io_callback")
        function = module.imported(source) if impure else module.lib("jax.pure_callback")
    arguments = passed(writer, eqn.attrs["arguments"], eqn.inputs)
    return function(*leading, *arguments, **_settings(eqn, "ordered", "partitioned", "vmap_method"))


def has_bare_check(block: Block) -> bool:
    """Such a program runs eagerly or under `checkify`, but `jax.jit` refuses it."""
    return any(eqn.op == "check" and not eqn.attrs["debug"] for eqn in block.walk())


def _check(writer: Writer, eqn: Eqn) -> list[Expr]:
    failed = writer.value(eqn.inputs[0])
    negated = isinstance(failed, Prefixed) and failed.prefix == "~"
    holds = failed.operand if isinstance(failed, Prefixed) and negated else unary("~", failed)
    checkify = writer.module.imported(Import("jax.experimental", "checkify"))
    function = checkify.attr("debug_check" if eqn.attrs["debug"] else "check")
    arguments = passed(writer, eqn.attrs["arguments"], eqn.inputs[1:])
    writer.add(evaluate(function(holds, Constant(eqn.attrs["fmt"]), *arguments)))
    return []


def _raise_error(writer: Writer, eqn: Eqn) -> Expr:
    which = writer.value(eqn.inputs[0]) if eqn.inputs else Constant(0)
    messages = messages_of(writer.module, eqn.attrs["messages"])
    return writer.module.helper("raise_error")(messages, which, result_shapes(writer, eqn))


def _set_error(writer: Writer, eqn: Eqn) -> Expr:
    function = writer.module.imported(Import(eqn.attrs["module"], "set_error_if"))
    return writer.call(function, *eqn.inputs, eqn.attrs["message"])


def _held_reference(writer: Writer, eqn: Eqn) -> Expr:
    module = writer.module

    def new_ref(array: Expr, _: bool) -> Expr:
        if (placed := eqn.attrs["contents"].type.sharding) is not None:
            array = writer.call("jax.device_put", array, spell_sharding(writer, placed))
        ref = module.lib("jax.new_ref")(array)
        if eqn.output.type.dtype.needs_x64:
            return module.lib("jax.enable_x64")(TRUE)(lambda_of([], ref))()
        return ref

    return variable_for(module, eqn, new_ref)


def _ffi_value(writer: Writer, value: Any) -> Expr:
    """XLA types an attribute by its Python type, so a NumPy scalar must stay one."""
    if isinstance(value, Mapping):
        return writer.module.literal({key: _ffi_value(writer, item) for key, item in value.items})
    if not isinstance(value, Const):
        return writer.module.literal(value)
    number = None if value.type.shape else writer.module.constants.number(value)
    if number is not None and value.type.dtype.is_native:
        return writer.module.lib(f"np.{value.type.dtype.name.replace('bool', 'bool_')}")(number)
    stored = writer.module.constants.stored(value)
    return stored if value.type.shape else stored.index()


def _ffi_call(writer: Writer, eqn: Eqn) -> Expr:
    settings = {key: x for key, usual in _FFI_DEFAULTS.items() if (x := eqn.attrs[key]) != usual}
    if "input_output_aliases" in settings:
        settings["input_output_aliases"] = dict(settings["input_output_aliases"])
    if "output_layouts" in settings and len(eqn.outputs) == 1:
        (settings["output_layouts"],) = settings["output_layouts"]
    name = eqn.attrs["target_name"]
    function = writer.call("jax.ffi.ffi_call", name, result_shapes(writer, eqn), **settings)
    named = [keyword_of(key, _ffi_value(writer, x)) for key, x in eqn.attrs["attributes"].items]
    return function(*writer.values(eqn.inputs), *named)


def _call_exported(writer: Writer, eqn: Eqn) -> Expr:
    module, held = writer.module, eqn.attrs["exported"]
    hint = identifier(held.label, "exported").rstrip("_").upper()

    def deserialised(data: bytes) -> Expr:
        name = module.global_name(hint)
        stored = module.constants.stored(Const(np.frombuffer(data, np.uint8), name=f"{hint}_DATA"))
        value = module.lib("jax.export.deserialize")(module.lib("bytearray")(stored))
        module.preamble += [
            Comment("Reading it needs the package flatbuffers."),
            assign(name, value),
        ]
        return name

    def define() -> Expr:
        if not module.in_memory:
            data = held.value.serialised
            return module.once(("exported", data), lambda: deserialised(data))
        name = module.global_name(hint)
        module.live[name.text] = held.value.flat
        return name

    return writer.call(module.once(held, define).attr("call"), *eqn.inputs)


RULES: dict[str, Rule] = {
    "debug_print": _debug_print,
    **dict.fromkeys(("debug_callback", "pure_callback", "io_callback"), _callback),
    "check": _check,
    "raise_error": _raise_error,
    "set_error": _set_error,
    "held_reference": _held_reference,
    "ffi_call": _ffi_call,
    "call_exported": _call_exported,
    "create_token": lambda writer, eqn: writer.call("lax.create_token"),
    "after_all": lambda writer, eqn: writer.call("lax.after_all", *eqn.inputs),
}
