"""Recognises the classic ways to get a NaN, and says how to mend each."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from unjax.ops.elementwise import POINTWISE
from unjax.tools.nan.marks import Fault


class Advice(NamedTuple):
    cause: str
    remedy: str


_KEEP_POSITIVE = "Keep the operand in range, as in `jnp.maximum(x, 1e-12)`, or find why it left it."
_CLIP = "Rounding can take a value just past 1. Use `jnp.clip(x, -1 + 1e-6, 1 - 1e-6)`."
_DOMAINS = {
    **dict.fromkeys(("sqrt", "rsqrt"), Advice("the root of a negative number", _KEEP_POSITIVE)),
    **dict.fromkeys(("log", "log2"), Advice("the logarithm of a negative number", _KEEP_POSITIVE)),
    "log1p": Advice("log1p of a number below -1", "Keep the operand above -1."),
    **dict.fromkeys(
        ("asin", "acos", "atanh", "erf_inv"), Advice("an operand outside [-1, 1]", _CLIP)
    ),
    "acosh": Advice("an operand below 1", "Use `jnp.maximum(x, 1 + 1e-6)`."),
    "pow": Advice(
        "a negative number to a fractional power",
        "Raise `jnp.abs(x)` to the power, or make the exponent a Python integer.",
    ),
    "rem": Advice("a remainder after division by zero", "Keep the divisor away from zero."),
    "cholesky": Advice(
        "a matrix that is not positive definite",
        "Add a little to its diagonal, as in `a + 1e-6 * jnp.eye(n)`, or use float64.",
    ),
    "gather": Advice(
        "an index out of range, for which `take` and `.at[].get` fill in NaN",
        'Correct the index, or pass `mode="clip"` or a `fill_value`.',
    ),
}
_NORM_OF_ZERO = Advice(
    "the norm of zero: dividing by a square root of 0, as the derivative of `sqrt` does",
    "Add a small number under the root, as in `jnp.sqrt(jnp.sum(x * x) + 1e-12)`.",
)
_ZERO_DIVISOR = Advice(
    "a division by zero",
    "Add a small number to the divisor, or replace it first: `x / jnp.where(y == 0, 1.0, y)`.",
)
_LOG_OF_ZERO = Advice(
    "the logarithm of zero",
    "Use `jax.nn.log_softmax`, `jax.nn.log_sigmoid` or `jax.scipy.special.xlogy` where one fits, "
    "or else `jnp.log(jnp.maximum(x, 1e-30))`.",
)
_SINGULAR = Advice("a singular matrix", "Add a little to its diagonal, or use `jnp.linalg.lstsq`.")
_EXPONENTIALS = ("exp", "expm1", "exp2", "sinh", "cosh")


def operands_at(fault: Fault) -> tuple[Any, ...] | None:
    """The operands of the element, if the equation works element by element."""
    birth = fault.birth
    if birth.site is None or birth.site.eqn.op not in POINTWISE:
        return None
    shape = birth.value.shape
    return tuple(np.broadcast_to(x.value, shape).flat[fault.position] for x in birth.operands)


def advise(fault: Fault) -> Advice:
    """`fault` is a NaN, or an infinity, that reaches a result."""
    source = fault.source()
    root = _root_cause(source or fault)
    mask = fault.trail.mask
    if mask is None:
        return root
    place = f" at {mask.origin.place}" if mask.origin.place else ""
    return Advice(
        f"a `where` around a singular branch. The branch has {root.cause}. The selection{place} "
        "gives it a zero gradient, but 0 * nan and 0 * inf are nan",
        "Guard the operand as well as the result: "
        "`jnp.where(ok, f(jnp.where(ok, x, 1.0)), other)`.",
    )


def _root_cause(fault: Fault) -> Advice:
    birth, values = fault.birth, operands_at(fault) or ()
    is_nan = bool(np.isnan(birth.value.flat[fault.position]))
    what = "a NaN" if is_nan else "an infinity"
    if birth.argument is not None:
        return Advice(
            f"{what} that was already in {birth.argument}", "Look at the code that computed it."
        )
    # A constant has no marks.
    elements = values or [x.value for x in birth.operands]
    unmarked = [value for value, x in zip(elements, birth.operands) if not x.trails]
    if birth.site is None or not all(np.isfinite(value).all() for value in unmarked):
        return Advice(
            f"{what} from a constant of the program that is not finite",
            "Use a finite number instead, such as `jnp.finfo(dtype).min` in a mask.",
        )
    op = birth.site.eqn.op
    return _at_a_pole(fault, op, values) or (_undefined(op) if is_nan else _overflow(fault, op))


def _at_a_pole(fault: Fault, op: str, values: Sequence[Any]) -> Advice | None:
    if op in ("triangular_solve", "tridiagonal_solve"):
        return _SINGULAR
    if op not in ("div", "rsqrt", "pow", "integer_pow", "log", "log2"):
        return None
    at = int(op == "div")
    if values[at] != 0 and abs(values[at]) >= ml_dtypes.finfo(values[at].dtype).tiny:
        return None
    maker = fault.birth.operands[at].maker
    if op == "rsqrt" or (op == "div" and maker is not None and maker.eqn.op == "sqrt"):
        return _NORM_OF_ZERO
    return _LOG_OF_ZERO if op.startswith("log") else _ZERO_DIVISOR


def _undefined(op: str) -> Advice:
    if op in ("pure_callback", "io_callback", "ffi_call"):
        return Advice("a NaN from code outside JAX", "Look inside the function that is called.")
    return _DOMAINS.get(op) or Advice(
        f"operands on which {op} is not defined", "Keep them in its domain."
    )


def _overflow(fault: Fault, op: str) -> Advice:
    dtype = fault.birth.value.dtype
    largest = float(ml_dtypes.finfo(dtype).max)
    if op in _EXPONENTIALS:
        return Advice(
            f"an overflow in {op}: {dtype} holds exp(x) only up to x = {np.log(largest):.1f}",
            "Use `jax.nn.softmax`, `logsumexp`, `softplus` or `sigmoid` where one fits, or else "
            "subtract the maximum first.",
        )
    return Advice(
        f"an overflow or a pole in {op}: {dtype} ends at {largest:.3g}",
        "Scale the values down, work with logarithms, or use a wider type.",
    )
