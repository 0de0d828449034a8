"""Reads `custom_vmap` with its batching rule.

The rule takes the batch size, which a jaxpr must fix, so it is traced at two sample sizes.
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

import jax

from unjax.errors import CannotExpress
from unjax.ir import Atom, Opaque
from unjax.ops.builder import Builder
from unjax.ops.derivative import SAMPLE_BATCH_SIZES, BatchRule, Mask
from unjax.ops.effect import Callback
from unjax.read.live import internals
from unjax.read.live.definitions import (
    Traced,
    each_pattern,
    emit_definition,
    fresh,
    in_place_of,
    is_small,
    read_rule,
    rearranged,
    scope_of,
)
from unjax.read.live.derivative import name_of
from unjax.read.live.foreign import emit_call
from unjax.read.live.pallas import read_for_device
from unjax.read.live.reader import LiveRule, Reader
from unjax.read.raw import RawEqn


def _flat_rule(params: dict[str, Any]) -> Callable[..., tuple[list[Any], list[bool]]]:
    """The rule of a function that takes and gives bare arrays."""
    rule, in_tree = params["rule"], params["in_tree"]

    def flat(axis_size: Any, in_batched: Sequence[bool], *args: Any) -> Any:
        found = rule(axis_size, list(in_tree.unflatten(in_batched)), *in_tree.unflatten(args))
        results, batched = (tuple(jax.tree.leaves(part)) for part in found)
        return (results[0], batched[0]) if len(results) == 1 else (results, batched)

    return flat


def _is_on_the_batch(reader: Reader, raw: RawEqn) -> bool:
    """Whether a batching rule calls this on the whole batch. It would differ for every size."""
    inside = any(outer.op == "custom_vmap_call" for outer in scope_of(reader).enclosing)
    sizes = {size for atom in raw.inputs for size in atom.type.shape}
    return inside and not sizes.isdisjoint(SAMPLE_BATCH_SIZES)


def _custom_vmap(reader: Reader, builder: Builder, eqn: Any, raw: RawEqn) -> Sequence[Atom]:
    if internals.is_gpu_kernel_rule(eqn.params["rule"]):
        return read_for_device(reader, builder, eqn, raw)
    call, rule = eqn.params["call"], _flat_rule(eqn.params)
    name = name_of(call)
    if _is_on_the_batch(reader, raw):
        reader.reading.warn(
            f"{raw.origin.place}: a custom_vmap rule calls a custom_vmap function on the whole "
            "batch. That call loses its rule, which only a second `jax.vmap` would use."
        )
        return emit_call(reader, builder, raw, name, call)

    def trace(given: Mask) -> Traced[BatchRule]:
        produced: list[Mask] = []

        def at_size(size: Any) -> Any:
            def run(*args: Any) -> Any:
                results, batched = rule(size, given, *args)
                produced.append(tuple(map(bool, jax.tree.leaves(batched))))
                return results

            avals = [
                jax.ShapeDtypeStruct((size, *var.aval.shape), var.aval.dtype)
                if batched
                else var.aval
                for var, batched in zip(eqn.invars, given)
            ]
            return jax.make_jaxpr(run)(*avals)

        jaxprs = [at_size(size) for size in SAMPLE_BATCH_SIZES]
        try:
            general = str(at_size(*jax.export.symbolic_shape("axis_size")))
            uniform.append(not re.search(r"\b(mod|floordiv|min|max)\(", general))
        except Exception:
            uniform.append(False)

        def read(inner: Reader) -> BatchRule:
            names, bodies = [param.name for param in inner.block(call).params], []
            for jaxpr in jaxprs:
                block = read_rule(inner, jaxpr)
                params = fresh(block.params)
                for param, known in zip(params, names):
                    param.name = known
                bodies.append(rearranged(block, params, params, list))
            return BatchRule(given, produced[0], tuple(bodies))

        return read

    def rules() -> Sequence[Traced[BatchRule]]:
        candidates = (True,) * len(raw.inputs)
        found, complete = in_place_of(
            reader, eqn, lambda: each_pattern(candidates, trace, True, is_small(call))
        )
        if not all(uniform):
            raise CannotExpress("it depends on the size of the batch")
        if not complete:
            reader.reading.warn(
                f"{raw.origin.place}: the custom_vmap rule of {name} is kept only for the case "
                "that every operand is batched. In other cases it gets broadcast operands."
            )
        return found

    uniform: list[bool] = []
    attrs: dict[str, Any] = {"name": name}
    if reader.reading.keep_rules and not scope_of(reader).order:
        attrs["rule"] = Callback(f"{name or 'function'}_vmap", None, Opaque(rule))
    return emit_definition(
        reader, builder, raw, "custom_vmap_call", attrs, lambda inner: inner.block(call), rules
    )


LIVE_RULES: dict[str, LiveRule] = {"custom_vmap_call": _custom_vmap}
