"""Makes names from a program into valid C identifiers, and text into safe comments.

No text from a program reaches the output except through here.
"""

import re

from unjax.source.names import Namer

_KEYWORDS = """
alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t
char32_t class co_await co_return co_yield compl complex concept const const_cast consteval
constexpr constinit continue decltype default delete do double dynamic_cast else enum explicit
export extern false float for friend goto if imaginary inline int long main mutable namespace new
noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast
requires restrict return short signed sizeof static static_assert static_cast std struct switch
template this thread_local throw true try typedef typeid typename typeof typeof_unqual union
unsigned using virtual void volatile while xor xor_eq errno i386 linux math_errhandling offsetof
signgam stderr stdin stdout unix unjax_entry
"""
# Each also with `f` and `l` after it, and many with `c` before it.
_MATH = """
abs acos acosh arg asin asinh atan atan2 atanh cbrt ceil conj copysign cos cosh erf erfc exp exp2
exp10 expm1 fabs fdim floor fma fmax fmin fmod frexp hypot ilogb imag ldexp llrint llround log
log10 log1p log2 logb lrint lround modf nan nearbyint nextafter pow proj real remainder rint round
scalbn sin sinh sqrt tan tanh trunc
"""
_CALLED = "fpclassify isfinite isinf isnan isnormal signbit memcmp memcpy memmove memset"
# Functions of libc. A variable may hide these, but a function that is linked may not replace them.
_LIBC = """
abort access alloca atof atoi bcmp bcopy bind bsearch bzero calloc clock close connect div drem
exit ffs finite fork free gamma getc index j0 j1 jn kill labs lgamma link listen malloc open pause
pipe poll pow10 printf putc puts qsort raise rand random read realloc recv remove remquo rename
rewind rindex roundeven scalb select send signal significand sincos sleep socket stat strcat
strchr strcmp strcpy strlen sync system tgamma time times truncate wait write y0 y1 yn
"""
_RESERVED = frozenset(
    [*_KEYWORDS.split(), *_CALLED.split()]
    + [f"{c}{name}{width}" for name in _MATH.split() for c in ("", "c") for width in ("", "f", "l")]
)
_MACRO = re.compile(
    r"(FLT|L?DBL|FP|M|MATH|HUGE|SIG|WCHAR|WINT|PTRDIFF|DECIMAL)_\w+|\w+_(MAX|MIN|WIDTH|C)"
    r"|CMPLX[FL]?|HUGE|I|INFINITY|MAXFLOAT|NAN|NULL"
)
_LONGEST = 48
_LINKED = frozenset(f"{name}{width}" for name in _LIBC.split() for width in ("", "f", "l"))


def _plain(hint: str, default: str, whole: bool = False) -> str:
    """Lower case, as macros are not; and clear of what the runtime and the standard reserve."""
    name = (
        "_".join(re.findall("[a-z0-9]+", hint.lower()))[: None if whole else _LONGEST].strip("_")
        or default
    )
    if name[0].isdigit() or name.startswith(("uj_", "omp_", "cblas_", "scipy_")):
        name = f"{default}_{name}"
    is_type = re.fullmatch(r"(u?int\w*|size|ptrdiff|float|double|wchar|max_align|locale)_t", name)
    return f"{name}_" if name in _RESERVED or is_type else name


def is_cut(hint: str) -> bool:
    return _plain(hint, "x") != _plain(hint, "x", whole=True)


def function_name(hint: str) -> str:
    """The program's own name, with its capitals, wherever C allows that."""
    name = _plain(hint, "function")
    if name == hint.lower() and hint.isascii() and not _MACRO.fullmatch(hint):
        name = hint
    return f"{name}_" if name in _LINKED else name


class Names:
    """Hands out the identifiers of one function."""

    def __init__(self, *taken: str) -> None:
        self._namer = Namer([*taken, *_RESERVED])

    def fresh(self, hint: str, default: str = "x", whole: bool = False) -> str:
        """Unless it is wanted `whole`, a long hint is cut short."""
        return self._namer.fresh(_plain(hint, default, whole))


def string_literal(text: str) -> str:
    """Its bytes in UTF-8, with all but the plainest as octal escapes."""
    escaped = re.sub(rb"[^\w .,:()\[\]-]", lambda match: b"\\%03o" % ord(match[0]), text.encode())
    return f'"{escaped.decode()}"'


def commentary(text: str) -> str:
    """Text that cannot end a comment, continue its line, or draw a warning."""
    printable = "".join(c if " " <= c <= "~" and c != "\\" else " " for c in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)
