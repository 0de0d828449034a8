"""Embeds the definitions from `runtime/c` that a C text uses, and no others.

A header is a series of definitions, set apart by blank lines, with names that start `uj_` or `UJ_`.
A generic header is written once for several element types. In it, `uj_max_T` stands for
`uj_max_f32` and so on, and the words of `_placeholders` stand for types and their limits.
"""

import re
import zlib
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import resources

from unjax.ir import DType, dtypes

_INTEGERS = [kind(bits) for kind in (dtypes.signed, dtypes.unsigned) for bits in (8, 16, 32, 64)]
_REALS = [dtypes.F32, dtypes.F64]
_COMPLEX = [dtypes.C64, dtypes.C128]

# Each header, with the types that it is generic over.
HEADERS: dict[str, list[DType]] = {
    "base.h": [],
    "chip.h": [],
    "threads.h": [],
    "integer.h": _INTEGERS,
    "long.h": [dtypes.I64, dtypes.U64],
    "sizes.h": [],
    "real.h": _REALS,
    "single.h": [],
    "double.h": [],
    "lanewise.h": _REALS,
    "scalar.h": _REALS,
    "apart.h": _REALS,
    "narrow.h": [],
    "pair.h": [],
    "wide.h": [],
    "complex.h": _COMPLEX,
    "transpose.h": _REALS + _COMPLEX,
    "vector.h": _REALS,
    "product.h": _REALS,
    "sort.h": [],
    "safetensors.h": [],
    "select.h": _INTEGERS[4:],
    "fft.h": _COMPLEX,
    "linalg.h": _REALS + _COMPLEX,
    "spectral.h": _REALS + _COMPLEX,
    "blocked.h": _REALS,
    "lapack.h": _REALS,
}

_STANDARD_HEADERS = ("float.h", "math.h", "stdbool.h", "stddef.h", "stdint.h", "string.h")
_COMPLEX_HEADER = """\
#if !defined(__cplusplus)
#include <complex.h>
#undef I
#undef complex
#endif
"""
_OPENING = """\
#if defined(__cplusplus)
#define restrict __restrict
extern "C" {
#endif
"""
_CLOSING = "#if defined(__cplusplus)\n}\n#endif\n"
_OWN_NAMES = """\
/* The routines get names of their own, so that outputs can share a translation unit. */
#undef UJ_OWN
#define UJ_OWN(name) uj_##name##_in_{}
"""
_QUIET_WARNINGS = """\
/* A program may well compare a value with itself, or an unsigned one with zero. It joins
   conditions with & and |, which do not branch. */
#if defined(__GNUC__)
#pragma GCC diagnostic ignored "-Wtautological-compare"
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wunknown-pragmas" /* OpenMP is optional. */
#endif
#if defined(__clang__)
#pragma GCC diagnostic ignored "-Wpass-failed" /* `omp simd` is only a hint. */
#if __has_warning("-Wbitwise-instead-of-logical")
#pragma GCC diagnostic ignored "-Wbitwise-instead-of-logical"
#endif
#endif
"""
_DOUBLE_CONSTANTS = """\
#if defined(__cplusplus)
static_assert(sizeof(1.0) == 8, "Single-precision constants give wrong results here.");
#elif defined(__GNUC__)
_Static_assert(sizeof(1.0) == 8, "Single-precision constants give wrong results here.");
#endif
"""

_FLOATING = re.compile(r"\b(?:float|double)\b|\b\d+\.\d")
_NAME = re.compile(r"\b(?:uj|UJ)_\w+")
_COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
_DEFINED = re.compile(
    r"^(?:#define (\w+)|(?:static|UJ_[A-Z_]+) [^(=]*?(\w+)[(\[]"
    r"|(?:typedef .*|\}) (uj_\w+).*;$)",
    re.MULTILINE,
)


def c_type(dtype: DType) -> str:
    """The C type of one element. Types that C lacks are typedefs, see `typedefs`."""
    if dtype in _INTEGERS:
        return f"{dtype.name}_t"
    if dtype.kind in "b0tk":
        return "uint32_t" if dtype.kind == "k" else "bool"
    return {dtypes.F32: "float", dtypes.F64: "double"}.get(dtype, f"uj_{dtype.short}")


def typedefs(used: Iterable[DType]) -> str:
    """The typedefs that `c_type` needs for these types. C11 and C++ allow repeating them."""
    names = sorted({c_type(dtype) for dtype in used})
    return "".join(f"{definitions()[name]}\n" for name in names if name.startswith("uj_"))


def link(text: str, owner: str = "") -> str:
    """The includes and definitions that must stand before `text`.

    The routines are named after `owner`, an identifier, or else after a digest of the text.
    """
    parts: dict[str, None] = {}
    seen: set[str] = set()

    def add(source: str) -> None:
        for name in _NAME.findall(_COMMENT.sub("", source)):
            if name not in seen and name in definitions():
                seen.add(name)
                add(definitions()[name])
                parts[definitions()[name]] = None

    add(text)
    includes = "".join(f"#include <{header}>\n" for header in _STANDARD_HEADERS)
    if any("_Complex" in part or "__builtin_complex" in part for part in parts):
        includes += _COMPLEX_HEADER
    guards = list(_guards(_COMMENT.sub("", "".join([text, *parts]))))
    names = _own_names("\n".join([*guards, *parts]), owner or f"{zlib.crc32(text.encode()):08x}")
    routines = (f"{part}\n" for part in parts)
    return "\n".join([includes, names, _OPENING, *guards, _QUIET_WARNINGS, *routines, _CLOSING])


def headers_called(text: str) -> set[str]:
    """Those that define the functions that a text calls itself."""
    return {_headers()[x] for x in re.findall(r"\b(uj_\w+)\(", text)}


def _own_names(code: str, owner: str) -> str:
    """Macros and plain typedefs may be defined twice. Each other name gets the owner's added."""
    code = _COMMENT.sub("", code)
    shared = set(re.findall(r"^typedef [\w ]+ uj_(\w+);", code, re.MULTILINE))
    names = [x for x in dict.fromkeys(re.findall(r"\buj_(\w+)", code)) if x not in shared]
    return _OWN_NAMES.format(owner) + "".join(f"#define uj_{x} UJ_OWN({x})\n" for x in names)


def _guards(code: str) -> Iterator[str]:
    """What stops the build under flags that would change this code's results."""
    if _FLOATING.search(code):
        yield _read("guards.h")
    if re.search(r"\bdouble\b", code):
        yield _DOUBLE_CONSTANTS


@cache
def definitions() -> dict[str, str]:
    """The source of everything that the runtime offers, by name."""
    found = {
        c_type(dtype): f"typedef {_storage(dtype)} {c_type(dtype)};"
        for dtype in dtypes.ALL
        if c_type(dtype).startswith("uj_")
    }
    for header, types in HEADERS.items():
        for instance in instances(header, types):
            found.update(_split(instance))
    return found


@cache
def _headers() -> dict[str, str]:
    return {
        name: header
        for header, types in HEADERS.items()
        for instance in instances(header, types)
        for name, _ in _split(instance)
    }


def instances(header: str, types: Iterable[DType]) -> list[str]:
    """The text of a header for each of these types; with none, as it stands."""
    text = _read(header)
    return [_instantiate(text, dtype) for dtype in types] or [text]


@cache
def _read(header: str) -> str:
    return resources.files("unjax.runtime.c").joinpath(header).read_text(encoding="utf-8")


def _storage(dtype: DType) -> str:
    if dtype.kind == "c":
        return f"{c_type(dtypes.real_part(dtype))} _Complex"
    return f"uint{8 * dtype.numpy.itemsize}_t"


def _split(header: str) -> Iterator[tuple[str, str]]:
    for part in re.split(r"\n\n(?=\S)", header.strip()):
        for groups in _DEFINED.findall(part):
            yield "".join(groups), part


def _instantiate(text: str, dtype: DType) -> str:
    real = dtypes.real_part(dtype)
    words = _placeholders(dtype)
    suffixes = {"T": dtype.short, "R": real.short}
    text = re.sub(r"\bLIBM\((\w+)\)", r"\1f" if real.bits == 32 else r"\1", text)
    text = re.sub(r"\bCBLAS\((\w+)\)", r"cblas_s\1" if real.bits == 32 else r"cblas_d\1", text)
    text = re.sub(r"\bLAPACK\((\w+)\)", r"s\1_" if real.bits == 32 else r"d\1_", text)
    text = text.replace("CMPLX_T", "CMPLXF" if real.bits == 32 else "CMPLX")
    text = re.sub(r"(?<=\w_)[TR]\b", lambda match: suffixes[match[0]], text)
    return re.sub(rf"\b(?:{'|'.join(words)})\b", lambda match: words[match[0]], text)


def _placeholders(dtype: DType) -> dict[str, str]:
    real = dtypes.real_part(dtype)
    words = {
        "T": c_type(dtype),
        "R": c_type(real),
        "U": f"uint{real.bits}_t",
        "S": f"int{real.bits}_t",
        "W": f"uint{max(real.bits, 32)}_t",  # Narrower types are promoted to int, which overflows.
        "T_BITS": str(dtype.bits),
    }
    if dtype.is_integer:
        signed = dtype.kind == "i"
        return words | {
            "T_SIGNED": "true" if signed else "false",
            "T_MIN": f"{dtype.name.upper()}_MIN" if signed else "0",
            "T_MAX": f"{dtype.name.upper()}_MAX",
        }
    prefix, mantissa = ("FLT", "23") if real.bits == 32 else ("DBL", "52")
    return words | {
        "R_MANTISSA": mantissa,
        "R_TINY": f"{prefix}_MIN",
        "R_HUGE": f"{prefix}_MAX",
        "R_EPSILON": f"{prefix}_EPSILON",
    }
