"""Which element types PyTorch has, and which of them each of its functions takes."""

from unjax.decompose.tensors.carriers import data_positions
from unjax.ir import DType, Eqn, dtypes

_EIGHT_BIT_FLOATS = ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz")

# b: bool. i: uint8 and the signed integers. u: the other unsigned ones, which PyTorch mostly can
# only store. 8, h, f: floats of 8, of 16 and of more bits. c: complex.
_ALL, _NUMBERS, _REALS, _FLOATS = "biu8hfc", "ihfc", "bihf", "hf"
_TAKEN = {
    "and or xor not shift_left shift_right_arithmetic reduce_and reduce_or": "bi",
    "add sub mul neg sign square integer_pow div iota dot_general": _NUMBERS,
    "reduce_sum reduce_prod cumsum cumprod psum psum_scatter": _NUMBERS,
    "sqrt rsqrt exp expm1 log log1p logistic sin cos tan asin acos atan sinh cosh tanh": "hfc",
    "asinh acosh atanh pow abs": _NUMBERS,
    "lt le gt ge max min reduce_max reduce_min cummax cummin sort pmax pmin": _REALS,
    "rem clamp argmax argmin top_k": "ihf",
    "floor ceil round is_finite erf erfc erf_inv lgamma digamma bessel_i0e bessel_i1e": _FLOATS,
    "atan2 nextafter": _FLOATS,
    "cbrt igamma igammac complex cumlogsumexp": "f",
    "cholesky lu qr geqrf householder_product svd eigh eig triangular_solve fft": "fc",
    "conv_general_dilated": _NUMBERS,
    "reduce_window_sum": "ifc",
    "reduce_window_max reduce_window_min": "ihfc",
    "rev dynamic_slice dynamic_update_slice wrapping_slice wrapping_update_slice": "bihfc",
    "scatter index_update triangle eye": "bihfc",
}
_TYPES = {op: kinds for ops, kinds in _TAKEN.items() for op in ops.split()}


def exists(dtype: DType) -> bool:
    return dtype.is_native or dtype is dtypes.BF16 or dtype.name in _EIGHT_BIT_FLOATS


def _kind(dtype: DType) -> str:
    if dtype.kind == "f":
        return {8: "8", 16: "h"}.get(dtype.bits, "f")
    return "i" if dtype is dtypes.U8 else dtype.kind


def lacked_type(eqn: Eqn) -> DType | None:
    if eqn.op == "shift_right_arithmetic" and eqn.output.type.dtype is dtypes.U8:
        return dtypes.U8  # PyTorch would shift it logically.
    taken = _TYPES.get(eqn.op)
    if taken is None:
        return None
    if eqn.op == "scatter" and eqn.attrs["combine"] not in ("set", "apply"):
        taken = "if" if eqn.attrs["combine"] in ("min", "max") else "ifc"  # XLA sums in float32.
    data = [eqn.inputs[at] for at in data_positions(eqn)] or eqn.outputs
    if eqn.op == "sort":  # What is only moved along may be complex.
        keys = eqn.attrs["num_keys"]
        data = [x for at, x in enumerate(data) if at < keys or x.type.dtype.kind != "c"]
    lacked = (x.type.dtype for x in data if _kind(x.type.dtype) in _ALL)
    return next((x for x in lacked if _kind(x) not in taken and exists(x)), None)
