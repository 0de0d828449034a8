"""Derivative and batching rules for generated JAX code."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from unjax.runtime.rules import Positions, Rule, closest_case


def call_for_nonzero(
    rules: Mapping[Positions, Rule], first: Any, tangents: Any, skip: int = 0
) -> Any:
    """Calls the rule for those of the tangents that are not zero."""
    listed, layout = jax.tree.flatten(tangents)
    zeros = [isinstance(tangent, SymbolicZero) for tangent in listed]
    case = closest_case(
        rules, [not zero and x.dtype != jax.dtypes.float0 for zero, x in zip(zeros, listed)], skip
    )
    for position in case:
        if zeros[position]:
            listed[position] = ad.zeros_like_aval(listed[position].aval)
    return rules[case](first, jax.tree.unflatten(layout, listed))


def define_jvps(function: Any, rules: Mapping[Positions, Rule], skip: int = 0) -> None:
    """Gives a function one rule for each set of perturbed operands, after the first `skip`."""
    function.defjvp(
        lambda primals, tangents: call_for_nonzero(rules, primals, tangents, skip),
        symbolic_zeros=True,
    )


def define_vjps(
    function: Any, rules: Mapping[Positions, tuple[Rule, Mapping[Positions, Rule]]], skip: int = 0
) -> None:
    """Like `define_jvps`. Each forward rule has a backward rule for each set of cotangents."""

    def forward(*operands: Any) -> Any:
        flags = [
            x.perturbed and jnp.issubdtype(jax.typeof(x.value).dtype, jnp.inexact) for x in operands
        ]
        case = closest_case(rules, flags, skip)
        results, residuals = rules[case][0](*(operand.value for operand in operands))
        return results, {case: residuals}  # As a key, the case is not traced.

    def backward(saved: Any, cotangents: Any) -> Any:
        ((case, residuals),) = saved.items()
        return call_for_nonzero(rules[case][1], residuals, cotangents)

    function.defvjp(forward, backward, symbolic_zeros=True)


def define_vmaps(function: Any, rules: Mapping[Positions, Rule]) -> None:
    """Gives a function one rule for each set of batched operands."""

    def rule(axis_size: int, in_batched: Sequence[bool], *operands: Any) -> Any:
        case = closest_case(rules, in_batched)
        batched = [
            jax.lax.broadcast(x, (axis_size,)) if at in case and not in_batched[at] else x
            for at, x in enumerate(operands)
        ]
        return rules[case](axis_size, in_batched, *batched)

    function.def_vmap(rule)


def with_transposes(function: Rule, transposes: Mapping[int, Rule], *operands: Any) -> Any:
    """Calls a function that is linear in some operands, and says how to transpose it in each.

    The transpose for an operand takes the other operands, and then the cotangents.
    """
    shapes, layout = jax.tree.flatten(jax.make_jaxpr(function, return_shape=True)(*operands)[1])
    inexact = [jnp.issubdtype(shape.dtype, jnp.inexact) for shape in shapes]

    def flat(*args: Any) -> Any:
        return jax.tree.leaves(function(*args))

    def jvp(primals: Any, tangents: Any) -> Any:
        return jax.jvp(flat, list(primals), list(map(ad.instantiate_zeros, tangents)))

    def transpose(cotangents: Any, *args: Any) -> Any:
        given = [ad.instantiate_zeros(g) for g, wanted in zip(cotangents, inexact) if wanted]
        linear = list(map(ad.is_undefined_primal, args))
        known = [ad.zeros_like_aval(x.aval) if flag else x for x, flag in zip(args, linear)]
        return [
            transposes[at](*known[:at], *known[at + 1 :], *given) if flag else None
            for at, flag in enumerate(linear)
        ]

    def batch(args: Any, axes: Any) -> Any:
        args = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(args, axes)]
        axes = [None if axis is None else 0 for axis in axes]
        size = next(len(x) for x, axis in zip(args, axes) if axis == 0)

        def batched(at: int) -> Rule:
            in_axes = [*axes[:at], *axes[at + 1 :], *[0] * sum(inexact)]
            mapped = jax.vmap(transposes[at], in_axes, axis_size=size)
            return mapped if axes[at] == 0 else lambda *values: mapped(*values).sum(0)

        rules = {at: batched(at) for at in transposes}
        return with_transposes(jax.vmap(flat, axes), rules, *args), [0] * len(shapes)

    primitive = Primitive(getattr(function, "__name__", "linear"))
    primitive.multiple_results = True
    primitive.def_impl(flat)
    primitive.def_abstract_eval(lambda *avals: jax.make_jaxpr(flat)(*avals).out_avals)
    mlir.register_lowering(primitive, mlir.lower_fun(flat, multiple_results=True))
    ad.primitive_jvps[primitive] = jvp
    ad.primitive_transposes[primitive] = transpose
    batching.primitive_batchers[primitive] = batch
    return jax.tree.unflatten(layout, primitive.bind(*operands))


def save_only_these_primitives(*names: str) -> Rule:
    """A checkpoint policy."""
    return lambda primitive, *_, **__: primitive.name in names


def over_batch(reduce: Rule, x: Any) -> Any:
    """Reduces over every axis, and under `jax.vmap` over the batch as well."""
    reduced = jax.custom_batching.custom_vmap(lambda x: reduce(x))
    reduced.def_vmap(lambda size, batched, x: (over_batch(reduce, x), False))
    return reduced(jax.lax.stop_gradient(x))


def true_unless_batched(flag: Any) -> Any:
    """A loop that is not batched never takes a step whose condition is false."""
    chosen = jax.custom_batching.custom_vmap(lambda flag: jnp.ones_like(flag))
    chosen.def_vmap(lambda size, batched, flag: (flag, True))
    return chosen(jax.lax.stop_gradient(flag))
