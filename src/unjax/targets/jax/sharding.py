"""Writes sharding constraints, `device_put`, XLA metadata, and `jit` with its settings."""

import json
from collections.abc import Sequence
from typing import Any

from unjax.errors import CannotExpress
from unjax.ir import Block, Eqn
from unjax.ops.sharding import Sharding
from unjax.source.expr import NONE, Expr
from unjax.source.link import Import
from unjax.targets.jax.context import METADATA, as_keywords
from unjax.targets.jax.meshes import (
    ambient_mesh,
    memory_space,
    mesh_name,
    sharding_at,
    spell_sharding,
)
from unjax.targets.jax.releases import jax_lacks_inlining
from unjax.targets.python.collective import one_or_all
from unjax.targets.python.functions import define_function, local_function
from unjax.targets.python.writer import Module, Rule, Writer


def outer_decorators(module: Module) -> list[Expr]:
    """Those that go outside of `jax.jit` on the main function."""
    mesh = ambient_mesh(module)
    return [] if mesh is None else [module.helper("on_mesh")(mesh_name(module, mesh))]


def jits_itself(block: Block) -> bool:
    """Whether the program is one jit with settings. Another around it would override them."""
    ops = [eqn.op for eqn in block.eqns if not eqn.attrs.get("unless_typed")]
    return ops == ["jit"]


def _constraint(writer: Writer, eqn: Eqn) -> Expr:
    sharding = sharding_at(writer, eqn, eqn.attrs["sharding"])
    return writer.call("lax.with_sharding_constraint", *eqn.inputs, sharding)


def _reshard(writer: Writer, eqn: Eqn) -> Expr:
    sharding = eqn.attrs["sharding"]
    if eqn.attrs["unless_typed"]:
        place = writer.module.helper("as_sharded")
        return writer.call(place, *eqn.inputs, spell_sharding(writer, sharding))
    return writer.call("jax.sharding.reshard", *eqn.inputs, sharding_at(writer, eqn, sharding))


def _layout_constraint(writer: Writer, eqn: Eqn) -> Expr:
    constrain, layout = (
        writer.module.imported(Import("jax.experimental.layout", name))
        for name in ("with_layout_constraint", "Layout")
    )
    return writer.call(constrain, *eqn.inputs, writer.call(layout, eqn.attrs["major_to_minor"]))


def _device_put(writer: Writer, eqn: Eqn) -> Expr:
    sharding, copy = eqn.attrs["sharding"], eqn.attrs["copy"]
    return writer.call(
        "jax.device_put",
        *eqn.inputs,
        *([] if sharding is None else [spell_sharding(writer, sharding)]),
        donate=copy == "donate" or None,
        may_alias=False if copy == "copy" else None,
    )


def _metadata_value(writer: Writer, eqn: Eqn) -> Expr:
    tag = writer.module.imported(Import(METADATA, "set_xla_metadata"))
    return tag(writer.value(eqn.inputs[0]), *as_keywords(writer.module, eqn.attrs["metadata"]))


def _shardings(writer: Writer, shardings: Sequence[Sharding | None]) -> Any:
    """One for all values if they agree. None leaves the argument out."""
    if not any(shardings):
        return None
    distinct = shardings[:1] if len(set(shardings)) == 1 else shardings
    return one_or_all([NONE if x is None else spell_sharding(writer, x) for x in distinct])


def _inlining(module: Module, when: str | None) -> Expr | None:
    if when and jax_lacks_inlining():
        module.warn("this JAX cannot tell XLA when to inline a `jit`; the values do not change.")
        return None
    return module.lib(f"jax.Inline.{when.upper()}") if when else None


def _jit(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs = writer.module, eqn.attrs
    donated = [position for position, flag in enumerate(attrs["donated"]) if flag]

    def define() -> Expr:
        settings = {
            "in_shardings": _shardings(writer, attrs["in_shardings"]),
            "out_shardings": _shardings(writer, attrs["out_shardings"]),
            "donate_argnums": one_or_all(donated) if donated else None,
            "keep_unused": attrs["keep_unused"] or None,
            "compiler_options": dict(attrs["compiler_options"]) or None,
            "inline": _inlining(module, attrs["inline"]),
        }
        jit: Expr = module.lib("jax.jit")
        if any(value is not None for value in settings.values()):
            jit = writer.call("partial", jit, **settings)
        name = module.global_name(f"jit_{attrs['name'].strip('_<>')}".rstrip("_"))
        define_function(module, name, attrs["body"], decorators=[jit])
        return name

    key = "jit", module.fingerprints.of_attr(tuple(attrs.values()))
    return writer.call(module.once(key, define), *eqn.inputs)


def _metadata_call(writer: Writer, eqn: Eqn) -> Expr:
    module, metadata, derivative = (
        writer.module,
        eqn.attrs["metadata"],
        eqn.attrs["derivative_metadata"],
    )
    if derivative is None:
        wrap = module.imported(Import(METADATA, "xla_metadata_call"))(
            *as_keywords(module, metadata)
        )
    else:
        function = module.imported(Import(METADATA, "xla_metadata_call2"))
        wrap = writer.call(function, dict(metadata), ad_metadata=dict(derivative))
    body = local_function(writer, eqn.attrs["body"], "tagged", decorators=[wrap])
    return writer.call(body, *eqn.inputs)


def _compute_on(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs = writer.module, eqn.attrs
    wrap = writer.call(
        module.helper("offloaded"),
        compute_type=attrs["compute_type"],
        out_memory_spaces=one_or_all([memory_space(module, x) for x in attrs["out_memory_spaces"]]),
        compiler_options=_options(attrs["compiler_options"]),
    )
    body = local_function(writer, attrs["body"], "elsewhere", decorators=[wrap])
    return writer.call(body, *eqn.inputs)


def _options(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError):
        raise CannotExpress("its compiler options are not JSON") from None


RULES: dict[str, Rule] = {
    "sharding_constraint": _constraint,
    "reshard": _reshard,
    "layout_constraint": _layout_constraint,
    "device_put": _device_put,
    "xla_metadata_value": _metadata_value,
    "jit": _jit,
    "xla_metadata_call": _metadata_call,
    "compute_on": _compute_on,
}
