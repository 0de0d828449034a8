"""Writes a schedule as C: its constants and its function.

In a large program each loop nest becomes a helper function, to keep the build short.
"""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

from numpy.typing import NDArray

from unjax.ir import DType
from unjax.ir.links import Line
from unjax.loops.explain import computed_by, stored_buffers
from unjax.loops.ir.expr import Buffer, Expr, walk
from unjax.loops.ir.statements import Fail, Let, Loop, Repeat
from unjax.loops.ir.uses import all_written, declared_in, expressions, touched
from unjax.loops.ir.walks import everything, local_buffers
from unjax.loops.schedule import Schedule
from unjax.targets.c.conversions import literal
from unjax.targets.c.expressions import is_long_math
from unjax.targets.c.interface import Interface
from unjax.targets.c.layers import as_layers, short_names
from unjax.targets.c.macros import Macros
from unjax.targets.c.naming import Names
from unjax.targets.c.outlining import has_nests_apart
from unjax.targets.c.runtime import c_type
from unjax.targets.c.scalars import cost
from unjax.targets.c.size_functions import entry_test, size_functions
from unjax.targets.c.sizes import SizeVariables
from unjax.targets.c.wide import only_borrows_double
from unjax.targets.c.wrapping import wrapped_call, wrapped_items
from unjax.targets.c.writer import INDENT, LinkedText, Writer
from unjax.targets.record import Options

# Each inlined `sin` takes some 30 ms to compile. Past this total cost nests call it instead.
_MOST_INLINED_MATH = 1500
_LONGEST_HINT = 48


class Printer(Writer):
    def __init__(self, interface: Interface, options: Options) -> None:
        super().__init__(interface.schedule, interface.names, SizeVariables(interface.sizes))
        self.named |= {self.sizes.parameters[x]: name for x, name in interface.size_names.items()}
        self.named.update(
            (argument.buffer, argument.name)
            for argument in (*interface.weights, *interface.arguments)
        )
        self.named["workspace"] = interface.workspace
        self.text.borrows_double = only_borrows_double(interface.function, interface.schedule)
        self._interface = interface
        self._schedule = interface.schedule
        self._locations = options.locations
        self._notes = stored_buffers(self._schedule) if options.explain_buffers else {}
        self._outlines = has_nests_apart(self._schedule)
        lets = (s for s in everything(self._schedule.body) if isinstance(s, Let))
        self._tables = {s.symbol for s in lets if s.value.op == "table"}
        self._inlined_math = 0
        self._helpers: dict[tuple[tuple[str, ...], tuple[str, ...]], tuple[str, list[str]]] = {}
        self._layers = {} if self._outlines else as_layers(self._schedule)
        self._functions: list[str] = []  # The lines of those for layers.
        self._mentioned: dict[Expr | Buffer, None] = {}
        homes = self.memory.home.values()
        self._static = dict.fromkeys(b for b in homes if b.data is not None and b not in self.named)
        self.named |= {x: self._at_file_scope(x.name or "constant") for x in self._static}
        self._macros = Macros(interface.name)
        self._name_choices()
        self.linked: dict[int, Line] = {}  # By the line of `definitions`, counted from 0.

    def _at_file_scope(self, hint: str) -> str:
        """With the function's name, so that several functions can share a translation unit."""
        return self.names.fresh(f"{self._interface.name}_{hint[:_LONGEST_HINT]}", whole=True)

    def _name_choices(self) -> None:
        interface, body = self._interface, self._schedule.body
        labels = {x.buffer: x.label for x in (*interface.weights, *interface.arguments)}
        loops = [s for s in everything(body) if isinstance(s, Repeat) and s.choices]
        listed = {x for loop in loops for options in loop.choices.values() for x in options}
        self._only_listed = listed.difference(*map(touched, body if loops else ()))
        for loop in loops:
            self.named |= {x: self.names.fresh(y) for x, y in short_names(loop, labels).items()}

    def name(self, thing: Expr | Buffer) -> str:
        self._mentioned[self.memory.home[thing] if isinstance(thing, Buffer) else thing] = None
        return super().name(thing)

    def repeat(self, loop: Repeat, write: Callable[[], None] | None = None) -> None:
        chosen = {x: self._choice(loop, x) for x in loop.choices if x in self.memory.home}

        def as_call() -> None:
            self._call_layer(loop, chosen)
            self.statements(self._layers[loop].handing)

        def in_place() -> None:
            for buffer, value in chosen.items():
                self.line(f"const {c_type(buffer.dtype)} *restrict {self.name(buffer)} = {value};")
            self.statements(loop.body)

        super().repeat(loop, as_call if loop in self._layers else in_place)

    def _choice(self, loop: Repeat, buffer: Buffer) -> str:
        """The pointer that the buffer is in an iteration. It may write a table of them first."""
        assert loop.counter is not None
        interface, options, step = self._interface, loop.choices[buffer], self.name(loop.counter)
        fields = [interface.fields[x] for x in options if x in interface.fields]
        numbers = [field.layer.number for field in fields if field.layer]
        moves = {after - before for before, after in pairwise(numbers)}
        if len(numbers) == len(options) and len({x.name for x in fields}) == len(moves) == 1:
            move = moves.pop()
            number = f"{move} * " * (move != 1) + step + f" + {numbers[0]}" * bool(numbers[0])
            return f"{interface.weights_name}->{fields[0].name}[{number}]"
        table = self.names.fresh(f"all_{self.name(buffer)}")
        values = [
            f"{interface.weights_name}->{interface.fields[x]}"
            if x in interface.fields
            else self.name(x)
            for x in options
        ]
        layers = [interface.layers[x] for x in values if x in interface.layers]
        if len(layers) == len(values) and len({id(x.group) for x in layers}) == 1:
            values = [self._macros.across_layers(layers)]
        self.line(f"const {c_type(buffer.dtype)} *const {table}[] = {{{', '.join(values)}}};")
        return f"{table}[{step}]"

    def _call_layer(self, loop: Repeat, chosen: Mapping[Buffer, str]) -> None:
        """Writes the function. Whatever it mentions from outside becomes a parameter."""
        work, _, own = self._layers[loop]
        outer = self.lines, self.depth
        self.lines, self.depth, self._mentioned = [], 1, {}
        local = set(local_buffers(work))
        self.statements(work, [x for x in own if x not in local])
        body, (self.lines, self.depth) = self.lines, outer
        inner = {*own, *local, *declared_in(work)}
        given = [x for x in self._mentioned if x not in inner and x not in self._static]
        parameters = list(map(self._parameter, given))
        values = [
            chosen.get(x) or self.name(x) if isinstance(x, Buffer) else self.name(x) for x in given
        ]
        if any(x in self.memory.offsets for x in (*own, *local)):
            parameters.append(f"void *{self._interface.workspace}")
            values.append(self._interface.workspace)
        if any(x in self.memory.spare for x in (*own, *local)):
            parameters.append(f"char *{self.shared_name('spare')}")
            values.append(self.shared_name("spare"))
        name = self._at_file_scope(loop.function)
        head = f"{wrapped_call(f'static void {name}', parameters or ['void'])} {{"
        self._functions += [head, *body, "}\n"]
        self.line(f"{name}({', '.join(values)});")

    def _parameter(self, thing: Expr | Buffer) -> str:
        type, name = self.text.type(thing.dtype), self.name(thing)
        if thing in self._tables:
            return f"const {type} *{name}"
        if not isinstance(thing, Buffer) or self.is_scalar(thing):
            return f"{type} {name}"
        # Temporaries that are needed at different times may share their place.
        return f"const {type} *restrict {name}" if thing.role == "input" else f"{type} *{name}"

    def definitions(self, prefix: str = "") -> str:
        homes = dict.fromkeys(self.memory.home.values())
        constants = list(map(self._constant, self._static))
        local = set(local_buffers(self._schedule.body))
        local.update(x for layer in self._layers.values() for x in layer.own)
        unused = [x.name for x in self._interface.arguments if x.buffer not in homes]
        has_workspace = self.memory.offsets or self.memory.spare
        for name in unused + [self._interface.workspace] * (not has_workspace):
            self.line(f"(void){name};")
        if self.memory.spare:
            place = f"{self._interface.workspace}, {self.text.bound(self.memory.workspace_bytes)}"
            self.line(f"char *const {self.shared_name('spare')} = UJ_SPARE({place});")
        for line in self._interface.unpacking(homes.keys() - self._only_listed):
            self.line(line)
        fails = (s.afterwards for s in everything(self._schedule.body) if isinstance(s, Fail))
        if status := any(fails) and self.shared_name("error"):
            self.line(f"int {status} = 0;")
        with self.flushing_subnormals("mode"):
            temporaries = (b for b in homes if b.role == "temporary" and b not in local)
            self.statements(self._schedule.body, temporaries)
        self.line(f"return {status or 0};")
        self._define_sizes()
        parts = [*constants, *size_functions(self._interface, prefix)]
        for (parameters, _), (name, body) in self._helpers.items():
            parts += [f"{wrapped_call(f'UJ_APART void {name}', parameters)} {{", *body, "}\n"]
        signature = self._interface.signature(prefix, self._macros)
        parts += [*self._functions, *self._macros.definitions(), f"{signature} {{"]
        parts += [*self.lines, "}\n"]
        if self._schedule.has_links:
            starts = accumulate((part.count("\n") + 1 for part in parts), initial=0)
            self.linked = {at: x.line for at, x in zip(starts, parts) if isinstance(x, LinkedText)}
        return "\n".join(parts)

    def _define_sizes(self) -> None:
        """Puts the test of the sizes, and the variables that the body has asked for, before it."""
        if not self._interface.sizes:
            return
        body, self.lines = self.lines, []
        for line in entry_test(self._interface):
            self.line(line)
        for line in self.text.definitions():
            self.line(line)
        self.lines += body

    def _constant(self, buffer: Buffer) -> str:
        assert buffer.data is not None
        return array_definition(self.name(buffer), buffer.data.reshape(-1), buffer.dtype)

    def declare(self, buffer: Buffer) -> None:
        if note := self._notes.get(buffer):
            place = f", from {note.origin.place}" if note.origin.place else ""
            self.comment(f"{note.type}{place}, takes {note.nbytes} bytes: {note.reason}.")
        super().declare(buffer)

    def nest(self, loop: Loop) -> None:
        eqns = computed_by(self._schedule, loop) if self._locations else ()
        places = dict.fromkeys(eqn.origin.place for eqn in eqns if eqn.origin.place)
        if places:
            self.comment(", ".join(places))
        explained = any(buffer in self._notes for buffer in local_buffers([loop]))
        math = _math_in(loop)
        self.text.inlines_math = self._inlined_math + math <= _MOST_INLINED_MATH
        if self._outlines and not explained:
            self._call_helper(loop, math)
        else:
            self._inlined_math += math * self.text.inlines_math
            super().nest(loop)
        self.text.inlines_math = True

    def _call_helper(self, loop: Loop, math: int) -> None:
        helper = self._written_apart(loop, inlines_math=True)
        if helper.key not in self._helpers and not self.text.inlines_math and math:
            helper = self._written_apart(loop, inlines_math=False)
        if helper.key not in self._helpers:
            name = self._at_file_scope(f"nest{len(self._helpers) + 1}")
            self._helpers[helper.key] = name, helper.lines
            self._inlined_math += math * self.text.inlines_math
        name, lines = self._helpers[helper.key]
        for kept, twin in zip(lines, helper.lines) if self._schedule.has_links else ():
            if isinstance(kept, LinkedText) and isinstance(twin, LinkedText):
                kept.line = Line(*map(frozenset.union, kept.line, twin.line))
        values = [
            self.address(x) if isinstance(x, Buffer) else self.name(x) for x in helper.parameters
        ]
        values += [self.workspace()] if "workspace" in helper.named else []
        values += [self.shared_name("spare")] if "spare" in helper.named else []
        self.line(f"{name}({', '.join(values)});")

    def _written_apart(self, loop: Loop, inlines_math: bool) -> "_Helper":
        helper = _Helper(self._schedule, loop, self._tables, self.sizes)
        helper.in_time_loop, helper.text.inlines_math = self.in_time_loop, inlines_math
        helper.text.borrows_double = self.text.borrows_double
        helper.statements([loop])
        return helper


def array_definition(name: str, values: NDArray[Any], dtype: DType) -> str:
    head = f"static const {c_type(dtype)} {name}[{len(values)}] = {{"
    return "\n".join([head, *wrapped_items((literal(x, dtype) for x in values), INDENT), "};\n"])


def _math_in(loop: Loop) -> int:
    """The cost of the functions that a nest inlines, such as `exp` and `sin`.

    A compiler repeats the code until the narrowest array fills a vector.
    """
    nodes = list(walk(expressions([loop])))
    narrowest = min((x.dtype.numpy.itemsize for x in nodes if x.op == "read"), default=8)
    return sum(
        cost(x.op, x.dtype) * max(x.dtype.numpy.itemsize // narrowest, 1)
        for x in nodes
        if is_long_math(x)
    )


class _Helper(Writer):
    """Writes one nest. Whatever it uses from outside becomes a parameter, named by position."""

    def __init__(
        self, schedule: Schedule, loop: Loop, tables: set[Expr], sizes: SizeVariables
    ) -> None:
        super().__init__(schedule, Names("nest"), sizes)
        home = self.memory.home
        self._own = {*declared_in([loop]), *local_buffers([loop])}
        self._written = {home[x] for x in all_written([loop]) if isinstance(x, Buffer)}
        self._tables = tables
        self.parameters: dict[Expr | Buffer, str] = {}

    @property
    def key(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Its parameters and its lines."""
        pointers = {"workspace": "void", "spare": "char"}
        memory = [f"{type} *{self.named[x]}" for x, type in pointers.items() if x in self.named]
        return (*self.parameters.values(), *memory), tuple(self.lines)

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
