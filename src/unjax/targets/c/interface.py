"""Writes what a caller sees of generated C: the signature, and the header that documents it."""

import textwrap
from collections.abc import Container, Sequence
from typing import NamedTuple

from unjax.ir import Function, Type
from unjax.loops.ir.expr import Buffer
from unjax.loops.schedule import Schedule
from unjax.targets.c.naming import Names, commentary, function_name
from unjax.targets.c.runtime import c_type, typedefs
from unjax.targets.c.weights import WeightsStruct
from unjax.targets.c.wrapping import WIDTH, wrapped_call


class Argument(NamedTuple):
    name: str
    buffer: Buffer
    label: str

    @property
    def pointer_type(self) -> str:
        constant = "const " if self.buffer.role in ("input", "constant") else ""
        return f"{constant}{c_type(self.buffer.dtype)} *"

    def declaration(self, qualifier: str = "") -> str:
        if self.buffer.is_scalar_input:
            return f"{c_type(self.buffer.dtype)} {self.name}"
        return f"{self.pointer_type}{qualifier}{self.name}"


class Interface:
    """`passed` are constants that come as leading arguments, and not as text."""

    def __init__(
        self, function: Function, schedule: Schedule, passed: Sequence[Buffer] = ()
    ) -> None:
        self.name = function_name(function.name)
        self.struct = function.weights and WeightsStruct(function.weights, self.name)
        self.names = Names(self.name, *([self.struct.name] if self.struct else []))
        self.schedule, self._has_state = schedule, bool(function.state)
        self.workspace = self.names.fresh("workspace")
        labels = [b.name for b in passed] + function.leaf_labels() + function.result_labels("out")
        pairs = list(zip(labels, [*passed, *schedule.inputs, *schedule.outputs], strict=True))
        self.arguments = [
            Argument(self.names.fresh(label), buffer, label)
            for label, buffer in pairs[function.weight_count :]
        ]
        # The fields of the struct, as the variables that the function reads them into.
        self._weights_name = self.names.fresh("weights") if self.struct else ""
        self.weights = [
            Argument(self.names.fresh(field, whole=True), buffer, field)
            for field, (_, buffer) in zip(self.struct.fields if self.struct else (), pairs)
        ]

    def signature(self, prefix: str = "", qualifier: str = "") -> str:
        parameters = [f"const {self.struct.name} *{self._weights_name}"] if self.struct else []
        parameters += [argument.declaration(qualifier) for argument in self.arguments]
        parameters.append(f"void *{qualifier}{self.workspace}")
        return wrapped_call(f"{prefix}int {self.name}", parameters)

    def unpacking(self, used: Container[Buffer]) -> list[str]:
        """The statements that give each weight a variable."""
        lines = [
            f"{'const ' * x.buffer.is_scalar_input}{x.declaration('restrict ')} = "
            f"{'*' * x.buffer.is_scalar_input}{self._weights_name}->{x.label};"
            for x in self.weights
            if x.buffer in used
        ]
        return lines or [f"(void){self._weights_name};"] * bool(self.struct)

    def declarations(self) -> str:
        """The documented prototype, with the macros that a caller needs."""
        prefix = self.name.upper().rstrip("_")
        macros = [f"#define {prefix}_WORKSPACE_SIZE {self.schedule.memory.workspace_bytes}"]
        for name, buffer, _ in self.arguments:
            if buffer.shape:
                macro = f"#define {prefix}_{name.upper()}"
                shape = ", ".join(map(str, buffer.shape))
                macros += [f"{macro}_SHAPE {{{shape}}}", f"{macro}_SIZE {buffer.size}"]
        struct = [self.struct.declarations()] if self.struct else []
        prototype = [self._documentation(prefix), f"{self.signature()};"]
        return "\n".join([*macros, "", *struct, *prototype, ""])

    def _documentation(self, prefix: str) -> str:
        directions = {"output": "out", "reference": "both"}
        width = max((len(argument.name) for argument in self.arguments), default=0)
        lines = ["Arrays are dense, in C order, and must not overlap an output.", ""]
        for name, buffer, label in self.arguments:
            type, direction = Type(buffer.dtype, buffer.shape), directions.get(buffer.role, "in")
            note = "" if label == name else f"  {commentary(label)}"
            lines.append(f"  {direction:<4} {name:<{width}}  {type}{note}")
        if self._has_state:
            lines += ["", "The original changes its arguments. Here the new_* results hold what it"]
            lines += ["would have written, so pass them to the next call."]
        lines += [
            "",
            f"The workspace is {prefix}_WORKSPACE_SIZE bytes of scratch memory.",
            "Align it to 16 bytes, or for speed to 64. Calls that run at once need one each.",
            "Returns 0 on success.",
        ]
        for status, message in enumerate(self.schedule.messages, 1):
            lines += textwrap.wrap(f"Returns {status} for: {commentary(message)}", WIDTH - 6)
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def header(self) -> str:
        guard = f"UNJAX_{self.name.upper()}_H"
        types = typedefs(x.buffer.dtype for x in (*self.weights, *self.arguments))
        includes = ["stdbool.h", *["stddef.h"] * bool(self.struct), "stdint.h"]
        parts = [
            f"{BANNER}\n#ifndef {guard}\n#define {guard}\n",
            "".join(f"#include <{header}>\n" for header in includes),
            '#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *([types] if types else []),
            self.declarations(),
            "#ifdef __cplusplus\n}\n#endif\n",
            "#endif\n",
        ]
        return "\n".join(parts)

    def entry(self) -> str:
        """The function that Python calls, with the address of each argument."""
        values = [
            f"{'*' * argument.buffer.is_scalar_input}({argument.pointer_type})p[{position}]"
            for position, argument in enumerate(self.arguments)
        ]
        workspace = f"p[{len(values)}]" if self.schedule.memory.workspace_bytes else "NULL"
        call = wrapped_call(f"    return {self.name}", [*values, workspace], "    ")
        return f"int unjax_entry(void *const *p) {{\n{call};\n}}\n"


BANNER = """\
/* Generated by unjax. It is C11 and needs only libm. For speed, compile it with
 *   -O2 -march=native -fopenmp -fno-math-errno -fno-trapping-math
 * and never with -ffast-math. With clang, add -fdenormal-fp-math=preserve-sign.
 */"""
