"""shard_map, vmap over a named axis, and their collectives."""

from functools import partial

from unjax.ir import Eqn
from unjax.source.expr import Expr
from unjax.targets.jax.meshes import mesh_name, name_set, spell_spec
from unjax.targets.python.collective import (
    NAMES,
    collective_call,
    mapped_call,
    one_or_all,
    sharded_call,
    specs_for,
)
from unjax.targets.python.writer import Rule, Writer


def _collective(writer: Writer, eqn: Eqn) -> Expr:
    function, to = writer.module.lib(f"lax.{eqn.op}"), eqn.attrs.get("to", "varying")
    if eqn.op == "all_to_all":
        return collective_call(writer, eqn, function, tiled=True)
    return collective_call(writer, eqn, function, to=None if to == "varying" else to)


def _pcast(writer: Writer, eqn: Eqn) -> Expr:
    return writer.call("lax.pcast", *eqn.inputs, one_or_all(eqn.attrs["axes"]), to=eqn.attrs["to"])


def _shard_map(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs, mesh = writer.module, eqn.attrs, eqn.attrs["mesh"]
    spell = partial(spell_spec, module)
    mapping = writer.call(
        "jax.shard_map",
        # Inside another shard_map, it takes the mesh that that one has set.
        mesh=None if "manual" in mesh.types else mesh_name(module, mesh),
        in_specs=specs_for(attrs["in_specs"], spell),
        out_specs=specs_for(attrs["out_specs"], spell),
        axis_names=None if attrs["axes"] == mesh.names else name_set(module, attrs["axes"]),
        check_vma=None if attrs["check_vma"] else False,
    )
    return sharded_call(writer, eqn, mapping)


def _named_map(writer: Writer, eqn: Eqn) -> Expr:
    return mapped_call(writer, eqn, writer.module.lib("jax.vmap"))


RULES: dict[str, Rule] = {
    **dict.fromkeys(NAMES, _collective),
    "pcast": _pcast,
    "shard_map": _shard_map,
    "named_map": _named_map,
}
