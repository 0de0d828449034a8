"""Layers, and other steps that a tensor library takes in one call. Channels come before space.

Only the PyTorch target sees them. They are made from well-typed equations, and state their types.
"""

from typing import Any

from unjax.ir import Type
from unjax.ops import spec
from unjax.ops.spec import Op


def _stated(*_: Type, type: Type, **__: Any) -> Type:
    return type


_TYPE = {"type": spec.value_type}
_SLIDING: dict[str, Any] = {
    "strides": spec.positives,
    "padding": spec.naturals,  # As much before as after.
    "dilation": spec.positives,
    **_TYPE,
}

OPS = [
    # Operands: x[..., in], weight[out, in], bias[out].
    Op("linear", _stated, _TYPE),
    # Operands: x, weight[out, in, *space] or `transposed` [in, out, *space], perhaps a bias.
    Op("convolution", _stated, {**_SLIDING, "groups": spec.positive, "transposed": spec.off}),
    Op(
        "pool",
        _stated,
        {"kind": spec.choice("max", "sum", "mean"), "window": spec.positives, **_SLIDING},
    ),
    # Each window of an array that needs no padding, along a new last axis.
    Op(
        "windows",
        _stated,
        {"window": spec.naturals, "strides": spec.positives, "dilation": spec.positives, **_TYPE},
    ),
    # Over the last axes: a layer norm if `centred`, and else an RMS norm. Operands: x, the scale if
    # it is `scaled`, and perhaps a bias.
    Op(
        "normalize",
        _stated,
        {
            "rank": spec.positive,
            "centred": spec.flag,
            "epsilon": spec.const,
            "scaled": spec.off,
            **_TYPE,
        },
    ),
    # softmax(scale * q @ k.mT) @ v. With no scale, it is that of the usual 1 / sqrt(width).
    Op("attention", _stated, {"scale": spec.optional(spec.real), "causal": spec.flag, **_TYPE}),
    # Operands: xs[time, batch, in], h, c, the weights [in, 4 * n] and [n, 4 * n], and the bias, for
    # the gates in the order input, forget, cell, output. Results: every h, the last h and c.
    Op("lstm", lambda xs, h, c, *_: [Type(h.dtype, (xs.shape[0], *h.shape)), h.plain(), c.plain()]),
    # An operation of JAX's default generator, with keys as their data.
    Op(
        "threefry",
        _stated,
        {
            "kind": spec.choice("key", "split", "fold_in", "bits", "bits64"),
            "shape": spec.optional(spec.tuple_of(spec.natural)),
            **_TYPE,
        },
    ),
]
