"""Compares the derivatives of generated code with JAX's, in each mode that both have."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from unjax.check.closeness import Array, difference, nudged
from unjax.errors import UnjaxError
from unjax.read.live.definitions import first_line
from unjax.targets.arguments import for_numpy
from unjax.targets.record import JAX, Flat, Target

_NEIGHBOURS = 2


def compare_gradients(
    original: Flat,
    generated: Flat,
    args: Sequence[Any],
    tolerance: float,
    target: Target = JAX,
    labels: Sequence[str] = (),
) -> str | None:
    """Describes the first difference. The directions are random, and the same on every run."""
    positions = [at for at, x in enumerate(args) if _is_inexact(x)]
    point = [np.asarray(args[at]) for at in positions]
    if not point:
        return None
    refusals, modes = [], [(_reverse, "the gradient for argument")]
    modes += [(_forward, "the tangent of result")] * target.uses_jax
    for mode, label in modes:
        output: Callable[..., Any]
        reference, output = (
            jax.jit(functools.partial(_derivative, mode, function, args, positions))
            for function in (original, generated)
        )
        if not target.uses_jax:
            output = functools.partial(_by_autograd, generated, original, args, positions)
        try:
            expected = _arrays(reference(*point))
        except Exception as error:
            refusals.append(first_line(error))
            continue
        try:
            got = _arrays(output(*point))
        except Exception as error:
            return f"the output cannot be differentiated: {first_line(error)}"
        nearby = [_arrays(reference(*nudged(point, seed))) for seed in range(_NEIGHBOURS)]
        for at, (x, y, *neighbours) in enumerate(zip(got, expected, *nearby, strict=True)):
            if detail := difference(x, y, tolerance, neighbours):
                name = f" ({labels[positions[at]]})" if labels and mode is _reverse else ""
                return f"in {label} {positions[at] if mode is _reverse else at}{name}, {detail}."
    if len(refusals) == len(modes):
        raise UnjaxError(f"JAX cannot differentiate the original: {refusals[0]}")
    return None


def _is_inexact(x: Any) -> bool:
    return not isinstance(x, jax.Ref) and jnp.issubdtype(jax.typeof(x).dtype, jnp.inexact)


def _derivative(
    mode: Callable[..., Any],
    function: Flat,
    args: Sequence[Any],
    positions: Sequence[int],
    *point: Any,
) -> Any:
    """Each run starts from the same contents of a reference."""
    fresh = [jax.new_ref(x[...]) if isinstance(x, jax.Ref) else x for x in args]
    return mode(_restricted(function, fresh, positions), *point)


def _restricted(function: Flat, args: Sequence[Any], positions: Sequence[int]) -> Flat:
    """The function of the arguments at `positions`. A result with no derivative is left a None."""

    def restricted(*values: Any) -> list[Any]:
        given = dict(zip(positions, values))
        results = function(*(given.get(at, x) for at, x in enumerate(args)))
        return [x if _is_inexact(x) else None for x in results]

    return restricted


def _directions(like: Any) -> Any:
    rng = np.random.default_rng(0)

    def direction(x: Any) -> Any:
        real, imaginary = rng.standard_normal((2, *x.shape))
        return jnp.asarray(real + 1j * imaginary if jnp.iscomplexobj(x) else real, x.dtype)

    return jax.tree.map(direction, like)


def _reverse(function: Flat, *point: Any) -> Any:
    results, pullback = jax.vjp(function, *point)
    return pullback(_directions(results))


def _by_autograd(
    generated: Flat, original: Flat, args: Sequence[Any], positions: Sequence[int], *point: Any
) -> Any:
    from unjax.targets.torch.tensors import gradients_of

    results = jax.eval_shape(_restricted(original, args, positions), *point)
    directions = [None if x is None else np.asarray(x) for x in _directions(results)]
    return gradients_of(generated, list(map(_plain, args)), positions, directions)


def _plain(x: Any) -> Any:
    return np.array(for_numpy(x[...])) if isinstance(x, jax.Ref) else x


def _forward(function: Flat, *point: Any) -> Any:
    return jax.jvp(function, point, _directions(point))[1]


def _arrays(values: Sequence[Any]) -> list[Array]:
    return [np.zeros(0, np.float32) if x is None else np.asarray(x) for x in values]
