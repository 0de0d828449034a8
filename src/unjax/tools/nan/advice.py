"""Words a cause and its remedy, in terms of what the user's own line has."""

from itertools import takewhile
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from unjax.analysis.places import layer_class, shown_place
from unjax.tools.nan.causes import Cause
from unjax.tools.nan.marks import Fault, Site


class Advice(NamedTuple):
    cause: str = ""
    remedy: str = ""


class _Wording(NamedTuple):
    cause: str
    remedy: str
    # The operators and functions that the remedy speaks of. None if it holds for any line.
    needs: tuple[str, ...] | None = None


_DIVISIONS = ("/", "//", "divide", "true_divide", "div", "reciprocal")
_POWERS = ("**", "pow", "power", "float_power")
_ROOTS = ("sqrt", "rsqrt")
_LOGARITHMS = ("log", "log2", "log10")
_INVERSES = ("arcsin", "arccos", "arctanh", "asin", "acos", "atanh", "erfinv", "erf_inv")
# With these, a constant is one that the user passed.
_TAKE_CONSTANTS = (
    *("", "+", "-", "*", "/", "@", "where", "select", "full", "full_like", "array", "asarray"),
    *("set", "pad", "maximum", "minimum", "concatenate", "stack", "triu", "tril"),
)
_KEEP_POSITIVE = (
    "Keep the operand in range, as in `jnp.maximum(x, {small})`, or find why it left it."
)
_SPREAD = (
    "Move them apart, as by adding `1e-4 * jnp.diag(jnp.arange(n))` to the matrix, or keep the "
    "gradient away from the vectors with `jax.lax.stop_gradient`."
)
_WORDINGS = {
    "argument": _Wording(
        "{what} that was already in {argument}", "Look at the code that computed it."
    ),
    "constant": _Wording(
        "{what} that is a constant", "Use a finite number instead{finite}.", _TAKE_CONSTANTS
    ),
    "outside": _Wording("{what} from code outside JAX", "Look inside the function that is called."),
    "masked row": _Wording(
        "a fully masked softmax row: all its scores are -inf, and -inf - -inf is nan",
        "Leave each row at least one finite score, or use `jnp.finfo(dtype).min` in place of -inf.",
    ),
    "row of zeros": _Wording(
        "a division by zero: a row is divided by its sum, and all its elements are 0",
        "Leave each row an element that is not 0, or add a small number to the sum.",
        _DIVISIONS,
    ),
    "repeated eigenvalues": _Wording(
        "repeated eigenvalues: the derivative of eigenvectors divides by their differences", _SPREAD
    ),
    "repeated singular values": _Wording(
        "repeated singular values: the derivative of singular vectors divides by their differences",
        _SPREAD.replace("jnp.diag(jnp.arange(n))", "jnp.eye(m, n) * jnp.arange(n)"),
    ),
    "norm of zero": _Wording(
        "the norm of zero{inside}: its root is 0, and the code or its derivative divides by that",
        "Take the norm with a small number under the root: `jnp.sqrt(jnp.sum(x * x) + {small})`.",
        (*_ROOTS, "norm", "vector_norm"),
    ),
    "root of zero": _Wording(
        "a square root of zero{inside}: the code or its derivative divides by it",
        "Keep the operand of the root above zero, as in `jnp.sqrt(jnp.maximum(x, {small}))`.",
        _ROOTS,
    ),
    "division by zero": _Wording(
        "a division by zero{inside}",
        "Keep the divisor away from zero, as by adding `{small}` to one that is never negative.",
        _DIVISIONS,
    ),
    "power of zero": _Wording(
        "zero to a negative power{inside}, which the derivative of a power below 1 has too",
        "Keep the base above zero, as in `jnp.maximum(x, {small})`.",
        _POWERS,
    ),
    "logarithm of zero": _Wording(
        "the logarithm of zero{inside}",
        "Keep the operand above zero, as in `jnp.log(jnp.maximum(x, {small}))`.",
        _LOGARITHMS,
    ),
    "pole": _Wording("an operand at which {op} is infinite{inside}", ""),
    "negative root": _Wording("the root of a negative number{inside}", _KEEP_POSITIVE, _ROOTS),
    "negative logarithm": _Wording(
        "the logarithm of a negative number{inside}", _KEEP_POSITIVE, _LOGARITHMS
    ),
    "outside one": _Wording(
        "an operand outside [-1, 1]{inside}",
        "Keep it inside, as in `jnp.clip(x, -0.999, 0.999)`, or find why it left that range.",
        _INVERSES,
    ),
    "below minus one": _Wording(
        "log1p of a number below -1{inside}", "Keep the operand above -1.", ("log1p",)
    ),
    "below one": _Wording(
        "acosh of a number below 1{inside}", "Keep the operand above 1.", ("arccosh", "acosh")
    ),
    "fractional power": _Wording(
        "a negative number to a fractional power{inside}",
        "Raise `jnp.abs(x)` to the power, or find why the base is negative.",
        _POWERS,
    ),
    "remainder": _Wording(
        "a remainder after division by zero{inside}",
        "Keep the divisor away from zero.",
        ("%", "mod", "fmod", "rem", "remainder"),
    ),
    "large exponent": _Wording(
        "an overflow in {op}{inside}: {dtype} holds exp(x) only up to x = {exponent}",
        "Keep the operand below {exponent}, as by subtracting the largest one first.",
        ("exp", "expm1"),
    ),
    "overflow": _Wording(
        "an overflow in {op}{inside}: {dtype} ends at {largest}",
        "Find the step that makes the values so large, and scale them down there.",
    ),
    "index": _Wording(
        "an index out of range{inside}, for which JAX fills in {what}",
        "Correct the index. JAX raises no error for one that is out of range.",
    ),
    "singular": _Wording(
        "a singular matrix{inside}",
        "Add a little to its diagonal, or use `jnp.linalg.lstsq`.",
        ("solve", "inv", "solve_triangular", "triangular_solve", "cho_solve", "lu_solve"),
    ),
    "indefinite": _Wording(
        "a matrix that is not positive definite{inside}",
        "Add a little to its diagonal, as in `a + 1e-4 * jnp.eye(n)`, or find why it is not.",
        ("cholesky", "cho_factor"),
    ),
}


def advise(fault: Fault, cause: Cause, selection: Site | None) -> Advice:
    """`selection` is a `where` that leaves the fault out, and alone lets it into a gradient."""
    advice = _plain_advice(fault.source() or fault, cause) if cause.kind else Advice()
    if selection is None:
        return advice
    name, place = selection.action, shown_place(selection.origin)
    branch = f"The branch has {advice.cause}. " if advice.cause else ""
    return Advice(
        f"a `{name}` around a singular branch. {branch}The `{name}` at {place} gives it a zero "
        "gradient, but 0 * nan, 0 * inf and 0 / 0 are nan",
        "Guard the operand as well as the result: "
        "`jnp.where(ok, f(jnp.where(ok, x, 1.0)), other)`.",
    )


def _library_layer(site: Site) -> str:
    """The class of the innermost one. The user's line may call only `apply`."""
    inner = takewhile(lambda frame: frame.call.owner != "user", reversed(site.frames))
    return next(filter(None, (layer_class(frame.call) for frame in inner)), "")


def _inexact_operands(fault: Fault) -> list[Any]:
    values = map(np.asarray, fault.operands() or [x.value for x in fault.birth.operands])
    return [x for x in values if x.dtype.kind not in "biu"]


def _plain_advice(root: Fault, cause: Cause) -> Advice:
    site, dtype = cause.site, root.birth.value.dtype
    action, kind = site and site.action, cause.kind
    if kind == "division by zero" and action in _LOGARITHMS:  # That is its derivative.
        kind = "logarithm of zero"
    if kind == "division by zero" and action in _POWERS:
        kind = "power of zero"
    wording, op = _WORDINGS[kind], site.eqn.op if site else ""
    is_foreign = site is not None and site.is_in_library
    is_written = not is_foreign and action in (None, *(wording.needs or [action]))
    name = (site and _library_layer(site)) or action
    if kind == "constant" and not is_written:
        wording = wording._replace(
            cause=f"{{what}} that {f'`{name}`' if name else 'a call'} fills in"
        )
    remedy = wording.remedy
    if wording.needs is not None and not is_written:
        remedy = f"Check the values that {f'`{name}`' if name else 'the call'} gets on that line."
    largest = float(ml_dtypes.finfo(dtype).max)
    # With an infinite constant, the equation that takes it makes the NaN.
    given = _inexact_operands(root) if kind == "constant" else []
    is_nan = root.is_nan and (not given or any(np.isnan(x).any() for x in given))
    is_lowest = any((x == -np.inf).any() for x in given)
    words = {
        "what": "a NaN" if is_nan else "an infinity",
        "finite": ": `jnp.finfo(dtype).min` can stand for -inf" * is_lowest,
        "argument": root.birth.argument,
        "inside": "" if is_written or not name else f" inside `{name}`",
        "op": op,
        "dtype": dtype,
        "largest": f"{largest:.3g}",
        "exponent": f"{np.log(largest):.1f}",
        "small": "1e-4" if dtype == np.float16 else "1e-12",
    }
    return Advice(wording.cause.format_map(words), remedy.format_map(words))
