"""Products, Fourier transforms and factorisations in PyTorch."""

from collections.abc import Callable

from unjax.errors import CannotExpress
from unjax.evaluate.terms import unless
from unjax.ir import Eqn
from unjax.ir.sizes import minimum
from unjax.ops.subscripts import einsum_arguments, product_labels
from unjax.read.installed import cholesky_varies_one_triangle
from unjax.source.expr import Constant, Expr
from unjax.targets.python.spelling import as_matmul
from unjax.targets.python.writer import Rule, Writer
from unjax.targets.torch.helpers import helper_call, only_result


def _dot_general(writer: Writer, eqn: Eqn) -> Expr:
    if product := as_matmul(writer, eqn):
        return product
    labels, dtype = product_labels(eqn), eqn.output.type.dtype
    if labels is None:
        raise CannotExpress("it has more axes than `einsum` has letters", "Merge some of them.")
    product = writer.call("torch.einsum", str(labels), *eqn.inputs)
    # Where it has only a sum to do, that widens integers.
    return writer.call(product.attr("to"), dtype) if dtype.is_integer else product


def _einsum(writer: Writer, eqn: Eqn) -> Expr:
    subscripts, swaps = einsum_arguments(eqn)
    return writer.call("torch.einsum", subscripts, *eqn.inputs[:: -1 if swaps else 1])


def _fft(writer: Writer, eqn: Eqn) -> Expr:
    kind, lengths = eqn.attrs["fft_type"], eqn.attrs["fft_lengths"]
    stated = lengths if kind == "irfft" else None
    if len(lengths) == 1:
        return writer.call(f"torch.fft.{kind}", *eqn.inputs, n=stated and stated[0])
    if len(lengths) == 2:
        return writer.call(f"torch.fft.{kind}2", *eqn.inputs, s=stated)
    return writer.call(
        f"torch.fft.{kind}n", *eqn.inputs, s=stated, dim=tuple(range(-len(lengths), 0))
    )


def _cholesky(writer: Writer, eqn: Eqn) -> Expr:
    if cholesky_varies_one_triangle():
        writer.module.features.add("triangular derivatives")
    return helper_call(writer, eqn)


def _qr(writer: Writer, eqn: Eqn) -> Expr:
    mode = "complete" if eqn.attrs["full_matrices"] else None
    return writer.call("torch.linalg.qr", *eqn.inputs, mode=mode)


def _on_finite(writer: Writer, eqn: Eqn, function: str) -> Expr:
    factor = writer.module.lib(f"torch.linalg.{function}")
    return only_result(eqn, writer.call(writer.module.helper("on_finite"), factor, *eqn.inputs))


def _svd(writer: Writer, eqn: Eqn) -> Expr:
    if not eqn.attrs["compute_uv"]:
        return _on_finite(writer, eqn, "svdvals")
    full = unless(eqn.attrs["full_matrices"], True)
    return writer.call(writer.module.helper("svd"), *eqn.inputs, full_matrices=full)


def _eigh(writer: Writer, eqn: Eqn) -> Expr:
    lower = unless(eqn.attrs["lower"], True)
    return writer.call(writer.module.helper("eigh"), *eqn.inputs, lower=lower)


def _eig(writer: Writer, eqn: Eqn) -> Expr:
    if eqn.attrs["compute_left_eigenvectors"]:
        raise CannotExpress("PyTorch has no left eigenvectors", "Use the NumPy target.")
    return _on_finite(writer, eqn, "eig" if len(eqn.outputs) == 2 else "eigvals")


def _is_whole(eqn: Eqn) -> bool:
    return eqn.attrs["subset_by_index"] in (None, (0, minimum(*eqn.inputs[0].type.shape[-2:])))


def _triangular_solve(writer: Writer, eqn: Eqn) -> Expr:
    (a, b), attrs = writer.values(eqn.inputs), eqn.attrs
    if attrs["conjugate_a"] and eqn.output.type.dtype.kind == "c":
        a = a.attr("conj")()
    return writer.call(
        "torch.linalg.solve_triangular",
        a.attr("mT") if attrs["transpose_a"] else a,
        b,
        upper=Constant(attrs["lower"] == attrs["transpose_a"]),
        left=unless(attrs["left_side"], True),
        unitriangular=attrs["unit_diagonal"] or None,
    )


RULES: dict[str, Rule] = {
    "dot_general": _dot_general,
    "einsum": _einsum,
    "fft": _fft,
    "cholesky": _cholesky,
    "lu": helper_call,
    "qr": _qr,
    "geqrf": lambda writer, eqn: writer.call("torch.geqrf", *eqn.inputs),
    "householder_product": lambda writer, eqn: writer.call(
        "torch.linalg.householder_product", *eqn.inputs
    ),
    "svd": _svd,
    "eigh": _eigh,
    "eig": _eig,
    "triangular_solve": _triangular_solve,
}
FORMS: dict[str, Callable[[Eqn], bool]] = {
    "qr": lambda eqn: not eqn.attrs["pivoting"],
    **dict.fromkeys(("svd", "eigh"), _is_whole),
}
