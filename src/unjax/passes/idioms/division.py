"""Recovers `x // n` and `x % n` on integers, for a positive constant `n`.

q = div(x, n); where((sign(x) != 1) & (rem(x, n) != 0), q - 1, q)   ->   x // n
"""

from typing import Any

from unjax.ir import Atom, Const, Eqn
from unjax.passes.algebra import is_number
from unjax.passes.idioms.matcher import Matcher

# An atom, a number, or the name of an operation followed by patterns for its operands.
Pattern = Any


def _matches(matcher: Matcher, atom: Atom, pattern: Pattern) -> bool:
    if isinstance(pattern, int):
        return is_number(atom, pattern)
    if not isinstance(pattern, tuple):
        return bool(atom == pattern)
    eqn = matcher.made_by(atom, pattern[0])
    return eqn is not None and all(
        _matches(matcher, operand, part) for operand, part in zip(eqn.inputs, pattern[1:])
    )


def floored(matcher: Matcher, eqn: Eqn) -> Atom | None:
    """For a select_n that corrects a quotient or a remainder where the dividend is negative."""
    if len(eqn.inputs) != 3 or eqn.output.type.dtype.kind != "i":
        return None
    negative, plain, corrected = eqn.inputs
    source = matcher.made_by(plain, "div") or matcher.made_by(plain, "rem")
    if source is None or not eqn.output.type.dtype.is_native:
        return None
    x, n = source.inputs
    if not isinstance(n, Const) or n.type.shape or n.value <= 0:
        return None
    correction: Pattern
    signs: list[Pattern]
    if source.op == "div":
        correction, signs = ("sub", plain, 1), [("ne", ("sign", x), 1)]
    else:
        correction, signs = ("add", plain, n), [("lt", plain, 0), ("ne", ("lt", plain, 0), 0)]
    tests = [("and", sign, ("ne", ("rem", x, n), 0)) for sign in signs]
    if _matches(matcher, corrected, correction) and any(
        _matches(matcher, negative, test) for test in tests
    ):
        return matcher.builder.emit("floored", x, n, kind=source.op, type=eqn.output.type.plain())
    return None
