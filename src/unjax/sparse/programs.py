"""Makes the program of `sparse_jacobian` or `sparse_hessian`, with the original's signature."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from unjax.errors import UnjaxError
from unjax.ir import Tree
from unjax.read.live import LiveProgram, trace
from unjax.read.skeleton import Containers, Skeleton
from unjax.sparse.jacobian import (
    Jacobian,
    NotDifferentiableError,
    Vector,
    as_vector,
    find_pattern,
    gradient_of,
    is_float,
)

_CONSTANT_KINDS = (np.integer, np.bool_)  # Such results have rows with no nonzeros.


def derivative_of(
    kind: str, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> LiveProgram:
    """`kind` is "jacobian" or "hessian"."""
    live = trace(fn, args, kwargs)
    types = [x.aval for x in live.jaxpr.invars]
    count = _first_argument(live).leaf_count if args else 0
    xs, others = types[:count], types[count:]
    _require_suitable(kind, live, xs)

    def differentiated(live: LiveProgram) -> Vector:
        def vector(xs: Sequence[Any], others: Sequence[Any]) -> Any:
            return as_vector(live.run(*xs, *others)[: live.result.leaf_count])

        return gradient_of(vector, xs, others) if kind == "hessian" else vector

    def nonzeros(function: Vector, *arrays: Any) -> list[Any]:
        return [jacobian.nonzeros(function, list(arrays[:count]), arrays[count:])]

    def with_other_weights(*arrays: Any) -> list[Any]:
        """It fails for a weight whose zeros shaped the pattern, which then stays a constant."""
        function = differentiated(live.traced_again([x.shape for x in types]))
        if (find_pattern(function, xs, others)[0] != jacobian.pattern).nnz:
            raise UnjaxError("the pattern of nonzeros depends on the values of the weights")
        return nonzeros(function, *arrays)

    with live.as_traced():
        try:
            function = differentiated(live)
            jacobian = Jacobian(function, xs, others, upper=kind == "hessian")
        except NotDifferentiableError as error:
            raise UnjaxError(
                f"JAX cannot differentiate {live.name}{' twice' * (kind == 'hessian')}: {error}. "
                "Give that step a `jax.custom_jvp`, or `jax.lax.stop_gradient` on its operands."
            ) from error
        closed = jax.make_jaxpr(lambda *arrays: nonzeros(function, *arrays))(*types)
    one_array = Skeleton(jax.tree.structure(0), (0,))
    return dataclasses.replace(
        live,
        name=f"{live.name}_{kind}",
        jaxpr=closed.jaxpr,
        consts=closed.consts,
        result=Tree(),
        state=(),
        containers=live.containers and Containers(live.containers.arguments, one_array),
        jit={},
        doc=f"The sparse {kind.title()} of {live.name}, by {live.parameters[0].name}.",
        flat=live.flat and with_other_weights,
        sparsity=jacobian.sparsity,
    )


def _first_argument(live: LiveProgram) -> Tree:
    positions = live.original.positions
    if not live.parameters or (positions and positions[0] != live.parameters[0].name):
        return Tree("static")
    first = live.parameters[0]
    return first.tree.children[0] if first.kind == "*" else first.tree


def _require_suitable(kind: str, live: LiveProgram, xs: Sequence[Any]) -> None:
    def refuse(cause: str, remedy: str) -> UnjaxError:
        return UnjaxError(f"`sparse_{kind}` cannot take {live.name}: {cause}. {remedy}")

    if live.references:
        cause = f"it closes over the mutable reference {live.references[0].name}"
        raise refuse(cause, "Pass what that holds as an argument.")
    if live.sets_errors:
        raise refuse("JAX cannot map `set_error_if` over the passes", "Check the arguments apart.")
    if not xs:
        raise refuse("its first argument has no array", "Pass the unknowns first, by position.")
    labels = (x.name + label for x in live.parameters for label in x.tree.labels())
    for x, label in zip(xs, labels):
        if not is_float(x):
            remedy = "Keep only real floats in the first argument, and pass the rest after it."
            raise refuse(f"{label} is of type {x.dtype}", remedy)
    shapes = (getattr(x.aval, "shape", ()) for x in live.jaxpr.invars)
    if any(jax.export.is_symbolic_dim(size) for shape in shapes for size in shape):
        raise refuse("a pattern needs fixed sizes", "Give arguments without symbolic sizes.")
    results = [x.aval for x in live.jaxpr.outvars[: live.result.leaf_count]]
    for x, label in zip(results, live.result.labels()):
        if not (is_float(x) or any(jax.dtypes.issubdtype(x.dtype, y) for y in _CONSTANT_KINDS)):
            remedy = "Return real numbers only, such as the real and the imaginary parts."
            raise refuse(f"result{label} is of type {x.dtype}", remedy)
    if kind == "hessian" and (size := sum(x.size for x in results)) != 1:
        remedy = "Return one, such as the sum of the results with a multiplier for each."
        raise refuse(f"it gives {size} numbers", remedy)
