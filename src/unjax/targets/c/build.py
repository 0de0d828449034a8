"""From C source to a loaded library."""

import ctypes
import importlib.util
import os
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from unjax.targets.c.cache import cached
from unjax.targets.c.toolchain import (
    BASE_FLAGS,
    OPTIONAL_FLAGS,
    Compiler,
    CompilerError,
    find_compiler,
    processor,
    user_flags,
)


def build_library(source: str) -> ctypes.CDLL:
    """Compiles for this processor, unless the cache has the result."""
    compiler = find_compiler()
    flags = [*BASE_FLAGS, *native_flags(compiler), *user_flags()]
    if "UNJAX_CBLAS" in source and not any("UNJAX_CBLAS" in flag for flag in flags):
        flags += blas_flags()
    library = load_library(compiler, source, [*flags, "-lm"])
    if limit_threads := getattr(library, "omp_set_num_threads", None):
        _stay_single_after_fork(ctypes.cast(limit_threads, ctypes.c_void_p).value)
    return library


@cache
def _stay_single_after_fork(set_num_threads: int) -> None:
    """In a forked process, GNU OpenMP would wait for ever for threads that were not copied."""
    function = ctypes.CFUNCTYPE(None, ctypes.c_int)(set_num_threads)
    os.register_at_fork(after_in_child=partial(function, 1))


def load_library(compiler: Compiler, source: str, flags: Sequence[str]) -> ctypes.CDLL:
    ingredients = [*compiler.command, compiler.version, processor(), *flags, source]
    file = cached(ingredients, ".so", lambda output: compiler.build(source, output, flags))
    try:
        return ctypes.CDLL(str(file))
    except OSError as error:
        raise CompilerError(
            f"cannot load what {compiler.command[0]} built: {error}. Check that it compiles for "
            "this machine, and that UNJAX_CACHE_DIR is a place from which programs may run."
        ) from error


@cache
def native_flags(compiler: Compiler) -> list[str]:
    def find(output: Path) -> None:
        output.write_text(" ".join(compiler.accepted_flags(output.parent)))

    ingredients = [*compiler.command, compiler.version, processor(), repr(OPTIONAL_FLAGS)]
    return cached(ingredients, ".flags", find).read_text().split()


# The wheels that hold an OpenBLAS with 32-bit integers, and where, seen from the package.
_BLAS_PLACES = (
    ("scipy_openblas32", "lib"),
    ("scipy", "../scipy.libs"),
    ("scipy", ".dylibs"),
)


@cache
def blas_flags() -> list[str]:
    """What links the BLAS of an installed wheel; nothing if there is none."""
    for package, place in _BLAS_PLACES:
        found = importlib.util.find_spec(package)
        if found is None or found.origin is None:
            continue
        folder = (Path(found.origin).parent / place).resolve()
        for library in sorted(folder.glob("libscipy_openblas*")):
            if library.suffix in (".so", ".dylib") and "openblas64" not in library.name:
                names = [f"-Dcblas_{kind}gemm=scipy_cblas_{kind}gemm" for kind in "sd"]
                rpath = ["-Xlinker", "-rpath", "-Xlinker", str(folder)]
                return ["-DUNJAX_CBLAS", *names, str(library), *rpath]
    return []
