"""Finds a BLAS in an installed package, such as SciPy, for large matrix products to call."""

import ctypes
import importlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

from unjax.ir import DType, dtypes
from unjax.targets.c.runtime import instances

_ROUTINES = {dtypes.F32: "sgemm", dtypes.F64: "dgemm"}
_WITH_32_BIT_SIZES = b"void (char *, char *, int *, "


@cache
def find_blas() -> dict[DType, int]:
    """The address of the Fortran product of each type; empty if no package has them."""
    # SciPy comes first: importing the other would put its symbols in front of SciPy's own.
    for find in (_in_scipy, _in_openblas32):
        try:
            return {dtype: find(name) for dtype, name in _ROUTINES.items()}
        except (ImportError, OSError, AttributeError, LookupError):
            continue
    return {}


def adapter_source() -> str:
    """C that must stand before the program, so that its CBLAS calls go through pointers."""
    return "\n".join(["#define UNJAX_CBLAS", *instances("fortran_blas.h", list(_ROUTINES))])


def connect(library: ctypes.CDLL) -> None:
    for dtype, address in find_blas().items():
        ctypes.c_void_p.in_dll(library, f"unjax_gemm_{dtype.short}").value = address


def _in_scipy(name: str) -> int:
    capsule = importlib.import_module("scipy.linalg.cython_blas").__pyx_capi__[name]
    signature_of: Callable[[object], bytes] = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    address_of: Callable[[object, bytes], int] = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    if not signature_of(capsule).startswith(_WITH_32_BIT_SIZES):
        raise LookupError(f"this SciPy's {name} takes sizes of another width")
    return address_of(capsule, signature_of(capsule))


def _in_openblas32(name: str) -> int:
    package = importlib.import_module("scipy_openblas32")
    library = ctypes.CDLL(str(Path(package.get_lib_dir(), package.get_library(fullname=True))))
    return ctypes.cast(library[f"scipy_{name}_"], ctypes.c_void_p).value or 0
