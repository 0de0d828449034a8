"""Finds a C compiler, learns which flags it takes, and runs it."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from unjax.errors import UnjaxError

# No fast-math: these change no result, bar fusing a * b + c into one rounding, as XLA does.
BASE_FLAGS = ("-std=gnu11", "-O2", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=fast")
# Of each group, the first that the compiler takes is used.
_OPTIONAL_FLAGS = (
    ("-march=native", "-mcpu=native"),
    ("-mprefer-vector-width=512",),
    ("-mfpmath=sse",),  # On 32-bit x86 the default is the x87.
    ("-fopenmp", "-fopenmp-simd"),
)
_GCC_FLAGS = (
    ("-fvect-cost-model=dynamic",),
    ("-fpeel-loops",),  # Short vector loops then keep their accumulators in registers.
    # On most x86 processors, plain loads are faster than the instruction that gathers.
    ("-mno-gather", "-mtune-ctrl=^use_gather,^use_gather_2parts,^use_gather_4parts"),
)
# Otherwise clang may test for zero by a number's bits, and tell a subnormal one from zero.
_CLANG_FLAGS = (("-fdenormal-fp-math=preserve-sign",),)
_SHARED = ("-shared", "-fPIC", "-pipe")
if sys.platform == "darwin":
    _SHARED += ("-undefined", "dynamic_lookup")

_HOW_TO_GET_ONE = (
    "Install gcc or clang (Debian and Ubuntu: `apt install gcc`; Fedora: `dnf install gcc`; "
    "macOS: `xcode-select --install`), or name one in UNJAX_CC. "
    'No compiler is needed for `compile("numpy")`, or to write C with `source` or `save`.'
)
_LINES_SHOWN = 20
# On these a library cannot take Python's functions from the process that loads it, or there are
# no processes to run a compiler in.
_CANNOT_BUILD = {"win32": "Windows", "cygwin": "Cygwin", "emscripten": "WebAssembly"}
# A compiler is several processes. This runs them as a group, and ends it if the input closes
# first, which it does however Python is interrupted or killed.
_SUPERVISOR = """\
exec 3<&0 </dev/null
{ read -r _ <&3; kill 0; } >/dev/null 2>&1 &
"$@" 3<&-
status=$?
{ kill $!; wait; } 2>/dev/null
exit $status
"""


class CompilerError(UnjaxError):
    """There is no C compiler, or it failed."""


class Compiler(NamedTuple):
    command: tuple[str, ...]
    version: str

    @property
    def optional_flags(self) -> tuple[tuple[str, ...], ...]:
        return _OPTIONAL_FLAGS + (_CLANG_FLAGS if "clang" in self.version else _GCC_FLAGS)

    def build(self, source: str, output: Path, flags: Sequence[str]) -> None:
        """Compiles a shared library. The source is written beside it."""
        file = output.with_suffix(".c")
        file.write_text(source, encoding="utf-8")
        done = _run([*self.command, *_SHARED, file.name, "-o", output.name, *flags], output.parent)
        if done.returncode != 0:
            messages = "\n".join(done.stderr.splitlines()[:_LINES_SHOWN])
            raise CompilerError(
                f"`{shlex.join([*self.command, *flags])}` failed with status {done.returncode}. "
                f"Check UNJAX_CC and UNJAX_CFLAGS, or report this.\n{messages}"
            )

    def accepted_flags(self, folder: Path) -> list[str]:
        """The optional flags that work here. `folder` is for trial builds."""
        preferred = [group[0] for group in self.optional_flags]
        if self.accepts(preferred, folder):
            return preferred
        self.build(_TRIAL, folder / "trial.so", BASE_FLAGS)
        accepted: list[str] = []
        for group in self.optional_flags:
            accepted += next(([x] for x in group if self.accepts([*accepted, x], folder)), [])
        return accepted

    def accepts(self, flags: Sequence[str], folder: Path) -> bool:
        try:
            self.build(_TRIAL, folder / "trial.so", [*BASE_FLAGS, "-Werror", *flags])
        except CompilerError:
            return False
        return True


_TRIAL = """\
void trial(float *x) {
#pragma omp parallel for
    for (int i = 0; i < 64; i++) x[i] += 1;
}
"""


def find_compiler() -> Compiler:
    """The compiler named in UNJAX_CC, or else in CC, or else the first of gcc, clang and cc."""
    if system := _CANNOT_BUILD.get(sys.platform):
        raise CompilerError(
            f"unjax cannot build and call C on {system}, only on Linux (WSL included) and macOS. "
            'Use `compile("numpy")`, or write the C with `save("model.c", "c")` and build it into '
            "your own program with gcc or clang."
        )
    for variable in ("UNJAX_CC", "CC"):
        if words := _words(variable):
            if not (path := shutil.which(words[0])):
                raise CompilerError(
                    f"{variable} names the C compiler {words[0]!r}, which was not found. "
                    + _HOW_TO_GET_ONE
                )
            return _identify((os.path.abspath(path), *words[1:]))
    for name in ("gcc", "clang", "cc"):
        if path := shutil.which(name):
            return _identify((os.path.abspath(path),))
    raise CompilerError(f"no C compiler was found. {_HOW_TO_GET_ONE}")


def user_flags() -> list[str]:
    return _words("UNJAX_CFLAGS")


def _words(variable: str) -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, ""))
    except ValueError as error:
        raise CompilerError(f"{variable} cannot be split into words: {error}.") from None


@cache
def _identify(command: tuple[str, ...]) -> Compiler:
    done = _run([*command, "--version"])
    if done.returncode != 0:
        raise CompilerError(f"`{shlex.join(command)} --version` failed. {_HOW_TO_GET_ONE}")
    return Compiler(command, done.stdout)


def _run(command: Sequence[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    watched, held = os.pipe()
    try:
        with open(held, "wb"), open(watched, "rb") as lifeline:
            return subprocess.run(
                [_SUPERVISOR, "sh", *command],
                shell=True,
                cwd=folder,
                stdin=lifeline,
                capture_output=True,
                errors="replace",
                start_new_session=True,
            )
    except OSError as error:
        raise CompilerError(f"cannot run {command[0]}: {error}. {_HOW_TO_GET_ONE}") from error


@cache
def processor() -> str:
    """Tells apart processors for which -march=native differs, as a cache may be shared."""
    try:
        first = Path("/proc/cpuinfo").read_text().split("\n\n")[0]
    except OSError:
        return f"{platform.machine()} {platform.node()}"
    lasting = ("vendor_id", "cpu family", "model", "flags", "Features", "CPU part", "cpu\t", "isa")
    lines = [line for line in first.splitlines() if line.startswith(lasting)]
    return "\n".join([platform.machine(), *platform.libc_ver(), *lines])
