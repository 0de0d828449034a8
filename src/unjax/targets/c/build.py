"""Compiles C source to a shared library with the best flags at hand, and loads it."""

import ctypes
import os
import tempfile
import warnings
from collections.abc import Sequence
from functools import cache
from importlib import resources
from pathlib import Path

from unjax.errors import UnjaxWarning
from unjax.progress import working
from unjax.targets.c import blas
from unjax.targets.c.cache import cached
from unjax.targets.c.forking import may_have_lost_threads, stay_single_after_fork
from unjax.targets.c.toolchain import (
    BASE_FLAGS,
    Compiler,
    CompilerError,
    find_compiler,
    processor,
    user_flags,
)

_LONG_SOURCE = 60_000  # Characters. A shorter one builds in about a second.
_PARALLEL_FLAGS = ["-flto=auto", "--param=lto-min-partition=1000"]


def build_library(source: str) -> ctypes.CDLL:
    """Compiles for this processor, unless the cache has the result."""
    compiler = find_compiler()
    flags = [*BASE_FLAGS, *native_flags(compiler), *user_flags()]
    flags.append("-UUNJAX_SMALL_STACK")  # Callers provide the usual workspace.
    if may_have_lost_threads():
        flags = ["-fopenmp-simd" if _turns_on_threads(flag) else flag for flag in flags]
    elif "omp parallel" in source:
        _warn_if_single(compiler, flags)
    if len(source) > _LONG_SOURCE:
        flags[:0] = _parallel_flags(compiler)
    loans = blas.loans_for(source, flags)
    library = load_library(compiler, "".join(x.source for x in loans) + source, [*flags, "-lm"])
    for loan in loans:
        loan.connect(library)
    stay_single_after_fork(library)
    return library


@cache
def _parallel_flags(compiler: Compiler) -> list[str]:
    """With these gcc compiles the functions of one file on all the cores."""
    if "clang" in compiler.version:
        return []

    def find(output: Path) -> None:
        output.write_text(
            " ".join(_PARALLEL_FLAGS * compiler.accepts(_PARALLEL_FLAGS, output.parent))
        )

    ingredients = [*compiler.command, compiler.version, *_PARALLEL_FLAGS]
    return cached(ingredients, ".flags", find).read_text().split()


def _turns_on_threads(flag: str) -> bool:
    return flag.partition("=")[0] == "-fopenmp"


def _warn_if_single(compiler: Compiler, flags: Sequence[str]) -> None:
    has_threads = any(map(_turns_on_threads, [*compiler.command, *flags]))
    if not has_threads and os.environ.get("OMP_NUM_THREADS") != "1":
        warnings.warn(
            f"{compiler.command[0]} has no OpenMP, so the compiled C runs on one thread. For more, "
            "name a gcc in UNJAX_CC (macOS: `brew install gcc`, then gcc-15 or the like), or give "
            "clang its OpenMP library (Debian and Ubuntu: `apt install libomp-dev`). "
            "OMP_NUM_THREADS=1 silences this.",
            UnjaxWarning,
            stacklevel=2,
        )


def load_support(name: str, *flags: str) -> ctypes.CDLL:
    """Builds one of the files in `runtime/c/` through which generated code is called."""
    source = resources.files("unjax.runtime.c").joinpath(name).read_text()
    return load_library(find_compiler(), source, ["-std=c11", "-O2", *flags])


def load_library(compiler: Compiler, source: str, flags: Sequence[str]) -> ctypes.CDLL:
    ingredients = [*compiler.command, compiler.version, processor(), *flags, source]
    with working(f"compiling C with {compiler.command[0]}"):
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

    ingredients = [*compiler.command, compiler.version, processor(), repr(compiler.optional_flags)]
    flags = cached(ingredients, ".flags", find).read_text().split()
    if "-fopenmp" not in flags:
        with tempfile.TemporaryDirectory() as folder:  # Its library may have been installed since.
            if compiler.accepts(["-fopenmp"], Path(folder)):
                return cached([*ingredients, "-fopenmp"], ".flags", find).read_text().split()
    return flags
