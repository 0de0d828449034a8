"""shard_map, vmap over a named axis, and their collectives."""

from functools import partial

from unjax.ir import Eqn
from unjax.ops.effect import Callback
from unjax.source.expr import NONE, Expr
from unjax.source.statements import Comment, assign
from unjax.targets.jax.effect import shape_and_dtype
from unjax.targets.jax.meshes import mesh_name, name_set, spell_spec
from unjax.targets.jax.releases import lax_lacks
from unjax.targets.python.callbacks import callback_name
from unjax.targets.python.collective import (
    NAMES,
    collective_call,
    mapped_call,
    one_or_all,
    sharded_call,
    specs_for,
)
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Module, Rule, Writer


def _collective(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.attrs.get("start") and not lax_lacks("psum_scatter_start"):
        # In a statement of its own, it stays ahead of the work that is to overlap with it.
        started = collective_call(writer, eqn, writer.module.lib("lax.psum_scatter_start"))
        name = writer.fresh(eqn.output.name or "pending")
        writer.add(assign(name, started))
        return name
    function, to = writer.module.lib(f"lax.{eqn.op}"), eqn.attrs.get("to", "varying")
    if eqn.op == "all_to_all":
        return collective_call(writer, eqn, function, tiled=True)
    return collective_call(writer, eqn, function, to=None if to == "varying" else to)


def _done(writer: Writer, eqn: Eqn) -> Expr | None:
    if lax_lacks("psum_scatter_start"):
        return None
    pending = writer.value(eqn.inputs[0])
    writer.flush()
    return pending.attr("done")()


def _precv(writer: Writer, eqn: Eqn) -> Expr:
    like, axes = shape_and_dtype(writer, eqn.output.type), one_or_all(eqn.attrs["axes"])
    return writer.call("lax.precv", *eqn.inputs, like, axes, list(eqn.attrs["perm"]))


def _custom_partitioning(writer: Writer, eqn: Eqn) -> Expr:
    module, attrs = writer.module, eqn.attrs
    rules = {key: _rule_name(module, x, eqn.origin.place) for key, x in attrs["callbacks"]}
    settings = {key: module.literal(x) for key, x in attrs["settings"]}
    wrap = module.helper("partitioned")(**rules, **settings)
    body = local_function(writer, attrs["body"], attrs["name"] or "divided", decorators=[wrap])
    return writer.call(body, *eqn.inputs)


def _rule_name(module: Module, callback: Callback, place: str) -> Expr:
    """A hook that is not assigned leaves the values right, unlike that of any other callback."""
    if callback.module is not None or module.in_memory:
        return callback_name(module, callback, place)

    def define() -> Expr:
        name = module.global_name(callback.name.strip("_"), "rule")
        note = Comment("A hook for a rule of `custom_partitioning` that cannot be imported.")
        module.preamble += [note, assign(name, NONE)]
        module.warn(
            f"{place}: the partitioning rule {callback.name} cannot be imported, so each device "
            f"computes the whole function. To supply it, assign it to `{name.text}` in the "
            "generated module."
        )
        return name

    return module.once(callback, define)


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
    "done": _done,
    "psend": _collective,
    "precv": _precv,
    "custom_partitioning": _custom_partitioning,
    "pcast": _pcast,
    "shard_map": _shard_map,
    "named_map": _named_map,
}
