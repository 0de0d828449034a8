"""Makes what CasADi needs of a function: itself on matrices of doubles, and two sparse derivatives.

The derivative of `f` is `jac_f`. It takes the inputs of `f` and then its outputs, and gives a block
for each output and each input. `jac_jac_f` follows from `jac_f` by the same rule. With the
reverse pass `adj1_f` and its `jac_adj1_f`, a solver gets its Hessian several times sooner.
"""

import contextlib
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array, csc_array

from unjax.errors import UnjaxError, warn
from unjax.ir import Function, Sparsity, Type
from unjax.read.live import from_jaxpr
from unjax.read.reading import Reading
from unjax.source.names import Namer
from unjax.sparse.jacobian import (
    Jacobian,
    NotDifferentiableError,
    Vector,
    has_reverse_mode,
    sparsity_of,
)
from unjax.sparse.pattern import TooDenseError
from unjax.targets.c.library.casadi import External, Port
from unjax.targets.record import JAX

_MOST_NONZEROS = 1_000_000  # Each is written out, and so is each column of each block.
_MOST_BLOCKS = 10_000


def externals_of(key: str, function: Function) -> list[External]:
    """`function` has its derivative rules. One that gives a sparse derivative gets no others."""
    _require_suitable(key, function)
    names, body = Namer(), function.body
    inputs = _ports(names, function.leaf_labels(), body.param_types)
    outputs = _ports(names, function.result_labels(), body.result_types)
    if function.sparsity:
        outputs = [outputs[0]._replace(pattern=function.sparsity)]
    with jax.enable_x64(True):
        vector = _on_doubles(function)
        plain = External(key, _read(vector, inputs), inputs, outputs)
        if function.sparsity:
            return [plain]
        found = [plain]
        derivative = vector
        for order in ("first", "second"):
            try:
                derivative, found[-1:] = _differentiated(found[-1], derivative)
            except (NotDifferentiableError, TooDenseError) as reason:
                warn(f"CasADi gets no {order} derivative of {key}: {reason}.")
                return found
        if has_reverse_mode(vector, [_type_of(inputs)], ()):
            with contextlib.suppress(NotDifferentiableError, TooDenseError):
                found += _differentiated(*_adjoint(plain, vector))[1]
    return found


def _require_suitable(key: str, function: Function) -> None:
    labels = (*function.leaf_labels(), *function.result_labels())
    for label, type in zip(labels, (*function.body.param_types, *function.body.result_types)):
        if type.ref or not type.is_fixed or type.dtype.kind not in "biufk":
            raise UnjaxError(
                f"CasADi takes real matrices of fixed sizes, and {label} of {key} is {type}. "
                "Trace it with such arrays, or save it in a library without `casadi=True`."
            )


def _ports(names: Namer, labels: Sequence[str], types: Sequence[Type]) -> list[Port]:
    """An array with two axes is a matrix, and any other a column."""
    shapes = (x.storage_shape if _is_matrix(x) else (math.prod(x.storage_shape), 1) for x in types)
    return [
        Port(names.fresh(x), sparsity_of(csc_array(np.ones(y, bool))))
        for x, y in zip(labels, shapes)
    ]


def _is_matrix(type: Type) -> bool:
    return len(type.storage_shape) == 2


def _on_doubles(function: Function) -> Vector:
    call, body = JAX.load(function), function.body

    def argument(values: Any, type: Type) -> Any:
        order = "F" if _is_matrix(type) else "C"
        array = values.reshape(type.storage_shape, order=order).astype(type.dtype.numpy)
        is_key = type.dtype.kind == "k"
        return jax.random.wrap_key_data(array, impl=type.dtype.key_impl) if is_key else array

    def result(array: Any, type: Type) -> Any:
        array = jax.random.key_data(array) if type.dtype.kind == "k" else array
        return jnp.ravel(array, "F" if _is_matrix(type) else "C").astype(np.float64)

    def vector(xs: Sequence[Any], _: Sequence[Any]) -> Any:
        parts = (xs[0][x] for x in _spans([math.prod(x.storage_shape) for x in body.param_types]))
        results = call(*map(argument, parts, body.param_types))
        return jnp.concatenate([*map(result, results, body.result_types)] or [jnp.zeros(0)])

    return vector


def _spans(counts: Sequence[int]) -> list[slice]:
    return list(itertools.starmap(slice, itertools.pairwise([0, *itertools.accumulate(counts)])))


def _nonzeros(ports: Sequence[Port]) -> list[int]:
    return [len(x.pattern.indices) for x in ports]


def _type_of(ports: Sequence[Port]) -> Any:
    return jax.ShapeDtypeStruct((sum(_nonzeros(ports)),), np.float64)


def _read(vector: Vector, inputs: Sequence[Port]) -> Function:
    closed = jax.make_jaxpr(lambda nonzeros: vector([nonzeros], ()))(_type_of(inputs))
    return from_jaxpr(closed).function(Reading())


def _differentiated(external: External, vector: Vector) -> tuple[Vector, list[External]]:
    """The vector of its derivative; and itself with its dependence, and the derivative."""
    inputs, outputs = external.inputs, external.outputs
    if len(inputs) * len(outputs) > _MOST_BLOCKS:
        raise TooDenseError(f"it would have over {_MOST_BLOCKS:,} blocks. Join small arrays")
    jacobian = Jacobian(vector, [_type_of(inputs)], (), most=_MOST_NONZEROS)
    whole = jacobian.sparsity
    numbered = csc_array(
        (1 + np.arange(len(whole.indices)), whole.indices, whole.indptr), whole.shape
    )
    pairs = list(
        itertools.product(
            zip(outputs, _spans(_nonzeros(outputs))), zip(inputs, _spans(_nonzeros(inputs)))
        )
    )
    blocks = [numbered[rows, columns].sorted_indices() for (_, rows), (_, columns) in pairs]
    order = np.concatenate([np.zeros(0, int), *(x.data - 1 for x in blocks)])

    def derivative(xs: Sequence[Any], others: Sequence[Any]) -> Any:
        return jacobian.nonzeros(vector, xs, others, order)

    names = Namer([x.name for x in inputs])
    taken = [*inputs, *_nominal(names, outputs)]
    results = [
        Port(names.fresh(f"jac_{y.name}_{x.name}"), _by_elements(block, y.pattern, x.pattern))
        for ((y, _), (x, _)), block in zip(pairs, blocks)
    ]
    made = External(f"jac_{external.name}", _read(derivative, inputs), taken, results)
    return derivative, [external._replace(dependence=list(map(sparsity_of, blocks))), made]


def _nominal(names: Namer, outputs: Sequence[Port]) -> list[Port]:
    """A derivative is offered the function's results too. It takes none of their elements."""
    empty = (sparsity_of(csc_array(x.pattern.shape)) for x in outputs)
    return [Port(names.fresh(f"out_{x.name}"), y) for x, y in zip(outputs, empty)]


def _adjoint(external: External, vector: Vector) -> tuple[External, Vector]:
    """Last it takes a multiplier for each output, and it gives the gradient by each input."""
    count, names = sum(_nonzeros(external.inputs)), Namer(x.name for x in external.inputs)

    def gradient(xs: Sequence[Any], others: Sequence[Any]) -> Any:
        _, pull_back = jax.vjp(lambda x: vector([x], others), xs[0][:count])
        return pull_back(xs[0][count:])[0]

    multipliers, gradients = (
        [x._replace(name=names.fresh(f"adj_{x.name}")) for x in ports]
        for ports in (external.outputs, external.inputs)
    )
    taken = [*external.inputs, *_nominal(names, external.outputs), *multipliers]
    return External(f"adj1_{external.name}", _read(gradient, taken), taken, gradients), gradient


def _by_elements(block: csc_array, output: Sparsity, input: Sparsity) -> Sparsity:
    """With a row and a column for each element, where `block` has one for each nonzero."""
    entries = block.tocoo()
    places = (x.columns() * x.shape[0] + x.indices for x in (output, input))
    at = tuple(x[y] for x, y in zip(places, entries.coords))
    shape = math.prod(output.shape), math.prod(input.shape)
    return sparsity_of(csc_array(coo_array((np.ones(entries.nnz, bool), at), shape)))
