"""Products, convolutions, Fourier transforms and factorisations."""

from collections.abc import Sequence
from typing import Any

from unjax.ir import Const, Eqn, Shape
from unjax.ir.sizes import is_fixed, maximum
from unjax.ops.spec import Default
from unjax.ops.subscripts import einsum_arguments, product_labels
from unjax.ops.table import OPS
from unjax.source.expr import Binary, Constant, Expr
from unjax.targets.jax.values import unless
from unjax.targets.python.spelling import as_matmul
from unjax.targets.python.writer import Rule, Writer


def _precision(writer: Writer, precision: Any) -> Any:
    if precision is None:
        return None
    if isinstance(precision, str):
        return writer.module.lib("lax.DotAlgorithmPreset").attr(precision)
    if len(precision) > 2:
        return writer.call("lax.DotAlgorithm", *precision)
    return precision[0] if precision[0] == precision[1] else precision


def _product_options(writer: Writer, eqn: Eqn) -> dict[str, Any]:
    result = eqn.output.type.dtype
    plain = all(x.type.dtype is result for x in eqn.inputs[:2])
    return {
        "precision": _precision(writer, eqn.attrs["precision"]),
        "preferred_element_type": None if plain else eqn.attrs["preferred_element_type"],
    }


def _dot_numbers(eqn: Eqn) -> tuple[tuple[Shape, Shape], ...]:
    attrs = eqn.attrs
    return tuple((attrs[f"lhs_{kind}"], attrs[f"rhs_{kind}"]) for kind in ("contracting", "batch"))


def _dot_general(writer: Writer, eqn: Eqn) -> Expr:
    (lhs, rhs), options = eqn.inputs, _product_options(writer, eqn)
    dtype, labels = lhs.type.dtype, product_labels(eqn)
    uniform = dtype is rhs.type.dtype is eqn.output.type.dtype and dtype.kind != "b"
    if eqn.origin.pinned and _dot_numbers(eqn) != (((lhs.type.ndim - 1,), (0,)), ((), ())):
        uniform = False
    if uniform and options["precision"] is None and (product := as_matmul(writer, eqn)):
        return product
    is_matrices = lhs.type.ndim == rhs.type.ndim == 2 and not eqn.origin.pinned
    if uniform and is_matrices and isinstance(product := as_matmul(writer, eqn), Binary):
        return writer.call("jnp.matmul", product.left, product.right, **options)
    # einsum sums over an axis of size 1 by dropping it, which makes no product to give a hint to.
    if uniform and labels and (options["precision"] is None or 1 not in lhs.type.shape):
        return writer.call("jnp.einsum", str(labels), lhs, rhs, **options)
    if lhs.type.ndim == rhs.type.ndim == 2 and _dot_numbers(eqn) == (((1,), (0,)), ((), ())):
        return writer.call("lax.dot", lhs, rhs, **options)
    return writer.call("lax.dot_general", lhs, rhs, _dot_numbers(eqn), **options)


def _einsum(writer: Writer, eqn: Eqn) -> Expr:
    subscripts, swaps = einsum_arguments(eqn)
    return writer.call("jnp.einsum", subscripts, *eqn.inputs[:: -1 if swaps else 1])


def _triangle(writer: Writer, eqn: Eqn) -> Expr:
    function = "jnp.tril" if eqn.attrs["lower"] else "jnp.triu"
    return writer.call(function, *eqn.inputs, k=eqn.attrs["offset"] or None)


def _cholesky_factor(writer: Writer, eqn: Eqn) -> Expr:
    symmetrizes = unless(eqn.attrs["symmetrized"], True)
    return writer.call("lax.linalg.cholesky", *eqn.inputs, symmetrize_input=symmetrizes)


def _ragged_dot(writer: Writer, eqn: Eqn) -> Expr:
    ragged, group = [eqn.attrs["lhs_ragged"]], list(eqn.attrs["rhs_group"])
    numbers = writer.call("lax.RaggedDotDimensionNumbers", _dot_numbers(eqn), ragged, group)
    return writer.call(
        "lax.ragged_dot_general", *eqn.inputs, numbers, **_product_options(writer, eqn)
    )


def _layout(spec: Shape, letters: str) -> str:
    """Such as "NHWC": the letter of each axis, where `spec` gives the axis of each letter."""
    return "".join(letters[spec.index(axis)] for axis in range(len(spec)))


def _pads_to_same(eqn: Eqn) -> bool:
    attrs, (lhs, rhs) = eqn.attrs, eqn.inputs
    if set(attrs["lhs_dilation"]) != {1}:
        return False
    for at, (stride, dilation) in enumerate(zip(attrs["window_strides"], attrs["rhs_dilation"])):
        size = lhs.type.shape[attrs["lhs_spec"][2 + at]]
        window = (rhs.type.shape[attrs["rhs_spec"][2 + at]] - 1) * dilation + 1
        total = maximum((size - 1) // stride * stride + window - size, 0)
        if attrs["padding"][at] != (total // 2, total - total // 2):
            return False
    return True


def _padded_image(writer: Writer, eqn: Eqn) -> tuple[Any, Any, Shape | None]:
    """With the padding and the dilation that are left. JAX takes no symbolic ones but "SAME"."""
    attrs, image = eqn.attrs, eqn.inputs[0]
    if all(is_fixed(*pair) for pair in attrs["padding"]):
        return image, attrs["padding"], attrs["lhs_dilation"]
    if _pads_to_same(eqn):
        return image, "SAME", None
    widths = dict(zip(attrs["lhs_spec"][2:], zip(attrs["padding"], attrs["lhs_dilation"])))
    config = [widths.get(axis, ((0, 0), 1)) for axis in range(image.type.ndim)]
    zero = Const.of(0, image.type.dtype)
    return writer.call("lax.pad", image, zero, [(*x, n - 1) for x, n in config]), "VALID", None


def _conv(writer: Writer, eqn: Eqn) -> Expr:
    attrs = eqn.attrs
    specs = [attrs[f"{side}_spec"] for side in ("lhs", "rhs", "out")]
    ones = (1,) * len(attrs["window_strides"])
    numbers: Any = writer.call("lax.ConvDimensionNumbers", *specs)
    # In the letter form, the kernel's spatial axes are taken in the order in which they stand.
    if len(ones) <= 3 and list(specs[1][2:]) == sorted(specs[1][2:]):
        spatial = "DHW"[3 - len(ones) :]
        numbers = tuple(_layout(spec, x + spatial) for spec, x in zip(specs, ("NC", "OI", "NC")))
    image, padding, dilation = _padded_image(writer, eqn)
    return writer.call(
        "lax.conv_general_dilated",
        image,
        eqn.inputs[1],
        window_strides=attrs["window_strides"],
        padding=padding,
        lhs_dilation=unless(dilation, ones),
        rhs_dilation=unless(attrs["rhs_dilation"], ones),
        dimension_numbers=numbers,
        feature_group_count=unless(attrs["feature_group_count"], 1),
        batch_group_count=unless(attrs["batch_group_count"], 1),
        **_product_options(writer, eqn),
    )


def _fft(writer: Writer, eqn: Eqn) -> Expr:
    kind, lengths = eqn.attrs["fft_type"], eqn.attrs["fft_lengths"]
    if len(lengths) > 2 or 0 in lengths or eqn.origin.pinned:
        return writer.call("lax.fft", *eqn.inputs, kind.upper(), lengths)
    if kind == "irfft" and not is_fixed(*lengths):  # `jnp.fft` takes only numbers for them.
        return writer.call("lax.fft", *eqn.inputs, kind.upper(), lengths)
    if len(lengths) == 1:
        return writer.call(
            f"jnp.fft.{kind}", *eqn.inputs, n=lengths[0] if kind == "irfft" else None
        )
    return writer.call(f"jnp.fft.{kind}2", *eqn.inputs, s=lengths if kind == "irfft" else None)


def _stated(eqn: Eqn) -> dict[str, Any]:
    """The attributes that differ from their defaults, which are those of `lax.linalg`."""
    kinds = OPS[eqn.op].attrs
    return {
        key: value
        for key, value in eqn.attrs.items()
        if not (isinstance(kind := kinds[key], Default) and kind.value == value)
    }


_ENUMS = {
    "svd": ("algorithm", "algorithm", "SvdAlgorithm"),
    "eigh": ("algorithm", "implementation", "EighImplementation"),
    "eig": ("implementation", "implementation", "EigImplementation"),
}


def _factorisation(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
    options = _stated(eqn)
    if eqn.op in _ENUMS and _ENUMS[eqn.op][0] in options:
        attr, parameter, enum = _ENUMS[eqn.op]
        options[parameter] = writer.module.lib(f"lax.linalg.{enum}.{options.pop(attr).upper()}")
    if eqn.op == "eigh":
        options["symmetrize_input"] = False
    if eqn.op == "cholesky":
        # The function also zeroes the upper triangle, and the primitive leaves it as it is.
        return writer.call("lax.linalg.cholesky_p.bind", *eqn.inputs)
    call = writer.call(f"lax.linalg.{eqn.op}", *eqn.inputs, **options)
    if eqn.op == "svd" and len(eqn.outputs) == 3:
        values, left, right = eqn.outputs
        return writer.unpack((left, values, right), call)
    return call.index(Constant(0)) if eqn.op in ("eig", "schur") and len(eqn.outputs) == 1 else call


def _geqrf(writer: Writer, eqn: Eqn) -> Expr | Sequence[Expr]:
    """`jnp.linalg.qr` gives it in its raw mode, with the factors transposed."""
    factors, taus = writer.unpack(
        eqn.outputs, writer.call("jnp.linalg.qr", *eqn.inputs, mode="raw")
    )
    return [factors.attr("mT"), taus]


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "einsum": _einsum,
    "triangle": _triangle,
    "cholesky_factor": _cholesky_factor,
    "ragged_dot_general": _ragged_dot,
    "conv_general_dilated": _conv,
    "fft": _fft,
    "geqrf": _geqrf,
    **dict.fromkeys(
        (
            *("cholesky", "cholesky_update", "lu", "lu_pivots_to_permutation", "qr", "ormqr"),
            *("householder_product", "svd", "eigh", "eig", "schur", "hessenberg", "tridiagonal"),
            *("triangular_solve", "tridiagonal_solve", "symmetric_product"),
        ),
        _factorisation,
    ),
}
