"""Builds C for other processors and runs it there, with the toolchains of examples/firmware.

CORTEX_M4.require()
assert CORTEX_M4.run([folder / "main.c"], folder).status == 0
cost = measure("f(x, y, NULL);", '#include "f.h"\\nfloat x[4], y[4];', [folder / "f.c"], folder)
"""

import functools
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import pytest

TOOLCHAINS = Path(__file__).parents[2] / "examples" / "firmware" / "boards"
_SECONDS = 120
_MEASURING = """\
#include <stdio.h>
#include "measure.h"
{definitions}
static void measured(void) {{ {call} }}
int main(void) {{
    {before}
    const board_cost cost = board_measure(measured);
    {after}
    printf("\\n%lu %lu\\n", cost.instructions, cost.stack_bytes);
    return 0;
}}
"""


class Ran(NamedTuple):
    status: int
    output: str  # What it wrote to both streams.


class Cost(NamedTuple):
    instructions: int
    stack_bytes: int
    output: str


@dataclass(frozen=True)
class Board:
    name: str
    packages: str  # Debian's.

    @property
    def toolchain(self) -> Path:
        return TOOLCHAINS / f"{self.name}.cmake"

    def setting(self, name: str) -> list[str]:
        """The words of a variable that the toolchain file sets."""
        found = re.search(rf"^set\(CMAKE_{name} (.*?)\)$", self.toolchain.read_text(), re.M | re.S)
        words = shlex.split(found[1].replace("\\\n", "")) if found else []
        words = shlex.split(words[0]) if words and "FLAGS" in name else words
        return [x.replace("${CMAKE_CURRENT_LIST_DIR}", str(TOOLCHAINS)) for x in words]

    @property
    def compiler(self) -> list[str]:
        """The command, with the flags that choose this processor."""
        return self.setting("C_COMPILER") + self.setting("C_FLAGS_INIT")

    def unavailable(self) -> str | None:
        """Why nothing can run on it here, if so."""
        return _unavailable(self)

    def require(self) -> None:
        """Skips the test if nothing can run on it."""
        if reason := self.unavailable():
            pytest.skip(reason)

    def build(self, sources: Iterable[Path], folder: Path, flags: Iterable[str] = ()) -> Path:
        """Links a program in the folder. `flags` come after -O2."""
        program = folder / f"{self.name}.elf"
        command = [*self.compiler, "-O2", f"-I{folder}", f"-I{TOOLCHAINS}", *flags]
        command += [*map(str, sources), *self.setting("EXE_LINKER_FLAGS_INIT"), "-lm"]
        built = _run([*command, "-o", str(program)])
        assert built.status == 0, built.output
        return program

    def execute(self, program: Path) -> Ran:
        status, output = _run([*self.setting("CROSSCOMPILING_EMULATOR"), str(program)])
        return Ran(status, re.sub(r"(?m)^qemu-system-arm: warning: .*\n", "", output))

    def run(self, sources: Iterable[Path], folder: Path, flags: Iterable[str] = ()) -> Ran:
        return self.execute(self.build(sources, folder, flags))


CORTEX_M4 = Board("cortex-m4", "gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm")
AARCH64 = Board("aarch64", "gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user")
WASM = Board("wasm", "clang lld wasi-libc libclang-rt-dev-wasm32 nodejs")
BOARDS = (CORTEX_M4, AARCH64, WASM)


def measure(
    call: str,
    definitions: str,
    sources: Iterable[Path],
    folder: Path,
    flags: Iterable[str] = (),
    before: str = "",
    after: str = "",
) -> Cost:
    """The instructions and the stack that the C statements `call` take on the Cortex-M4.

    `definitions` stand at the top of the file. `before` and `after` run in `main`, uncounted.
    """
    main = folder / "measured.c"
    main.write_text(
        _MEASURING.format(definitions=definitions, call=call, before=before, after=after)
    )
    status, output = CORTEX_M4.run([main, *sources], folder, flags)
    assert status == 0, output
    printed, _, figures = output.rstrip("\n").rpartition("\n")
    return Cost(*map(int, figures.split()), printed)


def _run(command: list[str]) -> Ran:
    done = subprocess.run(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        timeout=_SECONDS,
        check=False,
    )
    return Ran(done.returncode, done.stdout)


@functools.cache
def _unavailable(board: Board) -> str | None:
    remedy = f"On Debian: apt install {board.packages}"
    for tool in (board.compiler[0], board.setting("CROSSCOMPILING_EMULATOR")[0]):
        if shutil.which(tool) is None:
            return f"{board.name} needs {tool}. {remedy}"
    with tempfile.TemporaryDirectory() as name:
        main = Path(name) / "main.c"
        main.write_text("#include <math.h>\nint main(void) { return 0; }\n")
        # Without the board's own files, so that a fault in those fails tests and skips none.
        built = _run(
            [*board.compiler, "-nostartfiles", "-Wl,--entry=main", str(main), "-o", f"{main}.x"]
        )
    return f"{board.name} has no C library or no linker. {remedy}" if built.status else None
