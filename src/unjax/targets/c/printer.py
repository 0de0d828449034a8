"""Writes a schedule as C: its constants and its function.

In a large program each loop nest becomes a helper function, to keep the build short.
"""

from collections.abc import Sequence

from unjax.ir import Origin, Var
from unjax.loops.explain import computed_by, stored_buffers
from unjax.loops.ir.expr import Buffer, Expr, walk
from unjax.loops.ir.statements import Let, Loop
from unjax.loops.ir.uses import all_written, expressions
from unjax.loops.ir.walks import blocks, everything, local_buffers, loops_in
from unjax.loops.schedule import Schedule
from unjax.targets.c.conversions import literal
from unjax.targets.c.expressions import is_long_math, math_apart
from unjax.targets.c.interface import Interface
from unjax.targets.c.naming import Names
from unjax.targets.c.runtime import c_type
from unjax.targets.c.scalars import cost
from unjax.targets.c.wrapping import wrapped_call, wrapped_items
from unjax.targets.c.writer import INDENT, Writer
from unjax.targets.record import Options

# A compiler's time grows faster than a function does. Beyond this many loop nests each becomes a
# function, and those that are alike, as the layers of a network are, become the same one.
_MOST_INLINE_NESTS = 64
# Each inlined `sin` takes some 30 ms to compile. Past this total cost nests call it instead.
_MOST_INLINED_MATH = 2000
_NOINLINE = """\
#if defined(__GNUC__)
#define UJ_APART static __attribute__((noinline))
#else
#define UJ_APART static
#endif
"""


class Printer(Writer):
    def __init__(self, interface: Interface, options: Options) -> None:
        super().__init__(interface.schedule, interface.names)
        self.named.update(
            (argument.buffer, argument.name)
            for argument in (*interface.weights, *interface.arguments)
        )
        self.named["workspace"] = interface.workspace
        self._interface = interface
        self._schedule = interface.schedule
        self._locations = options.locations
        self._notes = stored_buffers(self._schedule) if options.explain_buffers else {}
        nests = sum(isinstance(s, Loop) for body, _ in blocks(self._schedule.body) for s in body)
        self._outlines = nests > _MOST_INLINE_NESTS
        lets = (s for s in everything(self._schedule.body) if isinstance(s, Let))
        self._tables = {s.symbol for s in lets if s.value.op == "table"}
        self._inlined_math = 0
        self._helpers: dict[tuple[tuple[str, ...], tuple[str, ...]], str] = {}
        # For a line of the text, counted from 0, the equations that its loop computes.
        self.sources: dict[int, list[tuple[Origin, Sequence[Var]]]] = {}

    def definitions(self, prefix: str = "") -> str:
        homes = dict.fromkeys(self.memory.home.values())
        constants = [self._constant(b) for b in homes if b.data is not None and b not in self.named]
        local = set(local_buffers(self._schedule.body))
        unused = [a.name for a in self._interface.arguments if a.buffer not in homes]
        for name in unused + [self._interface.workspace] * (not self.memory.offsets):
            self.line(f"(void){name};")
        for line in self._interface.unpacking(homes):
            self.line(line)
        with self.flushing_subnormals("mode"):
            temporaries = (b for b in homes if b.role == "temporary" and b not in local)
            self.statements(self._schedule.body, temporaries)
        self.line("return 0;")
        helpers = [
            "\n".join([f"{wrapped_call(f'UJ_APART void {name}', parameters)} {{", *body, "}\n"])
            for (parameters, body), name in self._helpers.items()
        ]
        helpers[:0] = math_apart("\n".join([*helpers, *self.lines]))
        signature = self._interface.signature(prefix, "restrict ")
        head = "\n".join([*constants, *[_NOINLINE] * bool(helpers), *helpers, f"{signature} {{\n"])
        self.sources = {line + head.count("\n"): found for line, found in self.sources.items()}
        return head + "\n".join([*self.lines, "}\n"])

    def _constant(self, buffer: Buffer) -> str:
        assert buffer.data is not None
        head = f"static const {c_type(buffer.dtype)} {self.name(buffer)}[{buffer.size}] = {{"
        values = (literal(value, buffer.dtype) for value in buffer.data.reshape(-1))
        return "\n".join([head, *wrapped_items(values, INDENT), "};\n"])

    def declare(self, buffer: Buffer) -> None:
        if note := self._notes.get(buffer):
            place = f", from {note.origin.place}" if note.origin.place else ""
            self.comment(f"{note.type}{place}, takes {note.nbytes} bytes: {note.reason}.")
        super().declare(buffer)

    def nest(self, loop: Loop) -> None:
        eqns = computed_by(self._schedule, loop)
        places = dict.fromkeys(eqn.origin.place for eqn in eqns if eqn.origin.place)
        if self._locations and places:
            self.comment(", ".join(places))
        self.sources[len(self.lines)] = [(eqn.origin, eqn.outputs) for eqn in eqns]
        explained = any(buffer in self._notes for buffer in local_buffers([loop]))
        self.text.inlines_math = self._inlined_math <= _MOST_INLINED_MATH
        if self._outlines and not explained:
            self._call_helper(loop)
        else:
            self._inlined_math += _math_in(loop)
            super().nest(loop)
        self.text.inlines_math = True

    def _call_helper(self, loop: Loop) -> None:
        helper = self._written_apart(loop, inlines_math=True)
        if helper.key not in self._helpers and not self.text.inlines_math:
            helper = self._written_apart(loop, inlines_math=False)
        if helper.key not in self._helpers:
            self._helpers[helper.key] = self.names.fresh(f"nest{len(self._helpers) + 1}")
            self._inlined_math += _math_in(loop)
        values = [
            self.address(x) if isinstance(x, Buffer) else self.name(x) for x in helper.parameters
        ]
        values += [self._interface.workspace] * ("workspace" in helper.named)
        self.line(f"{self._helpers[helper.key]}({', '.join(values)});")

    def _written_apart(self, loop: Loop, inlines_math: bool) -> "_Helper":
        helper = _Helper(self._schedule, loop, self._tables)
        helper.in_time_loop, helper.text.inlines_math = self.in_time_loop, inlines_math
        helper.nest(loop)
        return helper


def _math_in(loop: Loop) -> int:
    """The cost of the functions that a nest inlines, such as `exp` and `sin`."""
    nodes = walk(expressions([loop]))
    return sum(cost(node.op, node.dtype) for node in nodes if is_long_math(node))


class _Helper(Writer):
    """Writes one nest. Whatever it uses from outside becomes a parameter, named by position."""

    def __init__(self, schedule: Schedule, loop: Loop, tables: set[Expr]) -> None:
        super().__init__(schedule, Names("nest"))
        home = self.memory.home
        self._own = {x for s in loops_in([loop]) for x in (s.variable, *s.locals)}
        self._own |= {s.symbol for s in everything([loop]) if isinstance(s, Let)}
        self._written = {home[x] for x in all_written([loop]) if isinstance(x, Buffer)}
        self._tables = tables
        self.parameters: dict[Expr | Buffer, str] = {}

    @property
    def key(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Its parameters and its lines."""
        workspace = [f"void *{self.named['workspace']}"] if "workspace" in self.named else []
        return (*self.parameters.values(), *workspace), tuple(self.lines)

    def name(self, thing: Expr | Buffer) -> str:
        if isinstance(thing, Buffer):
            thing = self.memory.home[thing]
        if thing not in self._own and thing not in self.named:
            changes = thing in self._written
            name = self.names.fresh(f"{'out' if changes else 'in'}{len(self.parameters) + 1}")
            pointer = "*restrict " * (isinstance(thing, Buffer) or thing in self._tables)
            type = self.text.type(thing.dtype)
            self.named[thing] = name
            self.parameters[thing] = f"{'const ' * (not changes)}{type} {pointer}{name}"
        return super().name(thing)

    def is_scalar(self, buffer: Buffer) -> bool:
        return buffer in self._own and super().is_scalar(buffer)
