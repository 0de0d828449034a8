"""The Jacobian of a JAX function of flat arrays, as its pattern and a function for its nonzeros."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csc_array, triu

from unjax.errors import UnjaxError
from unjax.ir import Block, Sparsity
from unjax.read.live import from_jaxpr
from unjax.read.live.frames import place_of
from unjax.read.reading import Reading
from unjax.sparse.colouring import Mode, Sweep, plan
from unjax.sparse.pattern import TooDenseError, dependence_matrix

# From the arrays to differentiate by, and the others, to one vector.
Vector = Callable[[Sequence[Any], Sequence[Any]], Any]
MOST_NONZEROS = 2**31 - 1
_FORWARD_THROUGH_VJP = "custom_lin"  # JAX traces it, and fails only when it is run.


class NotDifferentiableError(UnjaxError):
    """JAX has no derivative for a function, in one mode or in both."""


class Jacobian:
    """`xs` and `others` are the types of the function's two lists of arrays.

    With more nonzeros than `most`, it raises `TooDenseError`.
    """

    def __init__(
        self,
        function: Vector,
        xs: Sequence[Any],
        others: Sequence[Any],
        upper: bool = False,
        most: int = MOST_NONZEROS,
    ) -> None:
        self.pattern, mode = find_pattern(function, xs, others, most)
        self.sparsity = sparsity_of(csc_array(triu(self.pattern)) if upper else self.pattern)
        entries = self.sparsity.indices.astype(np.int64), self.sparsity.columns()
        self.sweeps = plan(self.pattern, *entries, list(dict.fromkeys([mode, "reverse"])))
        uses_reverse = mode == "forward" and any(x.mode == "reverse" for x in self.sweeps)
        if uses_reverse and not has_reverse_mode(function, xs, others):
            self.sweeps = plan(self.pattern, *entries, [mode])

    def nonzeros(
        self, function: Vector, xs: Sequence[Any], others: Sequence[Any], order: Any = slice(None)
    ) -> Any:
        """Column by column, unless `order` rearranges them."""
        dtype = jax.eval_shape(function, xs, others).dtype
        places, parts = np.zeros(len(self.sparsity.indices), np.int64), list[Any]()
        for sweep in self.sweeps:
            places[sweep.entries] = sweep.places + sum(map(len, parts))
            products = _compressed(lambda x: function(x, others), xs, sweep)
            parts.append(products.astype(dtype).ravel())
        if not parts:
            return jnp.zeros(0, dtype)
        compressed = jnp.concatenate(parts)
        if len(compressed) > MOST_NONZEROS:
            raise TooDenseError(f"its passes would compute {len(compressed):,} numbers")
        table = places[order].astype(np.int32)
        return compressed.at[table].get(mode="clip", wrap_negative_indices=False)


def sparsity_of(matrix: csc_array) -> Sparsity:
    matrix = matrix.sorted_indices()
    integer = np.int32 if max(*matrix.shape, matrix.nnz) <= MOST_NONZEROS else np.int64
    indices, starts = (np.array(x, integer) for x in (matrix.indices, matrix.indptr))
    indices.flags.writeable = starts.flags.writeable = False
    return Sparsity((int(matrix.shape[0]), int(matrix.shape[1])), indices, starts)


def _compressed(function: Callable[..., Any], xs: Sequence[Any], sweep: Sweep) -> Any:
    """A row for each colour: the sum of the Jacobian's columns, or rows, of that colour."""
    # Numbers as wide as the rest let a loop take the same count of each in a vector.
    is_wide = any(x.dtype == np.float64 for x in xs)
    colours = sweep.colours.astype(np.float64 if is_wide else np.int32)
    if sweep.mode == "reverse":
        result, pull_back = jax.vjp(function, xs)

        def product(colour: Any) -> Any:
            return as_vector(*pull_back((colour == colours).astype(result.dtype)))
    else:
        ends = list(itertools.accumulate(x.size for x in xs))
        parts = [part.reshape(x.shape) for x, part in zip(xs, np.split(colours, ends))]

        def product(colour: Any) -> Any:
            seeds = [(colour == part).astype(x.dtype) for x, part in zip(xs, parts)]
            return jax.jvp(function, [list(xs)], [seeds])[1]

    every = jnp.arange(sweep.passes, dtype=colours.dtype)
    try:
        return jax.vmap(product)(every)
    except NotImplementedError:  # Some primitive cannot be batched.
        return jax.lax.map(product, every)


def as_vector(arrays: Sequence[Any]) -> Any:
    """End to end, in the widest of their floating types."""
    dtype = jnp.result_type(*([x.dtype for x in arrays if is_float(x)] or [float]))
    return jnp.concatenate([jnp.ravel(x).astype(dtype) for x in arrays] or [jnp.zeros(0, dtype)])


def is_float(x: Any) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, np.floating))


def gradient_of(function: Vector, xs: Sequence[Any], others: Sequence[Any]) -> Vector:
    """Of a function whose vector has one element."""
    differentiate = jax.grad if has_reverse_mode(function, xs, others) else jax.jacfwd
    return lambda xs, others: as_vector(differentiate(lambda x: function(x, others)[0])(list(xs)))


def find_pattern(
    function: Vector, xs: Sequence[Any], others: Sequence[Any], most: int = MOST_NONZEROS
) -> tuple[csc_array, Mode]:
    """It is read from the derivative's own equations, so custom rules count. Also their mode."""
    try:
        block = _derivative(function, xs, others, "forward")
        return csc_array(dependence_matrix(block, len(xs), most)), "forward"
    except NotDifferentiableError as forward:
        try:
            block = _derivative(function, xs, others, "reverse")
        except NotDifferentiableError as reverse:
            reasons = dict.fromkeys([str(forward), str(reverse)])
            raise NotDifferentiableError("; and in reverse mode, ".join(reasons)) from reverse
        return csc_array(dependence_matrix(block, 1, most).T), "reverse"


def has_reverse_mode(function: Vector, xs: Sequence[Any], others: Sequence[Any]) -> bool:
    try:
        _traced(function, xs, others, "reverse")
    except NotDifferentiableError:
        return False
    return True


def _traced(function: Vector, xs: Sequence[Any], others: Sequence[Any], mode: Mode) -> Any:
    """The jaxpr of one product with the Jacobian. The vector comes last."""

    def product(xs: Any, others: Any, vector: Any) -> Any:
        def partly(xs: Any) -> Any:
            return function(xs, others)

        return (
            jax.jvp(partly, [xs], [vector])[1]
            if mode == "forward"
            else jax.vjp(partly, xs)[1](vector)
        )

    try:
        vector = list(xs) if mode == "forward" else jax.eval_shape(function, xs, others)
        return jax.make_jaxpr(product)(list(xs), others, vector)
    except Exception as error:
        cause = (str(error).strip().splitlines() or [""])[0].rstrip(".")
        raise NotDifferentiableError(f"{type(error).__name__}{place_of(error)}: {cause}") from error


def _derivative(function: Vector, xs: Sequence[Any], others: Sequence[Any], mode: Mode) -> Block:
    closed = _traced(function, xs, others, mode)
    is_traced = [isinstance(x, jax.core.Tracer) for x in closed.consts]
    if any(is_traced):  # Weights that may be swapped become parameters, of unknown value.
        jaxpr, consts = closed.jaxpr, closed.consts

        def call(weights: Any, *args: Any) -> Any:
            given = iter(weights)
            filled = [next(given) if flag else x for x, flag in zip(consts, is_traced)]
            return jax.core.eval_jaxpr(jaxpr, filled, *args)

        closed = jax.make_jaxpr(call)(list(itertools.compress(consts, is_traced)), *closed.in_avals)
    block = from_jaxpr(closed).function(Reading()).body
    if any(x.attrs.get("primitive") == _FORWARD_THROUGH_VJP for x in block.walk()):
        raise NotDifferentiableError("a `custom_vjp` has no forward mode")
    return block
