"""Named axes in eager code: calls of the helpers in the collective.py of its runtime."""

from collections.abc import Iterator
from functools import cache, partial

from unjax.errors import CannotExpress, Problem
from unjax.ir import Block, Eqn
from unjax.ops.sharding import Mesh, Spec
from unjax.source.expr import Expr
from unjax.source.statements import assign
from unjax.targets.python.collective import (
    NAMES,
    collective_call,
    mapped_call,
    one_or_all,
    sharded_call,
    spec_entries,
)
from unjax.targets.python.writer import Module, Rule, Writer


def axis_problems(body: Block) -> list[Problem]:
    """The collectives whose axes nothing binds, and the maps that cannot be nested."""

    @cache
    def inside(block: Block, bound: frozenset[str], mesh: Mesh | None) -> tuple[Problem, ...]:
        return tuple(found for eqn in block.eqns for found in check(eqn, bound, mesh))

    def check(eqn: Eqn, bound: frozenset[str], mesh: Mesh | None) -> Iterator[Problem]:
        if eqn.op in NAMES and (free := [x for x in eqn.attrs["axes"] if x not in bound]):
            cause = f"no shard_map or vmap in the program binds the axis {free[0]!r}"
            remedy = "Decompile the mapped function as a whole, or use the JAX target."
            yield Problem(eqn.op, eqn.origin.place, cause, remedy)
        if eqn.op in ("shard_map", "named_map"):
            inner = _shape_of(eqn.attrs["mesh"]) if eqn.op == "shard_map" else None
            if mesh not in (None, inner):
                cause = "it maps over other axes than those of the shard_map around it"
                yield Problem(eqn.op, eqn.origin.place, cause, "Use the JAX target.")
            bound, mesh = bound.union(inner.names if inner else [eqn.attrs["axis_name"]]), inner
        for block in eqn.blocks():
            yield from dict.fromkeys(inside(block, bound, mesh))

    return list(inside(body, frozenset(), None))


def header(body: Block, launcher: str) -> list[str]:
    """Tells how to run the shards as ranks. The number of them follows the `launcher`."""
    counts = {eqn.attrs["mesh"].size for eqn in body.walk() if eqn.op == "shard_map"} - {1}
    if len(counts) != 1:
        return []
    (count,) = counts
    return [f"Its {count} shards run in this process or, {launcher} {count}`, one on each rank."]


def _shape_of(mesh: Mesh) -> Mesh:
    return Mesh(mesh.names, mesh.sizes, ())


def _mesh_name(module: Module, mesh: Mesh) -> Expr:
    def define() -> Expr:
        name = module.global_name("mesh")
        sizes = module.literal(dict(zip(mesh.names, mesh.sizes)))
        module.preamble.append(assign(name, module.helper("Mesh")(sizes)))
        return name

    return module.once(("mesh", _shape_of(mesh)), define)


def _spec(writer: Writer, spec: Spec) -> Expr:
    make = writer.module.helper("P")
    return writer.call(make, *spec_entries(spec), unreduced=spec.unreduced or None)


def _collective(writer: Writer, eqn: Eqn) -> Expr:
    return collective_call(writer, eqn, writer.module.helper(eqn.op))


def _shard_map(writer: Writer, eqn: Eqn) -> Expr:
    if any(x.type.ref for x in eqn.inputs):
        raise CannotExpress("it takes a reference", "Pass an array in, and return the new one.")
    module, attrs, spell = writer.module, eqn.attrs, partial(_spec, writer)
    mapping = writer.call(
        module.helper("shard_map"),
        _mesh_name(module, attrs["mesh"]),
        in_specs=tuple(map(spell, attrs["in_specs"])),
        out_specs=one_or_all(list(map(spell, attrs["out_specs"]))),
    )
    return sharded_call(writer, eqn, mapping)


def _named_map(writer: Writer, eqn: Eqn) -> Expr:
    return mapped_call(writer, eqn, writer.module.helper("vmap"))


RULES: dict[str, Rule] = {
    **dict.fromkeys(NAMES, _collective),
    "shard_map": _shard_map,
    "named_map": _named_map,
}
