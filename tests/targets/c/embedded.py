"""Runs saved C with its arguments compiled in, here or on the Cortex-M4, and measures its stack."""

import re
import shutil
from typing import NamedTuple

import jax
import numpy as np

import unjax
from tests.harness import boards
from tests.harness.standalone import require, run
from tests.support import as_numpy
from unjax.program import loaded_of
from unjax.targets.c.runtime import c_type

_DEFINITIONS = """\
#include <stdio.h>
#include "generated.h"
#define ARRAY(size) static union {{ unsigned char bytes[size]; double aligned; }}
{arrays}
static unsigned char workspace[{prefix}_WORKSPACE_SIZE + 64] __attribute__((aligned(64)));
static int status;
static void show(const unsigned char *bytes, unsigned long count) {{
    while (count--) printf("%02x", *bytes++);
    printf("\\n");
}}
"""
_BEFORE = "for (unsigned long i = 0; i < sizeof workspace; i++) workspace[i] = 0xa5;"
_AFTER = """\
    for (int i = 0; i < 64; i++) status |= workspace[{prefix}_WORKSPACE_SIZE + i] != 0xa5;
    printf("%d %d %d\\n", status, {prefix}_STACK_SIZE, {prefix}_SCALAR_STACK_SIZE);
"""
_MAIN = """
int main(void) {{
    volatile unsigned char *const top = (unsigned char *)__builtin_alloca(16), *at;
    {before}
    for (at = top - (1 << 20); at < top - 64; at++) *at = 0xc5;
    {call}
    for (at = top - (1 << 20); *at == 0xc5;) at++;
    {after}
    printf("%ld\\n", (long)(top - at));
}}
"""


class Ran(NamedTuple):
    results: list
    stack: int
    stack_bound: int
    scalar_stack_bound: int
    instructions: int = 0


class Embedded:
    def __init__(self, folder, fn, *args):
        program = unjax.trace(fn, *args)
        program.save(folder / "generated.c", "c")
        body, leaves = loaded_of(program).function().body, jax.tree.leaves(args)
        self.folder, self.source, self._types = folder, folder / "generated.c", body.result_types
        name = re.search(r"^int (\w+)\(", (folder / "generated.h").read_text(), re.M)[1]
        arrays, values, self._after = [], [], _AFTER.format(prefix=name.upper().rstrip("_"))
        for at, (leaf, type) in enumerate(zip(leaves, body.param_types, strict=True)):
            data = as_numpy(leaf).astype(type.dtype.numpy).tobytes() + b"\0"
            arrays.append(f"ARRAY({len(data)}) in{at} = {{{{{', '.join(map(str, data))}}}}};")
            values.append(f"{'*' * (not type.storage_shape)}({c_type(type.dtype)} *)in{at}.bytes")
        for at, type in enumerate(self._types):
            arrays.append(f"ARRAY({type.nbytes + 1}) out{at};")
            values.append(f"({c_type(type.dtype)} *)out{at}.bytes")
            self._after += f"    show(out{at}.bytes, {type.nbytes});\n"
        prefix = name.upper().rstrip("_")
        self._definitions = _DEFINITIONS.format(arrays="\n".join(arrays), prefix=prefix)
        self._call = f"status = {name}({', '.join([*values, 'workspace'])});"

    def here(self, compiler, *flags):
        """Only the source is built with this compiler, and `main` with just the flags' macros."""
        main = _MAIN.format(before=_BEFORE, call=self._call, after=self._after)
        (self.folder / "main.c").write_text(self._definitions + main)
        run(require(compiler), *flags, "-c", "generated.c", cwd=self.folder)
        shared = [x for x in flags if x.startswith("-D") or x == "-fopenmp"]
        command = ["cc", *shared, "main.c", "generated.o", "-lm", "-Wl,-z,now"]
        command += ["-lstdc++"] * compiler.endswith("++")
        if compiler == "tcc":  # Its objects call a library of its own.
            home = run("tcc", "-print-search-dirs").decode().split()[1]
            command += [f"{home}/libtcc1.a", "-no-pie", "-Wl,-z,noexecstack"]
        run(*command, cwd=self.folder)
        *lines, stack = run(self.folder / "a.out").decode().splitlines()
        return self._read(lines, int(stack))

    def on_cortex_m4(self, *flags):
        boards.CORTEX_M4.require()
        cost = boards.measure(
            self._call, self._definitions, [self.source], self.folder, flags, _BEFORE, self._after
        )
        ran = self._read(cost.output.splitlines(), cost.stack_bytes)
        return ran._replace(instructions=cost.instructions)

    def software_doubles(self, *flags):
        """The routines for them that the function needs on the Cortex-M4, through libm too."""
        boards.CORTEX_M4.require()
        main = self.folder / "bare.c"
        main.write_text(f"{self._definitions}\nint main(void) {{ {self._call} return status; }}\n")
        link = ["-nostartfiles", "-Wl,--entry=main,--gc-sections", "-lm", "-o", "bare.elf"]
        command = [*boards.CORTEX_M4.compiler, "-O2", *flags, "bare.c", "generated.c", *link]
        run(*command, cwd=self.folder)
        code = run(shutil.which("arm-none-eabi-objdump"), "-d", self.folder / "bare.elf").decode()
        # One object of libgcc holds several of them, so only the calls count.
        return sorted(
            set(re.findall(r"\tb\S*\s+\w+ <(__aeabi_d\w+|__aeabi_\w+2d|__\w+df\d)>", code))
        )

    def _read(self, lines, stack):
        status, *bounds = map(int, lines[0].split())
        assert status == 0, "it failed, or wrote past the workspace"
        results = [
            np.frombuffer(bytes.fromhex(line), type.dtype.numpy).reshape(type.storage_shape)
            for line, type in zip(lines[1:], self._types, strict=True)
        ]
        return Ran(results, stack, *bounds)
