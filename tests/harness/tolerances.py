"""Groups of cases that need more room than `support.default_tolerance`, each with its reason."""

from tests.support import default_tolerance, is_inexact

# A factor on the default, for NumPy and C. The tolerance is then absolute as well as relative.
_FACTORS = {
    # Long sums of terms near 10, in another order, cancel.
    ("conv_general_dilated", "dot_general", "fft"): 10,
    # The matrices are a @ a.T of a random a, whose condition numbers reach 1e6.
    ("cholesky",): 50,
}


def tolerance_for(case, dtype, target):
    if target == "jax" or not is_inexact(dtype):
        return None
    if case.group == "conv_general_dilated" and dtype.kind == "c":
        # JAX adds real to imaginary parts in the operands' type, however wide the result is.
        dtype = case.args[0].dtype
    factors = [factor for groups, factor in _FACTORS.items() if case.group in groups]
    return min(factors[0] * default_tolerance(dtype), 0.05) if factors else None
