"""Finds a BLAS and a LAPACK in an installed package, such as SciPy, for large matrices."""

import ctypes
import importlib
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from unjax.ir import DType, dtypes
from unjax.targets.c.runtime import instances

_PRODUCTS = {dtypes.F32: "sgemm", dtypes.F64: "dgemm"}
_FACTORIZATIONS = [x + y for x in "sd" for y in ("syevd", "gesdd", "geqrf", "orgqr")]
_WITH_32_BIT_SIZES = re.compile(rb"void \((char \*, )*int \*, ")


@cache
def find_blas() -> dict[DType, int]:
    """The address of the Fortran product of each type; empty if no package has them."""
    return dict(zip(_PRODUCTS, _addresses("blas", _PRODUCTS.values())))


@cache
def find_lapack() -> dict[str, int]:
    """The address of each Fortran routine that `lapack.h` calls; empty if no package has them."""
    return dict(zip(_FACTORIZATIONS, _addresses("lapack", _FACTORIZATIONS)))


class Loan(NamedTuple):
    """What a library needs in order to call the routines of a package."""

    source: str  # It stands before the program, so that the calls go through pointers.
    pointers: Mapping[str, int]

    def connect(self, library: ctypes.CDLL) -> None:
        for name, address in self.pointers.items():
            ctypes.c_void_p.in_dll(library, name).value = address


def loans_for(source: str, flags: Sequence[str]) -> list[Loan]:
    """For the libraries that the source can use, and that the user does not link already."""

    def is_wanted(macro: str) -> bool:
        return macro in source and not any(macro in flag for flag in flags)

    loans = []
    if is_wanted("UNJAX_CBLAS") and (products := find_blas()):
        text = "\n".join(["#define UNJAX_CBLAS", *instances("fortran_blas.h", list(_PRODUCTS))])
        loans.append(Loan(text, {f"unjax_gemm_{x.short}": at for x, at in products.items()}))
    if is_wanted("UNJAX_LAPACK") and (routines := find_lapack()):
        used = {name: at for name, at in routines.items() if f"void {name}_(" in source}
        macros = "".join(f"#define {name}_ (*unjax_{name})\n" for name in used)
        loans.append(Loan(f"#define UNJAX_LAPACK\n{macros}", {f"unjax_{x}": used[x] for x in used}))
    return loans


def _addresses(library: str, names: Collection[str]) -> list[int]:
    # SciPy comes first: importing the other would put its symbols in front of SciPy's own.
    for find in (partial(_in_scipy, library), _in_openblas32):
        try:
            return list(map(find, names))
        except (ImportError, OSError, AttributeError, LookupError):
            continue
    return []


def _in_scipy(library: str, name: str) -> int:
    capsule = importlib.import_module(f"scipy.linalg.cython_{library}").__pyx_capi__[name]
    signature_of: Callable[[object], bytes] = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    address_of: Callable[[object, bytes], int] = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    if not _WITH_32_BIT_SIZES.match(signature_of(capsule)):
        raise LookupError(f"this SciPy's {name} takes sizes of another width")
    return address_of(capsule, signature_of(capsule))


def _in_openblas32(name: str) -> int:
    package = importlib.import_module("scipy_openblas32")
    library = ctypes.CDLL(str(Path(package.get_lib_dir(), package.get_library(fullname=True))))
    return ctypes.cast(library[f"scipy_{name}_"], ctypes.c_void_p).value or 0
