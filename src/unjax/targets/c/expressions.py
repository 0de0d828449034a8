"""Writes the loop IR's expressions as C, with no more parentheses than a reader needs."""

import re
from collections.abc import Callable
from typing import NamedTuple

from unjax.ir import DType, dtypes
from unjax.ir.sizes import Size, likely
from unjax.ir.sizes.forms import Form, Operation, length_of
from unjax.loops.ir.expr import INDEX, Buffer, Expr
from unjax.targets.c.conversions import literal
from unjax.targets.c.runtime import c_type
from unjax.targets.c.scalars import cost, spell
from unjax.targets.c.sizes import SizeVariables
from unjax.targets.c.wide import involves_double, wide_literal, wide_spelling

_LOOSE, _TEST, _SUM, _PRODUCT, _UNARY, _ATOM = range(6)
_BINDING = {"*": _PRODUCT, "/": _PRODUCT, "%": _PRODUCT, "+": _SUM, "-": _SUM}
_LONGEST_SIZE = 3  # An expression of more numbers and names gets a variable.
_COST_OF_LONG_MATH = range(16, 100)
_INFIX = re.compile(r"\(\{0\} (\S+) \{1\}\)")
_PREFIX = re.compile(r"\((-|\(\w+\))\{0\}\)")
_OPERAND = re.compile(r"([\w)]\(|, )?\{(\d)\}(?=([,)])?)")


class _Text(NamedTuple):
    text: str
    binding: int = _ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def _infix(left: _Text, operator: str, right: _Text) -> _Text:
    if operator in _BINDING:
        binding = _BINDING[operator]
        return _Text(f"{left.at_least(binding)} {operator} {right.at_least(binding + 1)}", binding)
    # Compilers warn of arithmetic inside a bitwise operation without parentheses.
    needed, binding = (_ATOM, _LOOSE) if operator in "&|^" else (_SUM, _TEST)
    return _Text(f"{left.at_least(needed)} {operator} {right.at_least(needed)}", binding)


def _filled(pattern: str, args: list[_Text]) -> _Text:
    if infix := _INFIX.fullmatch(pattern):
        return _infix(args[0], infix[1], args[1])
    if prefix := _PREFIX.fullmatch(pattern):
        return _Text(prefix[1] + args[0].at_least(_ATOM), _UNARY)

    def operand(found: re.Match[str]) -> str:
        is_argument = found[1] and found[3]
        return (found[1] or "") + args[int(found[2])].at_least(_LOOSE if is_argument else _ATOM)

    return _Text(_OPERAND.sub(operand, pattern))


def is_long_math(node: Expr) -> bool:
    """Whether a loop would inline a long polynomial for it, as for `exp` and `sin`."""
    real = node.dtype in (dtypes.F32, dtypes.F64) and node.args
    return bool(real) and cost(node.op, node.dtype) in _COST_OF_LONG_MATH


def _apart(pattern: str) -> str:
    return re.sub(r"^uj_", "uj_apart_", pattern)


def _constant(node: Expr) -> _Text:
    text = literal(node.value, node.dtype)
    negative = re.fullmatch(r"\((-[\w.+-]+)\)", text)
    return _Text(negative[1], _UNARY) if negative else _Text(text)


class Expressions:
    def __init__(
        self,
        name: Callable[[Expr | Buffer], str],
        is_scalar: Callable[[Buffer], bool],
        wide: bool,
        sizes: SizeVariables,
    ) -> None:
        self._sizes = sizes
        self._name = name
        self._is_scalar = is_scalar
        self.index_type = "int64_t" if wide else "int"
        self.in_loop = False
        self.in_simd = False
        self.inlines_math = True  # Otherwise loops call the functions of apart.h.
        self.borrows_double = False  # See wide.py.

    def type(self, dtype: DType) -> str:
        if self.is_wide(dtype):
            return "UJ_WIDE"
        return self.index_type if dtype is INDEX else c_type(dtype)

    def is_wide(self, dtype: DType) -> bool:
        return self.borrows_double and dtype is dtypes.F64

    def __call__(self, node: Expr) -> str:
        return self._text(node).text

    def place(self, node: Expr) -> str:
        """The element that a `read` names."""
        name = self._name(node.buffer)
        return name if self._is_scalar(node.buffer) else f"{name}[{self(node.args[0])}]"

    def operand(self, node: Expr) -> str:
        """Safe inside any expression."""
        return self._text(node).at_least(_ATOM)

    def size(self, size: int) -> str:
        """Safe as an operand of a product."""
        return self._size(size).at_least(_UNARY)

    def bound(self, size: int) -> str:
        return self._size(size).text

    def formula(self, form: Form) -> str:
        """Written out, but for the parts that have a variable already."""
        return self._form(form, lambda x: x is not form and x in self._sizes.derived).text

    def definitions(self) -> list[str]:
        """Those of the variables for sizes that have been written so far, each after its parts."""
        return [
            f"const int64_t {self._name(self._sizes.of(form))} = {self.formula(form)};"
            for form in sorted(self._sizes.derived, key=length_of)
        ]

    def _size(self, size: int) -> _Text:
        form = size.form if isinstance(size, Size) else size
        return self._form(form, lambda x: length_of(x) > _LONGEST_SIZE or x.operator not in "+-*")

    def _form(self, form: Form, is_variable: Callable[[Operation], bool]) -> _Text:
        if isinstance(form, int):
            return _Text(str(form), _UNARY if form < 0 else _ATOM)
        if isinstance(form, str) or is_variable(form):
            return _Text(self._name(self._sizes.of(form)))
        left, right = (self._form(x, is_variable) for x in (form.left, form.right))
        if form.operator in ("max", "min"):
            return _Text(f"uj_{form.operator}_i64({left.text}, {right.text})")
        if form.operator in "+-*" or self._sizes.is_natural(form.left):
            return _infix(left, form.operator[0], right)
        function = "uj_size_mod" if form.operator == "%" else "uj_size_div"
        return _Text(f"{function}({left.text}, {right.text})")

    def _text(self, node: Expr) -> _Text:
        if node.op == "const" and self.is_wide(node.dtype):
            return _Text(wide_literal(node.value))
        if node.op == "const":
            return self._size(node.attr) if node.dtype is INDEX else _constant(node)
        if node.op == "symbol":
            return _Text(self._name(node))
        if node.op == "affine":
            return self._sum(*node.terms())
        if node.op in ("negative", "zero"):
            return self._test(node)
        args = [self._text(arg) for arg in node.args]
        match node.op:
            case "read":
                if node.dtype is dtypes.BOOL and self.in_simd and not self._is_scalar(node.buffer):
                    # Compilers vectorise loads of bytes, but not those of `bool`.
                    bytes = f"((const uint8_t *){self._name(node.buffer)})"
                    return _Text(f"{bytes}[{args[0].text}] != 0", _TEST)
                return _Text(self.place(node))
            case "pick":
                return _Text(f"{args[1].text}[{args[0].text}]")
            case "table":
                return self._table(node, args)
            case "select":
                return self._select(node, args)
            case "quotient" | "remainder":
                return _infix(args[0], "/" if node.op == "quotient" else "%", self._size(node.attr))
            case "least" | "greatest":
                function = "min" if node.op == "least" else "max"
                bits = 32 if self.index_type == "int" else 64
                return _Text(f"uj_{function}_i{bits}({args[0].text}, {args[1].text})")
            case "to_index" | "from_index":
                return _Text(f"({self.type(node.dtype)}){args[0].at_least(_ATOM)}", _UNARY)
        types = [arg.dtype for arg in node.args]
        pattern = spell(node.op, types, node.dtype, dict(node.attr), self.in_loop)
        if not self.inlines_math and is_long_math(node):
            pattern = _apart(pattern)
        if self.borrows_double and involves_double(node):
            pattern = wide_spelling(node, pattern)
        return _filled(pattern, args)

    def _table(self, node: Expr, args: list[_Text]) -> _Text:
        """Between braces C++ does not narrow the type that arithmetic on integers gives."""
        cast = f"({self.type(node.dtype)})"
        is_promoted = node.dtype.numpy.itemsize < 4 or node.dtype is INDEX
        items = (
            cast + text.at_least(_UNARY) if is_promoted and x.op != "const" else text.text
            for x, text in zip(node.args, args)
        )
        return _Text(f"{{{', '.join(items)}}}")

    def _select(self, node: Expr, args: list[_Text]) -> _Text:
        test, yes, no = args
        blend = self.in_simd and any(arg.op != "const" for arg in node.args[1:])
        pattern = spell("select_n", [dtypes.BOOL, node.dtype, node.dtype], node.dtype, {}, blend)
        if "?" not in pattern:
            if self.is_wide(node.dtype):
                pattern = wide_spelling(node, pattern)
            return _filled(pattern, [test, no, yes])
        return _Text(f"{test.at_least(_TEST)} ? {yes.at_least(_SUM)} : {no.at_least(_SUM)}", _LOOSE)

    def _sum(self, terms: list[tuple[int, Expr]], offset: int) -> _Text:
        parts = []
        for n, x in terms:
            sign = -1 if likely(n) < 0 else 1
            part = self._text(x)
            parts.append((sign, part if n == sign else _infix(part, "*", self._size(n * sign))))
        if offset != 0 or not terms:
            sign = -1 if likely(offset) < 0 else 1
            parts.append((sign, self._size(offset * sign)))
        parts.sort(key=lambda part: part[0] < 0)
        sign, total = parts[0]
        if sign < 0:
            total = _Text(f"-{total.at_least(_PRODUCT)}", _SUM)
        for sign, part in parts[1:]:
            total = _infix(total, "-" if sign < 0 else "+", part)
        return total

    def _test(self, node: Expr) -> _Text:
        """`i - j < 0` as `i < j`."""
        terms, offset = node.args[0].terms()
        left = [(n, x) for n, x in terms if likely(n) >= 0]
        right = [(-n, x) for n, x in terms if likely(n) < 0]
        if not left:
            operator = ">" if node.op == "negative" else "=="
            return _infix(self._sum(right, 0), operator, self._sum([], offset))
        operator = "<" if node.op == "negative" else "=="
        return _infix(self._sum(left, 0), operator, self._sum(right, -offset))
