"""Names the cause of a NaN or an infinity, but only one that the values bear out."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from unjax.evaluate import evaluate_eqn
from unjax.ir import Block
from unjax.tools.nan.arithmetic import without_constants
from unjax.tools.nan.marks import Fault, Marked, Site


class Cause(NamedTuple):
    kind: str  # A key of the table in `advice.py`, or "" if nothing was shown.
    site: Site | None = None  # The equation that a remedy would change.


_OUTSIDE_ONE = ("asin", "acos", "atanh", "erf_inv")
# The operands for which a function of real numbers is NaN.
_DOMAINS: dict[str, tuple[str, Callable[..., Any]]] = {
    **dict.fromkeys(("sqrt", "rsqrt"), ("negative root", lambda x: x < 0)),
    **dict.fromkeys(("log", "log2"), ("negative logarithm", lambda x: x < 0)),
    **dict.fromkeys(_OUTSIDE_ONE, ("outside one", lambda x: abs(x) > 1)),
    "log1p": ("below minus one", lambda x: x < -1),
    "acosh": ("below one", lambda x: x < 1),
    "pow": ("fractional power", lambda x, y: x < 0 and y != np.round(y)),
    "rem": ("remainder", lambda _, y: _is_zero(y)),
}
_POLES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("atanh", "erf_inv"), lambda x: abs(x) == 1),
    **dict.fromkeys(("lgamma", "digamma"), lambda x: x <= 0 and x == np.round(x)),
    "log1p": lambda x: x == -1,
}
_EXPONENTIALS = ("exp", "expm1", "sinh", "cosh")
# Away from the poles above these are finite in exact arithmetic, so only an overflow spoils them.
_FINITE = {
    *("add", "sub", "mul", "div", "square", "integer_pow", "pow", "exp2", "lgamma"),
    *("dot_general", "conv_general_dilated", "reduce_sum", "reduce_prod", "cumsum", "cumprod"),
    *("reduce_window_sum", "scatter", "psum", "fft", "convert_element_type", *_EXPONENTIALS),
}
_SUMS = ("reduce_sum", "dot_general")


def diagnose(fault: Fault, program: Block) -> Cause:
    """`fault` is a NaN, or an infinity, that reaches a result of the program."""
    with np.errstate(all="ignore"):
        cause = _root_cause(fault.source() or fault)
        is_masked = cause.kind in ("constant", "argument") and _is_masked_row(fault, program)
    return Cause("masked row", fault.birth.site) if is_masked else cause


def _root_cause(fault: Fault) -> Cause:
    site, values = fault.birth.site, fault.operands() or ()
    if site is None:
        return Cause("argument" if fault.birth.argument else "constant")
    op = site.eqn.op
    if op in ("pure_callback", "io_callback", "ffi_call"):
        return Cause("outside", site)
    if _comes_from_a_constant(fault, site):
        return Cause("constant", site)
    if values and (pole := _at_a_pole(fault, site, values)):
        return pole
    is_real = not any(map(np.iscomplexobj, values))
    if is_real and op in _POLES and _POLES[op](*values):
        return Cause("pole", site)
    if is_real and op in _DOMAINS and _DOMAINS[op][1](*values):
        return Cause(_DOMAINS[op][0], site)
    if op in _FINITE and all(map(np.isfinite, values)):
        return Cause("large exponent" if op in _EXPONENTIALS else "overflow", site)
    return Cause(_of_an_array(fault, site), site)


def _comes_from_a_constant(fault: Fault, site: Site) -> bool:
    """Whether the element is finite once the constants are. They alone have no marks."""
    operands = fault.birth.operands
    spoiled = [
        not x.trails and atom.type.dtype.is_inexact and not np.isfinite(x.value).all()
        for atom, x in zip(site.eqn.inputs, operands)
    ]
    if not any(spoiled):
        return False
    values = [healed(x.value) if bad else x.value for x, bad in zip(operands, spoiled)]
    results = evaluate_eqn(without_constants(site.eqn), values)
    alike = [x for x in results if x.shape == fault.birth.value.shape]
    return all(np.isfinite(x[fault.element]) for x in alike)


def healed(value: Any) -> Any:
    return np.where(np.isfinite(value), value, np.ones_like(value))


def _is_zero(x: Any) -> bool:
    """XLA takes a subnormal number for zero, but computes float16 in a wider type."""
    return bool(x == 0 or (x.dtype != np.float16 and abs(x) < ml_dtypes.finfo(x.dtype).tiny))


def _at_a_pole(fault: Fault, site: Site, values: Sequence[Any]) -> Cause | None:
    op, at = site.eqn.op, int(site.eqn.op == "div")
    exponent = values[1] if op == "pow" else site.eqn.attrs["y"] if op == "integer_pow" else 0
    if op not in ("div", "rsqrt", "log", "log2") and not np.real(exponent) < 0:
        return None
    if not _is_zero(values[at]):
        return None
    zero = fault.birth.operands[at]
    if op.startswith("log"):
        return Cause("logarithm of zero", site)
    if (
        zero.lineage.spectrum
        and zero.lineage.has_gaps
        and _are_repeated(zero.lineage.spectrum, fault)
    ):
        factorisation = zero.lineage.spectrum.lineage.makers[0]
        is_svd = factorisation.eqn.op == "svd"
        return Cause(f"repeated {'singular values' if is_svd else 'eigenvalues'}", factorisation)
    makers = (site, *zero.lineage.makers) if op == "rsqrt" else zero.lineage.makers
    if makers and makers[0].eqn.op in ("sqrt", "rsqrt"):
        root = makers[0]
        is_norm = (root.action == "norm" and not root.is_in_library) or _sums_squares(makers[1:])
        return Cause("norm of zero" if is_norm else "root of zero", root)
    if op == "div" and _normalises_zeros(fault):
        return Cause("row of zeros", site)
    return Cause("power of zero" if op == "pow" else "division by zero", site)


def _are_repeated(spectrum: Marked, fault: Fault) -> bool:
    """The element is one of a square that compares each of the values with each other."""
    values, shape = spectrum.value, fault.birth.value.shape
    if shape != (*values.shape, values.shape[-1]):
        return False
    *batch, row, column = fault.element
    return bool(row != column and values[(*batch, row)] == values[(*batch, column)])


def _sums_squares(makers: Sequence[Site]) -> bool:
    eqns = [site.eqn for site in makers]
    eqns = eqns[1:] if eqns and eqns[0].op == "div" else eqns  # A mean is as good.
    if not eqns or eqns[0].op not in _SUMS:
        return False
    product = eqns[0] if eqns[0].op == "dot_general" else eqns[:2][-1]
    if product.op in ("mul", "dot_general"):
        return product.inputs[0] is product.inputs[1]
    return product.op == "square" or (product.op == "integer_pow" and product.attrs["y"] == 2)


def _normalises_zeros(fault: Fault) -> bool:
    """Whether the divisor is a sum of the dividend, whose terms are all zero."""
    terms, total = fault.birth.operands
    makers, own = total.lineage.makers, terms.lineage.makers
    if len(makers) < 2 or makers[0].eqn.op != "reduce_sum" or not own or makers[1] is not own[0]:
        return False
    if not makers[0].eqn.inputs[0].type.shape == terms.value.shape == fault.birth.value.shape:
        return False
    axes = makers[0].eqn.attrs["axes"]
    row = tuple(slice(None) if axis in axes else at for axis, at in enumerate(fault.element))
    return not terms.value[row].any()


def _of_an_array(fault: Fault, site: Site) -> str:
    op, attrs = site.eqn.op, site.eqn.attrs
    if op == "gather":  # It only moves elements, so what it makes itself is its fill value.
        return "index"
    if op not in ("cholesky", "triangular_solve"):
        return ""
    matrix = fault.birth.operands[0].value[fault.element[:-2]]
    if op == "triangular_solve":
        is_singular = not attrs["unit_diagonal"] and any(map(_is_zero, matrix.diagonal()))
        return "singular" if is_singular else ""
    if not np.isfinite(matrix).all():
        return ""
    values = np.linalg.eigvalsh(matrix.astype(complex))
    rounding = len(values) * ml_dtypes.finfo(matrix.dtype).eps * abs(values).max()
    return "indefinite" if values[0] <= rounding else ""


def _is_masked_row(fault: Fault, program: Block) -> bool:
    """-inf less a maximum or a logsumexp that is -inf too, as it is only if the whole row is."""
    site, values = fault.birth.site, fault.operands()
    if site is None or site.eqn.op != "sub" or values != (-np.inf, -np.inf):
        return False
    shifts = [x.lineage.makers for x in fault.birth.operands]
    if any(frame.call.name == "logsumexp" for x in shifts if x for frame in x[0].frames):
        return True
    ops = [maker.eqn.op for maker in shifts[1] if maker.eqn.op != "max"]
    exponentials = (eqn for eqn in program.walk() if eqn.op == "exp")
    return ops[:1] == ["reduce_max"] and any(x.inputs == site.eqn.outputs for x in exponentials)
