"""Python expressions as trees, which add parentheses where they are needed.

There is no node for raw text: names are checked to be identifiers, operators come from a closed
table, and numbers and strings are printed afresh. So no input can become code. Each node holds its
one-line text, which makes printing free of recursion.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np

from unjax.source.names import is_identifier

LAMBDA, CONDITIONAL, NOT, COMPARISON, UNARY, POWER, ATOM = 0, 1, 4, 5, 12, 13, 14
_BINARY = {
    "or": 2,
    "and": 3,
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">=", "is", "is not", "in"), COMPARISON),
    "|": 6,
    "^": 7,
    "&": 8,
    **dict.fromkeys(("<<", ">>"), 9),
    **dict.fromkeys(("+", "-"), 10),
    **dict.fromkeys(("*", "/", "//", "%", "@"), 11),
    "**": POWER,
}
_BITWISE = range(6, 10)


class Expr:
    __slots__ = ("precedence", "text")
    text: str
    precedence: int

    def attr(self, name: str) -> "Expr":
        return Attribute(self, name)

    def __call__(self, /, *args: "Expr", **keywords: "Expr | None") -> "Expr":
        """A call. Keywords that are None are left out."""
        named = [keyword(key, value) for key, value in keywords.items() if value is not None]
        return Bracketed(self, "()", [*args, *named])

    def index(self, *items: "Expr") -> "Expr":
        return Bracketed(self, "[]", items or [tuple_of([])])

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.text}>"


def _checked(name: str) -> str:
    if not is_identifier(name):
        raise ValueError(f"{name!r} is not an identifier")
    return name


class Name(Expr):
    __slots__ = ()

    def __init__(self, name: str) -> None:
        self.text, self.precedence = _checked(name), ATOM


def _float_text(value: float) -> str:
    """The digits of `repr`, written as `1e-5` and `1e9` rather than `1e-05` and `1000000000.0`."""
    text = repr(value)
    if "e" not in text and not text.endswith("00000.0"):
        return text
    return np.format_float_scientific(value, trim="-", exp_digits=1).replace("+", "")


class Constant(Expr):
    """None, `...`, a boolean, a finite number or a string."""

    __slots__ = ("value",)

    def __init__(self, value: object) -> None:
        self.value, self.precedence = value, ATOM
        if type(value) is str:
            self.text = quoted(value)
        elif value is None or value is ... or type(value) is bool:
            self.text = "..." if value is ... else repr(value)
        elif type(value) is int or (type(value) is float and math.isfinite(value)):
            self.text = _float_text(value) if type(value) is float else repr(value)
            self.precedence = UNARY if self.text[0] == "-" else ATOM
        elif type(value) is complex and repr(value)[0].isdigit():
            self.text = repr(value)
        else:
            raise ValueError(f"{value!r} has no literal")


def quoted(text: str) -> str:
    escaped = "".join(c if c.isprintable() and c != "\\" else ascii(c)[1:-1] for c in text)
    return '"' + escaped.replace('"', '\\"') + '"'


class Attribute(Expr):
    __slots__ = ("name", "owner")

    def __init__(self, owner: Expr, name: str) -> None:
        self.owner = parenthesized(owner) if isinstance(owner, Constant) else _tight(owner, ATOM)
        self.name = _checked(name)
        self.text, self.precedence = f"{self.owner.text}.{name}", ATOM


class Bracketed(Expr):
    """A call or a subscript of `owner`; with no owner, a display or plain parentheses."""

    __slots__ = ("brackets", "comma", "items", "owner")

    def __init__(
        self, owner: Expr | None, brackets: str, items: Sequence[Expr], comma: bool = False
    ) -> None:
        if brackets not in ("()", "[]", "{}"):
            raise ValueError(f"{brackets!r} are not brackets")
        self.owner = None if owner is None else _tight(owner, ATOM)
        self.brackets, self.items, self.comma = brackets, items, comma  # `comma` makes a 1-tuple.
        head = "" if self.owner is None else self.owner.text
        self.text, self.precedence = f"{head}{brackets[0]}{self.inside}{brackets[1]}", ATOM

    @property
    def inside(self) -> str:
        return ", ".join([item.text for item in self.items]) + "," * self.comma

    @property
    def is_tuple(self) -> bool:
        return self.owner is None and self.brackets == "()" and (self.comma or len(self.items) != 1)


class Element(Bracketed):
    """`container[key]`. `length` is that of a tuple or a list."""

    __slots__ = ("container", "key", "length")

    def __init__(self, container: Expr, key: Expr, length: int | None) -> None:
        super().__init__(container, "[]", [key])
        self.container, self.key, self.length = container, key, length


class Binary(Expr):
    __slots__ = ("left", "operator", "right")
    operator: str

    def __init__(self, left: Expr, operator: str, right: Expr) -> None:
        level = _BINARY[operator]
        if level in _BITWISE:
            # Few people remember how these bind, so other operators inside them are bracketed.
            same = isinstance(left, Binary) and left.operator == operator
            left, right = left if same else _tight(left, UNARY), _tight(right, UNARY)
        else:
            left = _tight(left, level + (level in (COMPARISON, POWER)))
            right = _tight(right, UNARY if level == POWER else level + 1)
        self.left, self.operator, self.right, self.precedence = left, operator, right, level
        hugs = level == POWER and type(left) is Name and type(right) is Constant
        self.text = f"{left.text}**{right.text}" if hugs else f"{left.text} {operator} {right.text}"


class Prefixed(Expr):
    """An operand behind a short prefix, as in `-x`, `*x`, `key=x` and `lambda a: x`."""

    __slots__ = ("operand", "prefix")

    def __init__(self, prefix: "_Prefix", operand: Expr, precedence: int) -> None:
        self.prefix, self.operand = prefix, operand
        self.text, self.precedence = prefix + operand.text, precedence

    def around(self, operand: Expr) -> "Prefixed":
        binds_tightly = self.prefix in ("-", "~", "not ", "*", "**")
        operand = _tight(operand, min(self.operand.precedence, ATOM)) if binds_tightly else operand
        return Prefixed(self.prefix, operand, self.precedence)


class _Prefix(str):
    """Text that a function of this module put together from checked parts."""


class Slice(Expr):
    __slots__ = ("bounds",)

    def __init__(
        self, start: Expr | None = None, stop: Expr | None = None, step: Expr | None = None
    ) -> None:
        parts = [start, stop] + [step] * (step is not None)
        self.text = ":".join("" if x is None else _tight(x, CONDITIONAL + 1).text for x in parts)
        self.bounds, self.precedence = (start, stop, step), LAMBDA


class Window(Slice):
    """A slice at known positions of an axis. Its bounds are written as briefly as they can be."""

    __slots__ = ("size", "span")

    def __init__(self, start: int, stop: int, step: int, size: int) -> None:
        from_end = stop - size if size - stop <= 3 < stop else stop
        super().__init__(
            Constant(start) if start else None,
            Constant(from_end) if stop < size else None,
            Constant(step) if step > 1 else None,
        )
        self.span, self.size = (start, stop, step), size


class Formatted(Expr):
    """An f-string with one field, whose expression has no string in it."""

    __slots__ = ("after", "before", "value")

    def __init__(self, before: str, value: Expr, after: str) -> None:
        self.before, self.value, self.after, self.precedence = before, value, after, ATOM
        left, right = (quoted(x).replace("{", "{{").replace("}", "}}") for x in (before, after))
        self.text = f"f{left[:-1]}{{{_tight(value, CONDITIONAL + 1).text}}}{right[1:]}"


class Comprehension(Expr):
    """`item for target in iterable`, to stand alone between brackets."""

    __slots__ = ("item", "iterable", "target")

    def __init__(self, item: Expr, target: Expr, iterable: Expr) -> None:
        self.item, self.target, self.iterable = item, target, _tight(iterable, CONDITIONAL + 1)
        self.text, self.precedence = f"{item.text} {self.clause}{self.iterable.text}", LAMBDA

    @property
    def clause(self) -> str:
        return f"for {bare(self.target)} in "


class Conditional(Expr):
    __slots__ = ("otherwise", "test", "then")

    def __init__(self, test: Expr, then: Expr, otherwise: Expr) -> None:
        self.test, self.then = _tight(test, CONDITIONAL + 1), _tight(then, CONDITIONAL + 1)
        self.otherwise, self.precedence = _tight(otherwise, CONDITIONAL), CONDITIONAL
        self.text = f"{self.then.text} if {self.test.text} else {self.otherwise.text}"


def bare(expr: Expr) -> str:
    """A tuple of several items needs no parentheses at the top of a statement."""
    several = isinstance(expr, Bracketed) and expr.is_tuple and len(expr.items) > 1
    return expr.text[1:-1] if several else expr.text


def parenthesized(expr: Expr) -> Expr:
    return Bracketed(None, "()", [expr])


def _tight(expr: Expr, level: int) -> Expr:
    return expr if expr.precedence >= level else parenthesized(expr)


def unary(operator: str, operand: Expr) -> Expr:
    if operator == "not":
        return Prefixed(_Prefix("not "), _tight(operand, NOT), NOT)
    if operator not in ("-", "~"):
        raise ValueError(f"{operator!r} is not a unary operator")
    return Prefixed(_Prefix(operator), _tight(operand, ATOM), UNARY)


def keyword(name: str, value: Expr) -> Expr:
    return Prefixed(_Prefix(_checked(name) + "="), value, LAMBDA)


def starred(value: Expr, double: bool = False) -> Expr:
    return Prefixed(_Prefix("**" if double else "*"), _tight(value, ATOM), LAMBDA)


def lambda_of(params: Sequence[Expr], body: Expr) -> Expr:
    head = f"lambda {', '.join(param.text for param in params)}: " if params else "lambda: "
    return Prefixed(_Prefix(head), body, LAMBDA)


def tuple_of(items: Iterable[Expr]) -> Expr:
    listed = list(items)
    return Bracketed(None, "()", listed, comma=len(listed) == 1)


def list_of(items: Iterable[Expr]) -> Expr:
    return Bracketed(None, "[]", list(items))


def set_of(items: Sequence[Expr]) -> Expr:
    if not items:
        raise ValueError("an empty set has no display")
    return Bracketed(None, "{}", items)


def entry(key: Expr, value: Expr) -> Expr:
    return Prefixed(_Prefix(f"{key.text}: "), value, LAMBDA)


def dict_of(pairs: Iterable[tuple[Expr, Expr]]) -> Expr:
    return Bracketed(None, "{}", [entry(key, value) for key, value in pairs])


def arrays_of(items: Sequence[Expr]) -> Expr:
    """A list of these, or any sequence that holds them: `[a[0], a[1], a[2], b]` is `[*a, b]`."""

    def run_of(numbered: tuple[int, Expr]) -> object:
        position, item = numbered
        if isinstance(item, Element) and item.length and isinstance(item.key, Constant):
            return item.container.text, item.key.value - position  # type: ignore[operator]
        return position

    listed: list[Expr] = []
    for _, group in groupby(enumerate(items), run_of):
        first, *others = (item for _, item in group)
        if not isinstance(first, Element) or len(others) < 2:
            listed += [first, *others]
            continue
        start, count, length = int(first.key.text), 1 + len(others), first.length or 0
        part = first.container.index(Window(start, start + count, 1, length))
        if count == len(items):
            return first.container if count == length else part
        listed.append(starred(first.container if count == length else part))
    return list_of(listed)


def packed(items: Sequence[Expr]) -> Expr:
    """One value bare, and any other number of them as a tuple."""
    return items[0] if len(items) == 1 else tuple_of(items)


def has_new_axes(expr: Expr) -> bool:
    return isinstance(expr, Bracketed) and expr.brackets == "[]" and NONE in expr.items


def without_leading_axes(expr: Expr) -> Expr:
    """`b` for `b[None, :]`."""
    if not isinstance(expr, Bracketed) or expr.owner is None or not has_new_axes(expr):
        return expr
    items = list(expr.items)
    if any(item is not NONE and item is not WHOLE for item in items):
        return expr
    while items and items[0] is NONE:
        items.pop(0)
    if NONE in items:
        return expr.owner.index(*items)
    owner = expr.owner
    grouped = isinstance(owner, Bracketed) and owner.owner is None and not owner.is_tuple
    return owner.items[0] if isinstance(owner, Bracketed) and grouped else owner


class _KeywordsFollow(Expr):
    __slots__ = ()

    def __init__(self) -> None:
        self.text, self.precedence = "*", LAMBDA


NONE, TRUE, FALSE, ELLIPSIS = map(Constant, (None, True, False, ...))
WHOLE = Slice()
UNUSED = Name("_")
KEYWORDS_FOLLOW = _KeywordsFollow()  # The bare `*` of a signature.
