"""Brings a large convolution to the one layout that the C routine takes: features last, no padding.

conv(x, w) in NCHW, padded   ->   transpose(conv(pad(transpose(x)), transpose(w))) in NHWC
"""

from typing import Any

from unjax.decompose import arrays as xp
from unjax.decompose.value import Value, emit, formula
from unjax.ir import Eqn, Shape, dtypes
from unjax.ir.sizes import likely, may_be_empty
from unjax.ops.reduce import Padding

_FEWEST_FEATURES = 8  # With fewer, most lanes of a matrix product would be idle.
_FEWEST_PRODUCTS = 1 << 16


def _plain_attrs(rank: int) -> dict[str, Any]:
    """Features last, the kernel as [*window, in, out], and nothing around or between pixels."""
    spatial = rank - 2
    image_spec = (0, rank - 1, *range(1, rank - 1))
    return {
        "lhs_spec": image_spec,
        "rhs_spec": (rank - 1, rank - 2, *range(spatial)),
        "out_spec": image_spec,
        "padding": ((0, 0),) * spatial,
        "lhs_dilation": (1,) * spatial,
    }


def is_large(eqn: Eqn) -> bool:
    """Whether it is a convolution that runs faster as matrix products than as plain loops."""
    if eqn.op != "conv_general_dilated":
        return False
    (image, kernel), result, attrs = (x.type for x in eqn.inputs), eqn.output.type, eqn.attrs
    features = likely(kernel.shape[attrs["rhs_spec"][0]])
    return (
        image.dtype in (dtypes.F32, dtypes.F64)
        and image.dtype is kernel.dtype is result.dtype
        and attrs["feature_group_count"] == attrs["batch_group_count"] == 1
        and features >= _FEWEST_FEATURES
        and not may_be_empty(kernel.shape)
        and likely(result.size) * likely(kernel.size) // features >= _FEWEST_PRODUCTS
    )


def has_plain_form(eqn: Eqn) -> bool:
    expected = _plain_attrs(eqn.output.type.ndim)
    return is_large(eqn) and all(eqn.attrs[name] == value for name, value in expected.items())


@formula
def to_plain_form(
    image: Value,
    kernel: Value,
    *,
    lhs_spec: Shape,
    rhs_spec: Shape,
    out_spec: Shape,
    padding: Padding,
    lhs_dilation: Shape,
    **attrs: Any,
) -> Value:
    plain = _plain_attrs(image.ndim)
    spatial = [(low, high, step - 1) for (low, high), step in zip(padding, lhs_dilation)]
    image = xp.pad(
        _reordered(image, lhs_spec, plain["lhs_spec"]), 0, [(0, 0, 0), *spatial, (0, 0, 0)]
    )
    kernel = _reordered(kernel, rhs_spec, plain["rhs_spec"])
    result = emit("conv_general_dilated", image, kernel, **plain, **attrs)
    return _reordered(result, plain["out_spec"], out_spec)


def _reordered(x: Value, present: Shape, wanted: Shape) -> Value:
    return x.transpose([present[wanted.index(axis)] for axis in range(x.ndim)])
