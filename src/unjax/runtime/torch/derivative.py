"""Functions with derivative rules of their own, as `torch.autograd.Function`s.

A key of `rules` has the positions of the arguments, or of the results, that a rule is for.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from unjax.runtime.rules import Positions, Rule, closest_case


def as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if torch.is_tensor(values) else tuple(values)


def conjugated(values: Any) -> list[Any]:
    """For complex numbers, PyTorch's gradient is the conjugate of JAX's."""
    return [x if x is None or not x.is_complex() else x.conj_physical() for x in as_tuple(values)]


class CustomRule(torch.autograd.Function):
    """`backward(arguments, results, residuals, gradients)` gives the arguments' gradients.

    `forward(*arguments)` gives the results, and the residuals.
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(forward: Rule, backward: Rule, count: int, *args: Tensor) -> Any:
        results, residuals = forward(*args)
        return tuple(x.clone() for x in (*as_tuple(results), *residuals))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _, ctx.rule, ctx.count, *args = inputs
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(*output[ctx.count :])
        ctx.save_for_backward(*output, *args)

    @staticmethod
    def backward(ctx: Any, *gradients: Any) -> Any:
        saved, count = ctx.saved_tensors, ctx.count
        args, results, residuals = (
            saved[len(gradients) :],
            saved[:count],
            saved[count : len(gradients)],
        )
        if all(g is None for g in gradients[:count]):
            return (None,) * (3 + len(args))
        return None, None, None, *ctx.rule(args, results, residuals, gradients[:count])


def with_rule(forward: Rule, backward: Rule, count: int, *args: Tensor) -> Any:
    records = torch.is_grad_enabled() and any(x.requires_grad for x in args)
    if torch.compiler.is_compiling() and not records:
        return forward(*args)[0]
    results = CustomRule.apply(forward, backward, count, *args)
    return results[0] if count == 1 else results[:count]


def pulled_back(linear: Rule, like: Sequence[Tensor], gradients: Sequence[Any]) -> Any:
    """The transpose of a linear function. Among its results and their gradients, None is zero."""
    wanted: list[Tensor] = []

    def kept(*values: Tensor) -> Any:
        pairs = [(x, g) for x, g in zip(as_tuple(linear(*values)), gradients) if x is not None]
        wanted.extend(g for _, g in pairs if g is not None)
        return tuple(x for x, g in pairs if g is not None)

    results, pull = torch.func.vjp(kept, *[torch.zeros_like(x) for x in like])
    return pull(tuple(wanted)) if results else [None] * len(like)


def custom_jvp(function: Rule, count: int, rules: Mapping[Positions, Rule], skip: int = 0) -> Rule:
    """A rule takes the arguments and their tangents, and gives those of the `count` results."""

    def call(*args: Tensor) -> Any:
        needed = [x.requires_grad for x in args]

        def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
            case = closest_case(rules, needed, skip)
            args = args if torch.is_grad_enabled() else [x.detach() for x in args]
            linear = functools.partial(rules[case], *args)
            found = dict(zip(case, pulled_back(linear, [args[at] for at in case], gradients)))
            return [found.get(at) for at in range(len(args))]

        return with_rule(lambda *args: (function(*args), ()), backward, count, *args)

    return call


def custom_vjp(function: Rule, count: int, rules: Mapping[Positions, Any], skip: int = 0) -> Rule:
    """Each forward rule gives results and residuals, and has backward rules for the gradients."""

    def call(*args: Tensor) -> Any:
        needed = [x.requires_grad and torch.is_grad_enabled() for x in args]
        if not any(needed[skip:]):
            return function(*args)
        forward, backwards = rules[closest_case(rules, needed, skip)]

        def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
            if torch.is_grad_enabled():  # A second derivative goes through the residuals too.
                residuals = forward(*args)[1]
            case = closest_case(backwards, [g is not None for g in gradients])
            given = [torch.zeros_like(x) if g is None else g for x, g in zip(results, gradients)]
            return conjugated(backwards[case](*residuals, *conjugated([given[at] for at in case])))

        return with_rule(forward, backward, count, *args)

    return call


def without_derivative(function: Rule, count: int, reason: str) -> Rule:
    def backward(*_: Any) -> Any:
        raise NotImplementedError(reason)

    return functools.partial(with_rule, lambda *args: (function(*args), ()), backward, count)


def linear_call(
    function: Rule, count: int, transposes: Mapping[Positions, Rule], *args: Tensor
) -> Any:
    """A transpose takes the other arguments and then the gradients of the inexact results."""
    needed = [x.requires_grad for x in args]

    def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
        pairs = [
            (x, g) for x, g in zip(results, gradients) if x.is_floating_point() or x.is_complex()
        ]
        given = conjugated([torch.zeros_like(x) if g is None else g for x, g in pairs])
        found: dict[int, Any] = {}
        for case, transpose in transposes.items():
            if any(needed[at] for at in case):
                others = [x for at, x in enumerate(args) if at not in case]
                found.update(zip(case, conjugated(transpose(*others, *given))))
        for at in (at for at, is_needed in enumerate(needed) if is_needed and at not in found):
            (found[at],) = gradients_of(function, args, [at], gradients)
        return [found.get(at) for at in range(len(args))]

    return with_rule(lambda *args: (function(*args), ()), backward, count, *args)


def gradients_of(function: Rule, args: Sequence[Tensor], at: Sequence[int], gradients: Any) -> Any:
    """Those of the arguments at these positions, by plain autograd."""

    def restricted(*values: Tensor) -> Any:
        given = dict(zip(at, values))
        results = as_tuple(function(*(given.get(i, x) for i, x in enumerate(args))))
        return tuple(x for x, g in zip(results, gradients) if g is not None)

    pull = torch.func.vjp(restricted, *[args[i] for i in at])[1]
    return pull(tuple(g for g in gradients if g is not None))


def linear_solve(
    matvec: Rule,
    solve: Rule,
    transpose_solve: Any,
    operator: Sequence[Tensor],
    b: Sequence[Tensor],
    extras: int = 0,
) -> Any:
    """`solve(*b)`, differentiated as the x for which `matvec(*operator, *x)` is b."""
    split = len(operator)
    needed = [at for at, x in enumerate(operator) if x.requires_grad]

    def vecmat(*args: Tensor) -> Any:
        linear = functools.partial(matvec, *args[:split])
        return conjugated(pulled_back(linear, args[split:], conjugated(args[split:])))

    def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
        if transpose_solve is None:
            raise TypeError(
                "a linear solve needs `transpose_solve` to be differentiated in reverse"
            )
        x = results[: len(b)]
        given = conjugated([torch.zeros_like(y) if g is None else g for y, g in zip(x, gradients)])
        solved = linear_solve(vecmat, transpose_solve, solve, args[:split], given, extras)
        solved = conjugated(solved)[: len(b)]
        pulled = gradients_of(matvec, [*args[:split], *x], needed, solved) if needed else ()
        found = {at: -g for at, g in zip(needed, pulled)}
        return [*(found.get(at) for at in range(split)), *solved]

    return with_rule(
        lambda *args: (solve(*args[split:]), ()), backward, len(b) + extras, *operator, *b
    )
