"""`Size`, an integer that depends on named sizes, and the questions that can be asked of one.

It stands wherever a shape has an `int`, and has the same arithmetic. Arithmetic that gives a
constant gives an `int`. The functions here take both.

`==` holds if two sizes are proved always equal, so `!=` means that they may differ. `<` and a test
of truth raise `Undecided` unless the answer is the same for all sizes, and so does anything that
needs the number. Code that has not been taught about sizes therefore refuses them.
"""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TYPE_CHECKING, Any, NoReturn

from unjax.errors import CannotExpress
from unjax.ir.sizes import terms
from unjax.ir.sizes.forms import Form, as_text, form_of
from unjax.ir.sizes.periodic import as_one_division
from unjax.ir.sizes.scope import Scope
from unjax.ir.sizes.terms import ONE, Terms

# As a real subclass it would be read as a plain number by `range` and NumPy, without a word.
if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object

_REMEDY = "Trace with a fixed size there, or give `jax.export.symbolic_shape` a constraint."


class Undecided(CannotExpress):
    """The answer depends on the sizes. `wanted` is not negative where a comparison holds."""

    def __init__(self, cause: str, wanted: "Size | None" = None) -> None:
        super().__init__(cause, _REMEDY)
        self.wanted = wanted


class Size(_Integer):
    scope: Scope
    terms: Terms
    samples: tuple[int, ...]
    __array_ufunc__ = None  # So that NumPy's scalars leave the arithmetic to this class.

    def _terms_of(self, other: object) -> Terms | None:
        if isinstance(other, Size):
            return other.terms
        return terms.constant(other.__index__()) if hasattr(other, "__index__") else None

    def __add__(self, other: int) -> int:
        y = self._terms_of(other)
        return NotImplemented if y is None else size_of(terms.add(self.terms, y), self.scope)

    def __sub__(self, other: int) -> int:
        y = self._terms_of(other)
        return NotImplemented if y is None else size_of(terms.add(self.terms, y, -1), self.scope)

    def __mul__(self, other: int) -> int:
        y = self._terms_of(other)
        if y is None or y == ONE:
            return NotImplemented if y is None else self
        return size_of(terms.multiply(self.terms, y), self.scope)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: int) -> int:
        return -self + other

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return maximum(self, -self)

    def __pow__(self, power: Any, modulus: Any = None) -> Any:
        return math.prod([self] * power)

    def __floordiv__(self, other: int) -> int:
        return _quotient(self, other, self.scope)

    def __rfloordiv__(self, other: int) -> int:
        return _quotient(other, self, self.scope)

    def __mod__(self, other: int) -> int:
        return self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Size) or self.samples != other.samples:
            return False
        if self.scope is not other.scope or self.terms == other.terms:
            return self.scope is other.scope
        return _is_zero(terms.add(self.terms, other.terms, -1), self.scope)

    def __hash__(self) -> int:
        return hash(self.samples)

    def __le__(self, other: int) -> bool:
        return _decided(other - self, self, "<=", other)

    def __lt__(self, other: int) -> bool:
        return _decided(other - self - 1, self, "<", other)

    def __ge__(self, other: int) -> bool:
        return _decided(self - other, self, ">=", other)

    def __gt__(self, other: int) -> bool:
        return _decided(self - other - 1, self, ">", other)

    def __bool__(self) -> bool:
        if at_most(1, self) or at_most(self, -1):
            return True
        raise Undecided(f"it is written differently where the size {self} is 0")

    def _needs_number(self, *_: Any) -> NoReturn:
        raise Undecided(f"it needs the size {self} as a fixed number")

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = bit_length = _needs_number

    def __repr__(self) -> str:
        return as_text(self.form)

    def __reduce__(self) -> tuple[Any, ...]:
        return size_of, (self.terms, self.scope)

    @property
    def form(self) -> Form:
        return form_of(self.terms)

    def has(self, *kinds: str) -> bool:
        """Whether it has a factor of one of these kinds, at any depth."""
        return any(factor.kind in kinds for factor in terms.nested_factors(self.terms))

    @property
    def name(self) -> str | None:
        """If it is one of the named sizes itself."""
        return form if isinstance(form := self.form, str) else None


def size_of(x: Terms, scope: Scope) -> int:
    x = as_one_division(x)
    if (number := terms.as_constant(x)) is not None:
        return number
    samples = scope.samples(x)
    if len(set(samples)) == 1 and _is_zero(terms.add(x, ONE, -samples[0]), scope):
        return samples[0]
    size = Size()
    size.scope, size.terms, size.samples = scope, x, samples
    return size


def variable(name: str, scope: Scope) -> int:
    return size_of(terms.named(name), scope)


def terms_of(x: int) -> Terms:
    return x.terms if isinstance(x, Size) else terms.constant(int(x))


def _is_zero(x: Terms, scope: Scope) -> bool:
    return scope.proves(x) and scope.proves(terms.scaled(x, -1))


def _decided(margin: int, *comparison: object) -> bool:
    if at_most(0, margin) or at_most(margin, -1):
        return at_most(0, margin)
    assert isinstance(margin, Size)
    raise Undecided(f"it depends on whether {' '.join(map(str, comparison))}", margin)


def is_fixed(*sizes: object) -> bool:
    return Size not in map(type, sizes)


def at_most(x: int, y: int) -> bool:
    """Whether `x <= y` is proved."""
    size = x if type(x) is Size else y
    if not isinstance(size, Size):
        return x <= y
    count = len(size.samples)
    left, right = (z.samples if isinstance(z, Size) else (z,) * count for z in (x, y))
    if any(a > b for a, b in zip(left, right)):
        return False
    return size.scope.proves(terms.add(terms_of(y), terms_of(x), -1))


def seems_at_most(x: int, y: int) -> bool:
    """Whether `x <= y` for a few choices of sizes. It is a test, and no proof."""
    margin = y - x
    return min(margin.samples if isinstance(margin, Size) else [margin]) >= 0


def in_order(*sizes: int) -> bool:
    """Whether each is proved to be at most the next."""
    return all(map(at_most, sizes, sizes[1:]))


def may_be_empty(shape: Iterable[int]) -> bool:
    return not all(at_most(1, size) for size in shape)


def likely(x: int) -> int:
    """A typical value. It may decide what pays, and never what is right."""
    return x.samples[0] if isinstance(x, Size) else x


def maximum(*sizes: int) -> int:
    return max(sizes) if is_fixed(*sizes) else reduce(lambda x, y: y + _positive(x - y), sizes)


def minimum(*sizes: int) -> int:
    return min(sizes) if is_fixed(*sizes) else reduce(lambda x, y: x - _positive(x - y), sizes)


def scaled_range(factor: int, low: int, high: int) -> tuple[int, int]:
    """The least and the greatest multiple of the numbers from `low` to `high`."""
    x, y = factor * low, factor * high
    if at_most(0, factor) or at_most(factor, 0):
        return (x, y) if at_most(0, factor) else (y, x)
    return minimum(x, y), maximum(x, y)


def count_of(start: int, stop: int, step: int) -> int:
    """`len(range(start, stop, step))`, for a positive step."""
    return maximum((stop - start + step - 1) // step, 0)


def exact_quotient(x: int, y: int) -> int | None:
    """`x / y`, if it is a whole number for all sizes."""
    size = x if type(x) is Size else y
    if not isinstance(size, Size):
        return None if x % y else x // y
    whole, rest = terms.divide(terms_of(x), terms_of(y))
    return None if rest else size_of(whole, size.scope)


def value_at(x: int, values: Mapping[str, int]) -> int:
    return terms.evaluate(x.terms, values) if isinstance(x, Size) else x


def _positive(x: int) -> int:
    if at_most(x, 0) or at_most(0, x):
        return 0 if at_most(x, 0) else x
    assert isinstance(x, Size)
    if x.terms[0][1] < 0:
        return x + _positive(-x)
    common = math.gcd(*(count for _, count in x.terms))
    reduced = tuple((monomial, count // common) for monomial, count in x.terms)
    return common * size_of(terms.applied("positive", reduced), x.scope)


def _quotient(x: int, y: int, scope: Scope) -> int:
    if y == 0:
        raise ZeroDivisionError(f"{x} // 0")
    if at_most(y, -1):
        return -x // -y
    top, bottom = terms_of(x), terms_of(y)
    common = math.gcd(*(count for monomial, count in (*top, *bottom) if monomial), bottom[-1][1])
    top, bottom = (terms.collected((m, n // common) for m, n in z) for z in (top, bottom))
    whole, rest = (size_of(z, scope) for z in terms.divide(top, bottom))
    divisor = size_of(bottom, scope)
    if rest == 0 or is_fixed(rest, divisor):
        return whole + (0 if rest == 0 else rest // divisor)
    if not at_most(1, divisor):
        raise Undecided(f"it divides by the size {y}, which may be 0")
    if is_fixed(divisor) and (inner := _sole_quotient(terms_of(rest))):
        a, b = (size_of(z, scope) for z in inner.operands)
        return whole + (a + (rest - size_of(terms.alone(inner), scope)) * b) // (b * divisor)
    for known in (0, -1):
        if in_order(0, rest - known * divisor, divisor - 1):
            return whole + known
    return whole + size_of(terms.applied("quotient", terms_of(rest), bottom), scope)


def _sole_quotient(x: Terms) -> terms.Factor | None:
    """The quotient by a number, if the rest of the polynomial is a constant."""
    (monomial, count), *others = x
    is_sole = count == 1 and len(monomial) == 1 and not any(m for m, _ in others)
    operands = monomial[0].operands if is_sole else ()
    return monomial[0] if len(operands) == 2 and terms.as_constant(operands[1]) else None
