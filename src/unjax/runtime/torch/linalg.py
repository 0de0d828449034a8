"""Factorisations that give NaN where they fail, with JAX's gradients. Leading axes are a batch."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from unjax.runtime.torch.derivative import with_rule


def nan_unless(ok: Tensor, x: Tensor) -> Tensor:
    return torch.where(ok[(..., *[None] * (x.ndim - ok.ndim))], x, torch.nan)


def on_finite(factor: Callable[..., Any], a: Tensor, **options: Any) -> list[Tensor]:
    """The results of a function of torch.linalg, with NaN for a matrix that is not finite."""
    ok = a.isfinite().flatten(-2).all(dim=-1)
    results = factor(torch.where(ok[..., None, None], a, 0), **options)
    return [nan_unless(ok, x) for x in ([results] if torch.is_tensor(results) else results)]


def cholesky(a: Tensor) -> Tensor:
    """The factor, in the lower triangle. As in LAPACK, the upper one stays as it was."""

    def forward(a: Tensor) -> Any:
        factor, info = torch.linalg.cholesky_ex(a)
        return nan_unless(info == 0, factor + a.triu(1)), ()

    def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
        """PyTorch's own is the symmetric part of this."""
        upper = results[0].tril().mH
        inner = upper @ gradients[0]
        inner = torch.linalg.solve_triangular(
            upper, (inner.tril() + inner.tril(-1)) / 2, upper=True
        )
        whole = torch.linalg.solve_triangular(upper.mH, inner, upper=False, left=False)
        # Only for: triangular derivatives
        whole = (whole + whole.mH).tril() - whole.diagonal(0, -2, -1).real.diag_embed()
        return [whole]

    return with_rule(forward, backward, 1, a)


def eigh(a: Tensor, lower: bool = True) -> Any:
    """The vectors, and then the values."""

    def forward(a: Tensor) -> Any:
        return on_finite(torch.linalg.eigh, a.tril() if lower else a.triu(), UPLO="UL"[lower])[
            ::-1
        ], ()

    def backward(args: Any, results: Any, residuals: Any, gradients: Any) -> Any:
        """PyTorch's own is the symmetric part of this."""
        (vectors, values), (for_vectors, for_values) = results, gradients
        inner = torch.zeros_like(vectors)
        if for_values is not None:
            inner = inner + for_values.diag_embed()
        if for_vectors is not None:
            eye = torch.ones_like(values).diag_embed()
            gaps = 1 / (values[..., None, :] - values[..., None] + eye) - eye
            inner = inner + gaps * (vectors.mH @ for_vectors)
        return [vectors @ inner @ vectors.mH]

    return with_rule(forward, backward, 2, a)


def svd(a: Tensor, full_matrices: bool = True) -> list[Tensor]:
    """The singular values, and then the vectors."""
    u, s, vh = on_finite(torch.linalg.svd, a, full_matrices=full_matrices)
    return [s, u, vh]


def lu(a: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both triangular factors in one matrix, the row swaps, and the permutation they make."""
    factors, pivots, _ = torch.linalg.lu_factor_ex(a)
    swaps = torch.lu_unpack(factors.detach(), pivots, unpack_data=False)[0]
    return factors, pivots - 1, swaps.real.argmax(dim=-2).int()
