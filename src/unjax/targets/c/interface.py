"""Writes what a caller sees of generated C: the signature, and the header that documents it."""

import textwrap
import zlib
from collections.abc import Container, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from unjax.ir import Function, Type
from unjax.ir.sizes import is_fixed
from unjax.loops.ir.expr import Buffer
from unjax.loops.ir.statements import Repeat
from unjax.loops.ir.walks import everything
from unjax.loops.schedule import Schedule
from unjax.targets.c.macros import Macros, Numbered, layers_among
from unjax.targets.c.naming import Names, commentary, function_name, is_cut
from unjax.targets.c.references import first_contents
from unjax.targets.c.runtime import c_type, typedefs
from unjax.targets.c.sizes import BROKEN_CONSTRAINT, TOO_LARGE
from unjax.targets.c.sparsity import pattern_declarations
from unjax.targets.c.stack import stack_bytes
from unjax.targets.c.weights import WeightsStruct
from unjax.targets.c.wrapping import WIDTH, wrapped_call

_WIDEST_COLUMN = 40
_STACK_NOTE = """\
/* STACK_SIZE bounds the bytes of stack that a call takes, as gcc or clang builds it with -O1 or
 * more: its arrays, its routines, and an allowance for frames and spills. SCALAR_STACK_SIZE does so
 * for a chip without vector registers, such as a Cortex-M4.
 */"""
_SMALL_STACK = (
    "#else /* No large array is on the stack. The symbol differs, so a mix cannot link. */"
)
_ONLY_ONE = """\
#ifdef {macro}
#error "Another header also declares {name}. Save one of the two under another name."
#endif
#define {macro}
"""
WORKSPACE_NOTE = "/* The bytes of workspace for these sizes, or SIZE_MAX if they are refused. */"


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


class MemoryNeeds(NamedTuple):
    """In bytes. The last two are those with UNJAX_SMALL_STACK. A workspace may be symbolic."""

    workspace: int
    stack: int
    small_workspace: int
    small_stack: int


class Interface:
    """`passed` are constants that come as leading arguments, and not as text."""

    def __init__(
        self, function: Function, schedule: Schedule, passed: Sequence[Buffer] = ()
    ) -> None:
        self.function, self.name = function, function_name(function.name)
        self.struct = function.weights and WeightsStruct(function.weights, self.name)
        self.sizes = function.named_sizes()
        self.size_test, self.workspace_size = (
            f"{self.name}_test_sizes",
            f"{self.name}_workspace_size",
        )
        taken = [self.size_test, self.workspace_size] * bool(self.sizes)
        self.names = Names(self.name, *taken, *([self.struct.name] if self.struct else []))
        self.schedule, self._has_state = schedule, bool(function.state)
        self.workspace = self.names.fresh("workspace")
        labels = [b.name for b in passed] + function.leaf_labels() + function.result_labels("out")
        pairs = list(zip(labels, [*passed, *schedule.inputs, *schedule.outputs], strict=True))
        given = pairs[function.weight_count :]
        self._input_count = len(given) - len(schedule.outputs)
        # The first release cut long names short. Its macros stay, beside those with whole names.
        self._released = [self.names.fresh(label) for label, _ in given]
        self.arguments = [
            Argument(self.names.fresh(label, whole=True) if is_cut(label) else name, buffer, label)
            for name, (label, buffer) in zip(self._released, given)
        ]
        self.size_names = {name: self.names.fresh(name) for name in self.sizes.names}
        self.size_parameters = [f"int64_t {name}" for name in self.size_names.values()]
        kinds = {x.name: (x.buffer.role, x.buffer.dtype, x.buffer.shape) for x in self.arguments}
        self.layers = layers_among(dict(kinds))
        loops = (s for s in everything(schedule.body) if isinstance(s, Repeat))
        self._chosen = {x for loop in loops for options in loop.choices.values() for x in options}
        # The fields of the struct, as the variables that the function reads them into.
        self.weights_name = self.names.fresh("weights") if self.struct else ""
        self.fields = dict(zip(schedule.inputs, self.struct.fields if self.struct else ()))
        self.weights = [
            Argument(self.names.fresh(str(field), whole=True), buffer, label)
            for field, (label, buffer) in zip(self.fields.values(), pairs)
        ]

    def memory_needs(self, vectors: bool = True) -> MemoryNeeds:
        """Without `vectors`, the bounds on the stack hold only for a chip that has none."""
        memory, given = self.schedule.memory, len(self.arguments) + len(self.weights)
        usual, small = stack_bytes(self.schedule, given, vectors)
        workspace = memory.workspace_bytes
        return MemoryNeeds(workspace, usual, workspace + memory.spare_bytes, small)

    def _memory_macros(self, prefix: str) -> list[str]:
        needs, scalar = self.memory_needs(), self.memory_needs(vectors=False)
        taken = {x.upper() for x in (*self._released, *(x.name for x in self.arguments))}
        # The macros of an argument that is named `stack` keep their meaning.
        stack = next(x for n in count() if not {x := "CALL_" * n + "STACK", f"SCALAR_{x}"} & taken)
        names = [f"{prefix}_{x}_SIZE" for x in ("WORKSPACE", stack, f"SCALAR_{stack}")]
        usual, small = (
            [f"#define {name} {n}" for name, n in zip(names, sizes)][bool(self.sizes) :]
            for sizes in (
                (needs.workspace, needs.stack, scalar.stack),
                (needs.small_workspace, needs.small_stack, scalar.small_stack),
            )
        )
        if usual == small:
            return [_STACK_NOTE, *usual]
        symbol = f"#define {self.name} {self.name.rstrip('_')}_small_stack"
        choice = ["#if !defined(UNJAX_SMALL_STACK)", *usual, _SMALL_STACK, symbol, *small, "#endif"]
        return [_STACK_NOTE, *choice]

    def signature(self, prefix: str = "", macros: Macros | None = None) -> str:
        """That of the definition has `restrict`, and lists the arguments of a layer only once."""
        qualifier = "restrict " if macros else ""
        parameters = [*self.size_parameters]
        parameters += [f"const {self.struct.name} *{self.weights_name}"] if self.struct else []
        if macros is None:
            parameters += [argument.declaration() for argument in self.arguments]
        else:
            parameters += macros.by_layer(map(self._in_definition, self.arguments))
        parameters.append(f"void *{qualifier}{self.workspace}")
        return wrapped_call(f"{prefix}int {self.name}", parameters)

    def workspace_signature(self, prefix: str = "") -> str:
        return wrapped_call(f"{prefix}size_t {self.workspace_size}", self.size_parameters)

    def _in_definition(self, argument: Argument) -> tuple[Numbered | None, str]:
        layer = self.layers.get(argument.name) if argument.buffer in self._chosen else None
        if layer is not None:
            name = "##".join(filter(None, [layer.group.before, "N", layer.group.after]))
            argument = argument._replace(name=name)
        return layer, argument.declaration("restrict ")

    def unpacking(self, used: Container[Buffer]) -> list[str]:
        """The statements that give each weight a variable."""
        lines = [
            f"{'const ' * x.buffer.is_scalar_input}{x.declaration('restrict ')} = "
            f"{'*' * x.buffer.is_scalar_input}{self.weights_name}->{self.fields[x.buffer]};"
            for x in self.weights
            if x.buffer in used
        ]
        return lines or [f"(void){self.weights_name};"] * bool(self.struct)

    def declarations(self) -> str:
        """The documented prototype, with the macros that a caller needs."""
        prefix = self.name.upper().rstrip("_")
        macros = self._memory_macros(prefix)
        for (name, buffer, _), released in zip(self.arguments, self._released):
            shape = ", ".join(map(str, buffer.shape))
            has_macros = buffer.shape and is_fixed(*buffer.shape)
            for spelling in dict.fromkeys((name, released)) if has_macros else ():
                macro = f"#define {prefix}_{spelling.upper()}"
                macros += [f"{macro}_SHAPE {{{shape}}}", f"{macro}_SIZE {buffer.size}"]
        struct = [self.struct.declarations()] if self.struct else []
        prototype = [self._documentation(prefix), f"{self.signature()};"]
        if self.sizes:
            prototype[:0] = [WORKSPACE_NOTE, f"{self.workspace_signature()};", ""]
        sparsity = self.function.sparsity
        pattern = [pattern_declarations(self.name, sparsity)] if sparsity else []
        state = first_contents(
            self.name,
            [x.name for x in self.arguments[: self._input_count]],
            self.function.references,
        )
        return "\n".join([*macros, "", *pattern, *state, *struct, *prototype, ""])

    def _documentation(self, prefix: str) -> str:
        lines = ["Arrays are dense, in C order, and must not overlap an output.", ""]
        described = list(self._described())
        width = min(max((len(name) for _, name, _ in described), default=0), _WIDEST_COLUMN)
        lines += [
            f"  {direction:<4} {name:<{width}}  {rest}" for direction, name, rest in described
        ]
        if self._has_state:
            lines += ["", "The original changes its arguments. Here the new_* results hold what it"]
            lines += ["would have written, so pass them to the next call."]
        size = f"{self.workspace_size}(...)" if self.sizes else f"{prefix}_WORKSPACE_SIZE"
        lines += [
            "",
            f"The workspace is {size} bytes of scratch memory.",
            "Align it to 16 bytes, or for speed to 64. Calls that run at once need one each.",
            "Returns 0 on success.",
        ]
        for status, message in self.failures().items():
            lines += textwrap.wrap(f"Returns {status} for: {commentary(message)}", WIDTH - 6)
        return "/* " + "\n".join(f" * {line}".rstrip() for line in lines)[3:] + "\n */"

    def failures(self) -> dict[int, str]:
        """The meaning of each status but 0."""
        rules = " or ".join(["are less than 1", *(f"break {x}" for x in self.sizes.constraints)])
        refusals = {
            BROKEN_CONSTRAINT: f"sizes that {rules}",
            TOO_LARGE: "sizes that would overflow an index, an int32 or the workspace",
        }
        return (refusals if self.sizes else {}) | dict(enumerate(self.schedule.messages, 1))

    def _described(self) -> Iterator[tuple[str, str, str]]:
        """The direction, name and type of each argument. Those of numbered layers come once."""
        for size, name in self.size_names.items():
            yield "in", name, "a size" + f"  {commentary(size)}" * (size != name)
        directions = {"output": "out", "reference": "both"}
        for name, buffer, label in self.arguments:
            type, direction = Type(buffer.dtype, buffer.shape), directions.get(buffer.role, "in")
            group, number = self.layers.get(name) or (None, 0)
            if group is None or max(group.keys) - min(group.keys) >= len(group.keys):
                is_noted = label != name and len(name) <= _WIDEST_COLUMN
                yield direction, name, f"{type}{f'  {commentary(label)}' * is_noted}"
            elif number == min(group.keys):
                span = f"i from {number} to {max(group.keys)}"
                yield direction, f"{group.before}<i>{group.after}", f"{type}  {span}"

    def header(self, stem: str = "") -> str:
        """Its guard differs from that of any header with another stem or other declarations."""
        declarations = self.declarations()
        digest = zlib.crc32(f"{stem} {declarations}".encode(errors="replace"))
        guard = f"UNJAX_{self.name.upper().rstrip('_')}_{digest:08X}_H"
        types = typedefs(x.buffer.dtype for x in (*self.weights, *self.arguments))
        includes = ["stdbool.h", *["stddef.h"] * bool(self.struct or self.sizes), "stdint.h"]
        parts = [
            f"{BANNER}\n#ifndef {guard}\n#define {guard}\n",
            _ONLY_ONE.format(macro=f"UNJAX_DECLARES_{self.name.upper()}", name=self.name),
            "".join(f"#include <{header}>\n" for header in includes),
            '#ifdef __cplusplus\nextern "C" {\n#endif\n',
            *([types] if types else []),
            declarations,
            "#ifdef __cplusplus\n}\n#endif\n",
            "#endif\n",
        ]
        return "\n".join(parts)

    def entry(self) -> str:
        """The function that Python calls, with the address of the sizes and of each argument."""
        values = [f"((const int64_t *)p[0])[{at}]" for at in range(len(self.size_names))]
        for position, argument in enumerate(self.arguments, bool(self.sizes)):
            values.append(
                f"{'*' * argument.buffer.is_scalar_input}({argument.pointer_type})p[{position}]"
            )
        last = len(self.arguments) + bool(self.sizes)
        workspace = f"p[{last}]" if self.schedule.memory.workspace_bytes != 0 else "NULL"
        call = wrapped_call(f"    return {self.name}", [*values, workspace], "    ")
        return f"int unjax_entry(void *const *p) {{\n{call};\n}}\n"


BANNER = """\
/* Generated by unjax. It is C11 and needs only libm. For speed, compile it with
 *   -O2 -march=native -fopenmp -fno-math-errno -fno-trapping-math
 * and never with -ffast-math. With clang, add -fdenormal-fp-math=preserve-sign.
 */"""
