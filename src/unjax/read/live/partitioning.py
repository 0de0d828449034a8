"""Reads `custom_partitioning`. Its rules run while XLA compiles, so they stay Python functions."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax

from unjax.ir import Atom, is_literal
from unjax.ops.builder import Builder
from unjax.read.live.derivative import name_of
from unjax.read.live.effect import callback_of
from unjax.read.live.foreign import emit_call
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn

_OF_GSPMD = ("infer_sharding_from_operands", "propagate_user_sharding")
_FACTORS = ("reduction_factors", "need_replication_factors", "permutation_factors")


def _custom_partitioning(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    params, name = eqn.params, name_of(eqn.params["call"])
    if not reader.reading.keep_rules:
        return emit_call(reader, builder, raw, name, params["call"])
    keys = ("partition", "sharding_rule", *_OF_GSPMD)
    rules = {key: params[key] for key in keys if callable(params.get(key))}
    settings = dict(_written(params["sharding_rule"]))
    settings |= {} if params["decode_shardings"] else {"decode_shardings": False}
    static = tuple(params["static_args"])
    if is_literal(static) and _is_flat(params["in_tree"], params["out_tree"]):
        settings |= {"static": static} if static else {}
    else:
        rules = {key: _flattened(key, x, static, params) for key, x in rules.items()}
    attrs = {
        "body": reader.block(params["call"]),
        "name": name,
        "callbacks": tuple((key, callback_of(x)) for key, x in rules.items()),
        "settings": tuple(settings.items()),
    }
    builder.origin = raw.origin
    return builder.emit_all("custom_partitioning", raw.inputs, attrs, raw.declared)


def _written(rule: Any) -> Iterator[tuple[str, Any]]:
    """The keywords of `def_partition` that make this `SdyShardingRule`."""
    if rule is None or callable(rule):
        return

    def side(arrays: Sequence[Any]) -> str:
        axes = ((x if isinstance(x, str) else f"({' '.join(x)})" for x in y) for y in arrays)
        return re.sub(r"\N{HORIZONTAL ELLIPSIS}(0\b)?", "...", ", ".join(map(" ".join, axes)))

    yield "sharding_rule", f"{side(rule.operand_mappings)} -> {side(rule.result_mappings)}"
    yield from ((key, tuple(getattr(rule, key))) for key in _FACTORS if getattr(rule, key))
    yield from ((key, int(size)) for key, size in rule.factor_sizes.items())


def _bare(items: Sequence[Any]) -> Any:
    return items[0] if len(items) == 1 else tuple(items)


def _is_flat(arguments: Any, results: Any) -> bool:
    """Whether the output's function has the containers of the original."""
    given, returned = (tuple(range(x.num_leaves)) for x in (arguments, results))
    found = arguments.unflatten(given), results.unflatten(returned)
    return len({jax.tree.structure(x) for x in (found, (given, _bare(returned)))}) == 1


def _flattened(key: str, rule: Any, static: Sequence[Any], params: Any) -> Callable[..., Any]:
    """The rule for a function of flat arrays, with its static arguments bound."""
    arguments, results, bound = params["in_tree"], params["out_tree"], partial(rule, *static)

    def nested(flat: Any) -> Any:
        return results.unflatten(jax.tree.leaves(flat))

    def flat(tree: Any) -> Any:
        return _bare(results.flatten_up_to(tree))

    def adapted(mesh: Any, *shapes: Any) -> Any:
        if key == "sharding_rule":
            return bound(mesh, *shapes)
        found = bound(mesh, *map(arguments.unflatten, shapes[:-1]), nested(shapes[-1]))
        if key != "partition":
            return flat(found)
        mesh, on_shards, returned, given = found
        return (
            mesh,
            lambda *arrays: flat(on_shards(*arguments.unflatten(arrays))),
            flat(returned),
            tuple(arguments.flatten_up_to(given)),
        )

    adapted.__name__ = f"flat_{key}"
    return adapted


LIVE_RULES: dict[str, LiveRule] = {"custom_partitioning": _custom_partitioning}
