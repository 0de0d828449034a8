"""Translates `jit`, `device_put`, sharding constraints and other hints to the compiler."""

from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Atom, Context
from unjax.ops import spec
from unjax.ops.builder import Builder
from unjax.ops.sharding import Mesh, Sharding
from unjax.ops.spec import require
from unjax.read.control import types_of
from unjax.read.raw import RawEqn, Struct
from unjax.read.reading import Reading, Translation, emit_as, take, take_body
from unjax.read.refusals import refusal
from unjax.read.sharding_forms import as_axes, as_pairs, as_sharding

# They follow from the place of the call.
_JIT_CONTEXT = (
    "ctx_mesh",
    "resource_env",
    "in_positional_semantics",
    "out_positional_semantics",
)
_COPIES = {
    **dict.fromkeys(("reuse_input", "alias"), "alias"),
    **dict.fromkeys(("always_copy", "copy"), "copy"),
    **dict.fromkeys(("donate_input", "donate"), "donate"),
}


def _lost(raw: RawEqn, reading: Reading, what: str) -> None:
    # Only the JAX target, the one that wants rules, could have kept it.
    if reading.keep_rules:
        place = raw.origin.place or "an unknown place"
        reading.warn(f"{place}: {what} of {raw.primitive} is left out; the values do not change.")


def _placement(value: Any, raw: RawEqn, reading: Reading) -> Sharding | None:
    """A sharding that only advises the compiler, so that the program can do without it."""
    try:
        return as_sharding(value)
    except CannotExpress:
        _lost(raw, reading, f"a {value.name if isinstance(value, Struct) else 'sharding'}")
        return None


def _one_each(raw: RawEqn, key: str, count: int, default: Any = None) -> tuple[Any, ...]:
    given = raw.params.pop(key, None)
    values: tuple[Any, ...] = spec.tuple_of(lambda value: value, count)(given or (default,) * count)
    return values


def _drop_layouts(raw: RawEqn, reading: Reading, *keys: str) -> None:
    layouts = [layout for key in keys for layout in as_axes(raw.params.pop(key, None))]
    if any(layouts):
        _lost(raw, reading, "the memory layout")


def _settings(value: Any) -> tuple[tuple[Any, Any], ...]:
    """XLA sees a setting as text, so an object can be replaced by its text."""
    return tuple(
        (
            key,
            item
            if isinstance(item, bool | int | float | str)
            else str(getattr(item, "value", item)),
        )
        for key, item in as_pairs(value or ())
    )


def _jit(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    body, name = take_body(raw, "jaxpr").build(types_of(raw.inputs)), raw.params.pop("name", "")
    _drop_layouts(raw, reading, "in_layouts", "out_layouts")
    ins = _one_each(raw, "in_shardings", len(raw.inputs))
    outs = _one_each(raw, "out_shardings", len(body.results))
    inline = raw.params.pop("inline", None)
    settings: dict[str, Any] = {
        "in_shardings": tuple(_placement(value, raw, reading) for value in ins),
        "out_shardings": tuple(_placement(value, raw, reading) for value in outs),
        "donated": _one_each(raw, "donated_invars", len(raw.inputs), False),
        "compiler_options": _settings(raw.params.pop("compiler_options_kvs", ())),
    }
    keep_unused = raw.params.pop("keep_unused", False)
    raw.params |= {"body": body, "name": name if isinstance(name, str) else ""}
    for_xla = inline if inline in ("XLA_EARLY", "XLA_LATE") else None
    if not (for_xla or any(map(any, settings.values()))):
        raw.params["jitted"] = inline not in (True, "JAX_EARLY", "JAX_LATE")
        return emit_as("call", builder, raw, _JIT_CONTEXT)
    raw.params |= {**settings, "keep_unused": keep_unused, "inline": for_xla}
    return emit_as("jit", builder, raw, _JIT_CONTEXT)


def _device_put(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    count = len(raw.inputs)
    results: list[Atom] = []
    require(len(raw.declared) == count, "device_put has one result for each operand")
    places, copies = _one_each(raw, "devices", count), _one_each(raw, "copy_semantics", count)
    for x, declared, place, copy in zip(raw.inputs, raw.declared, places, copies):
        how = "alias" if copy is None else _COPIES[spec.choice(*_COPIES)(copy)]
        attrs = {"sharding": _placement(place, raw, reading), "copy": how}
        one = RawEqn(raw.primitive, [x], raw.params | attrs, [declared], raw.origin)
        idle = attrs == {"sharding": None, "copy": "alias"}
        results += [x] if idle else emit_as("device_put", builder, one, ["src", "srcs"])
    return results


def _sharding_constraint(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    _drop_layouts(raw, reading, "layout")
    raw.params["sharding"] = _placement(take(raw, "sharding"), raw, reading)
    if raw.params["sharding"] is None:
        return raw.inputs
    harmless = ["context_mesh", "resource_env", "unconstrained_dims"]
    return emit_as("sharding_constraint", builder, raw, harmless)


def _reshard(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    sharding = as_sharding(take(raw, "dst_sharding"))
    if sharding is None:
        return raw.inputs
    concrete = raw.params.pop("concrete_mesh", None)
    if isinstance(concrete, Mesh):
        sharding = sharding._replace(mesh=concrete)
    raw.params["sharding"] = sharding
    return emit_as("reshard", builder, raw)


def _layout_constraint(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    layout = take(raw, "layout")
    if not isinstance(layout, Struct) or layout.fields.get("tiling"):
        _lost(raw, reading, "the memory layout")
        return raw.inputs
    raw.params["major_to_minor"] = layout.fields.get("major_to_minor")
    return emit_as("layout_constraint", builder, raw)


def _shard_alike(builder: Builder, raw: RawEqn, reading: Reading) -> Sequence[Atom]:
    _lost(raw, reading, "the hint")
    return raw.inputs


def _metadata_value(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    raw.params["metadata"] = _settings(take(raw, "xla_metadata_kvs"))
    results = emit_as("xla_metadata_value", builder, raw)
    # XLA puts the tag on the equation that made the value, so that one must stay as it is.
    if producer := builder.producer(raw.inputs[0]):
        context = producer.origin.context or Context()
        context = context._replace(tag=context.tag + raw.params["metadata"])
        producer.origin = producer.origin._replace(context=context)
    return results


def _metadata_call(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    derivative = raw.params.pop("ad_metadata", "same")
    raw.params |= {
        "body": take_body(raw, "jaxpr").build(types_of(raw.inputs)),
        "metadata": _settings(take(raw, "xla_metadata")),
        "derivative_metadata": None if derivative == "same" else _settings(derivative),
    }
    return emit_as("xla_metadata_call", builder, raw)


def _compute_on(builder: Builder, raw: RawEqn, _: Reading) -> Sequence[Atom]:
    if raw.params.pop("is_async", False):
        raise refusal("compute_on_done")
    raw.params["body"] = take_body(raw, "jaxpr").build(types_of(raw.inputs))
    raw.params["compiler_options"] = raw.params.pop("compiler_options_json", None)
    return emit_as("compute_on", builder, raw)


TRANSLATIONS: dict[str, Translation] = {
    "jit": _jit,
    "device_put": _device_put,
    "sharding_constraint": _sharding_constraint,
    "reshard": _reshard,
    "layout_constraint": _layout_constraint,
    "shard_alike": _shard_alike,
    "xla_metadata_value": _metadata_value,
    "xla_metadata_call": _metadata_call,
    "compute_on": _compute_on,
}
