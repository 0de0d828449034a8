"""Facts through matrix products and convolutions. A known zero in one factor drops its term."""

import math

import numpy as np

from unjax.evaluate.interpreter import Array
from unjax.ir import Eqn, Shape, Type
from unjax.runtime.numpy.window import windows_of
from unjax.sparse.pattern.facts import NOTHING, Facts, assembled, united, united_along, with_zeros


def dot_general(eqn: Eqn, lhs: Facts, rhs: Facts) -> Facts:
    def as_matrices(x: Facts, type: Type, side: str) -> tuple[Facts, Shape]:
        batch, terms = eqn.attrs[f"{side}_batch"], eqn.attrs[f"{side}_contracting"]
        free = tuple(axis for axis in range(type.ndim) if axis not in (*batch, *terms))
        shape = tuple(math.prod(type.shape[at] for at in axes) for axes in (batch, free, terms))
        return x.map(lambda array: array.transpose([*batch, *free, *terms]).reshape(shape)), shape

    left, right = (atom.type for atom in eqn.inputs)
    product = _product(*as_matrices(lhs, left, "lhs"), *as_matrices(rhs, right, "rhs"), eqn)
    return product.map(lambda array: array.reshape(eqn.output.type.shape))


def convolution(eqn: Eqn, image: Facts, kernel: Facts) -> Facts:
    """A product of the kernel with the image's patches, for each group."""
    attrs, (image_type, kernel_type) = eqn.attrs, (atom.type for atom in eqn.inputs)
    feature_groups, batch_groups = attrs["feature_group_count"], attrs["batch_group_count"]
    outputs, inputs, *size = (kernel_type.shape[axis] for axis in attrs["rhs_spec"])
    batch, _, *places = (eqn.output.type.shape[axis] for axis in attrs["out_spec"])
    groups, taps, pixels = feature_groups * batch_groups, math.prod(size), math.prod(places)
    positions = windows_of(
        np.arange(image_type.size).reshape(image_type.shape).transpose(attrs["lhs_spec"]),
        image_type.size,
        (1, 1, *size),
        (1, 1, *attrs["window_strides"]),
        ((0, 0), (0, 0), *attrs["padding"]),
        (1, 1, *attrs["lhs_dilation"]),
        (1, 1, *attrs["rhs_dilation"]),
    ).reshape(batch_groups, batch, feature_groups, inputs, pixels, taps)
    left, right = ((groups, count, inputs * taps) for count in (batch * pixels, outputs // groups))
    positions = positions.transpose(0, 2, 1, 4, 3, 5).reshape(left)
    patches = assembled(
        [image, Facts.of_constant(np.zeros((), image_type.dtype.numpy))],
        [image_type, Type(image_type.dtype)],
        lambda whole, padding: np.append(whole, padding).take(positions),
    )
    filters = kernel.map(lambda array: array.transpose(attrs["rhs_spec"]).reshape(right))

    def as_result(array: Array) -> Array:
        array = array.reshape(groups, batch, pixels, outputs // groups).transpose(1, 0, 3, 2)
        return array.reshape(batch, outputs, *places).transpose(np.argsort(attrs["out_spec"]))

    return _product(patches, left, filters, right, eqn).map(as_result)


def _product(lhs: Facts, left: Shape, rhs: Facts, right: Shape, eqn: Eqn) -> Facts:
    """Each factor is [batch, free, terms], and the result [batch, left's free, right's free]."""
    type = Type(eqn.output.type.dtype, (*left[:2], right[1]))
    live_left, live_right = ~lhs.zeros(left), ~rhs.zeros(right)
    from_right = _through(rhs.sources, live_left)
    from_right = None if from_right is None else from_right.swapaxes(1, 2)
    sources = united([_through(lhs.sources, live_right), from_right], type.shape)
    if live_left.all() and live_right.all():
        return Facts(sources)
    terms = live_left.astype(np.float32) @ live_right.astype(np.float32).swapaxes(1, 2)
    return with_zeros(sources, terms == 0, type)


def _through(sources: Array | None, live: Array) -> Array | None:
    """What one factor gives the result, by way of the elements of the other that may be nonzero."""
    if sources is None:
        return None
    if live.all():
        return united_along(sources, [2])[:, :, None]
    found = np.full((*sources.shape[:2], live.shape[1]), NOTHING)
    for batch, column in np.ndindex(live.shape[:2]):
        found[batch, :, column] = united_along(sources[batch][:, live[batch, column]], [1])
    return found
