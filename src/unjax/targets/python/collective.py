"""Collectives, which the JAX and NumPy outputs call by the same names and arguments."""

from collections.abc import Callable, Sequence
from typing import Any

from unjax.ir import Eqn, Var
from unjax.ops.collective import COLLECTIVES
from unjax.ops.sharding import Spec
from unjax.source.expr import Expr
from unjax.targets.python.functions import local_function
from unjax.targets.python.writer import Writer

NAMES = tuple(op.name for op in COLLECTIVES)


def one_or_all(items: Sequence[Any]) -> Any:
    """A single item bare, as JAX takes axis names; any other number of them as a tuple."""
    return items[0] if len(items) == 1 else tuple(items)


def collective_call(writer: Writer, eqn: Eqn, function: Expr, **more: Any) -> Expr:
    attrs = eqn.attrs
    args = [*eqn.inputs, one_or_all(attrs["axes"])]
    args += [attrs[key] for key in ("split_axis", "concat_axis", "source") if key in attrs]
    if "perm" in attrs:
        args.append(list(attrs["perm"]))
    groups = attrs.get("groups")
    keywords = {
        "axis" if eqn.op == "all_gather" else "scatter_dimension": attrs.get("axis") or None,
        "axis_index_groups": groups and [list(group) for group in groups],
        "tiled": attrs.get("tiled") or None,
    }
    return writer.call(function, *args, **keywords | more)


def mapped_call(writer: Writer, eqn: Eqn, vmap: Expr) -> Expr:
    attrs = eqn.attrs
    in_axes, out_axes = (writer.spell(x) for x in (attrs["in_axes"], one_or_all(attrs["out_axes"])))
    body = local_function(writer, attrs["body"], "per_slice")
    mapped = writer.call(
        vmap, body, in_axes, out_axes, axis_name=attrs["axis_name"], axis_size=attrs["size"]
    )
    return writer.call(mapped, *eqn.inputs)


def sharded_call(writer: Writer, eqn: Eqn, mapping: Expr) -> Expr:
    """Defines the body of a `shard_map` under the decorator `mapping`, and calls it."""
    body = eqn.attrs["body"]
    hints = {
        param: f"{whole.name}_shard"
        for param, whole in zip(body.params, eqn.inputs)
        if isinstance(whole, Var) and whole.name
    }
    function = local_function(writer, body, "per_shard", decorators=[mapping], hints=hints)
    return writer.call(function, *eqn.inputs)


def spec_entries(spec: Spec) -> list[Any]:
    """The arguments of `P`, for a spec with no unconstrained axis."""
    return [one_or_all(dim) if dim else None for dim in spec.dims]


def specs_for(specs: Sequence[Spec], spell: Callable[[Spec], Expr]) -> Any:
    """One spec where it does for all values, and else a tuple of them."""
    return spell(specs[0]) if len(set(specs)) == 1 else tuple(map(spell, specs))
