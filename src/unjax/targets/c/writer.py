"""Writes statements of the loop IR as the body of a C function."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial

from unjax.ir import dtypes
from unjax.ir.links import Line
from unjax.ir.sizes import Size, is_fixed
from unjax.loops import tuning
from unjax.loops.explain import links_of
from unjax.loops.ir.expr import Buffer, Expr
from unjax.loops.ir.statements import (
    Assign,
    Call,
    Copy,
    Fail,
    Leave,
    Let,
    Loop,
    Repeat,
    Statement,
    Store,
    Switch,
)
from unjax.loops.ir.uses import touched
from unjax.loops.ir.walks import bodies
from unjax.loops.memory.plan import padded_bytes
from unjax.loops.schedule import Schedule
from unjax.targets.c.expressions import Expressions
from unjax.targets.c.naming import Names, commentary
from unjax.targets.c.sizes import SizeVariables
from unjax.targets.c.wrapping import WIDTH

INDENT = "    "
_COMPOUND = {"add": "+=", "sub": "-=", "mul": "*="}
_PLAIN = ("read", "symbol", "const")
_UNBROKEN = "\0"  # Stands for a space at which a line is not wrapped.


class LinkedText(str):
    """A line that knows its equations, wherever it is put."""

    line: Line


class Writer:
    def __init__(self, schedule: Schedule, names: Names, sizes: SizeVariables) -> None:
        self.sizes = sizes
        self.memory, self._has_links = schedule.memory, schedule.has_links
        self.names = names
        self.named: dict[Expr | Buffer | str, str] = {}
        self.lines: list[str] = []
        self.text = Expressions(self.name, self.is_scalar, schedule.wide_indices, sizes)
        self.in_time_loop = False
        self.depth = 1
        self._chunk: Expr | None = None
        self._in_tiles = False
        self._temporaries = 0

    # Names and memory.

    def name(self, thing: Expr | Buffer) -> str:
        if isinstance(thing, Buffer):
            thing = self.memory.home[thing]
        if thing not in self.named:
            hint = thing.name if isinstance(thing, Buffer) else thing.attr
            if not hint:
                self._temporaries += 1
                hint = f"t{self._temporaries}"
            self.named[thing] = self.names.fresh(hint)
        return self.named[thing]

    def shared_name(self, hint: str) -> str:
        """One name for variables that are never in scope together."""
        if hint not in self.named:
            self.named[hint] = self.names.fresh(hint)
        return self.named[hint]

    def is_scalar(self, buffer: Buffer) -> bool:
        """Whether it is a plain variable, rather than an array or a pointer."""
        home = self.memory.home[buffer]
        on_stack = home.role == "temporary" and home not in self.memory.offsets
        return home.is_scalar_input or (on_stack and home.size <= 1)

    def address(self, buffer: Buffer) -> str:
        return "&" * self.is_scalar(buffer) + self.name(buffer)

    def workspace(self) -> str:
        """In a loop over tiles, the thread's own part of it."""
        return self.shared_name("own_workspace" if self._in_tiles else "workspace")

    def declare(self, buffer: Buffer) -> None:
        type, name = self.text.type(buffer.dtype), self.name(buffer)
        if buffer in self.memory.spare:
            place = f"{self.shared_name('spare')} + {self.memory.spare[buffer]}"
            self.line(f"UJ_ARRAY({type}, {name}, {buffer.size}, {place});")
            return
        if buffer not in self.memory.offsets:
            self.line(f"{type} {name}{'' if self.is_scalar(buffer) else f'[{buffer.size}]'};")
            return
        start = f"(char *){self.workspace()} + {self._offset(self.memory.offsets[buffer])}"
        if self._chunk is not None:
            start += f" + (size_t){self.name(self._chunk)} * {self.text.size(padded_bytes(buffer))}"
        fixed = "" if buffer in self.memory.swapped else "const "
        self.line(f"{type} *{fixed}{name} = ({type} *)({start});")

    # Layout.

    def line(self, text: str) -> None:
        margin = INDENT * self.depth
        if len(margin) + len(text) <= WIDTH:
            self.lines.append(margin + text)
            return
        # Lines break before an operator or after a comma, and never inside a subscript.
        text = re.sub(
            r"\[[^][]*\]|(?<= [-+*/&|^?:]) ", lambda m: m[0].replace(" ", _UNBROKEN), text
        )
        wrapper = textwrap.TextWrapper(
            max(WIDTH, len(margin) + 60),
            margin,
            margin + INDENT,
            break_long_words=False,
            break_on_hyphens=False,
        )
        self.lines += [part.replace(_UNBROKEN, " ") for part in wrapper.wrap(text)]

    def comment(self, text: str) -> None:
        margin = INDENT * self.depth
        parts = textwrap.wrap(commentary(text), max(WIDTH - len(margin) - 6, 40))
        self.lines += (f"{margin}/* " + f"\n{margin}   ".join(parts) + " */").split("\n")

    @contextmanager
    def _braces(self, head: str) -> Iterator[None]:
        if head.startswith("else"):
            self.lines[-1] += f" {head} {{"
        else:
            self.line(f"{head} {{".lstrip())
        self.depth += 1
        yield
        self.depth -= 1
        self.line("}")

    @contextmanager
    def flushing_subnormals(self, hint: str) -> Iterator[None]:
        self.line(f"const uj_fp_mode {self.shared_name(hint)} = uj_flush_subnormals();")
        yield
        self.line(f"uj_restore_subnormals({self.shared_name(hint)});")

    # Statements.

    def statements(self, body: Sequence[Statement], buffers: Iterable[Buffer] = ()) -> None:
        """Declares each of the buffers just before the first statement that uses it."""
        waiting = {buffer: position for position, buffer in enumerate(buffers)}
        for s in self.in_turn(body):
            used = {self.memory.home[b] for b in touched(s)} if waiting else set()
            initialised, start = None, len(self.lines)
            for buffer in sorted(used & waiting.keys(), key=waiting.__getitem__):
                del waiting[buffer]
                if isinstance(s, Store) and s.target.buffer is buffer and self.is_scalar(buffer):
                    declared = f"{self.text.type(buffer.dtype)} {self.name(buffer)}"
                    initialised = f"{declared} = {self.text(s.value)};"
                else:
                    self.declare(buffer)
            declared_to = len(self.lines)
            if initialised:
                self.line(initialised)
            elif isinstance(s, Loop) and not self.text.in_loop:
                self.nest(s)
            else:
                self._statement(s)
            if self._has_links and (links := links_of([s])):
                self._link(declared_to, Line(calls=links) if bodies(s) else Line(links))
                self._link(start, Line(calls=links))

    def in_turn(self, body: Sequence[Statement]) -> Iterable[Statement]:
        """A subclass may write something between the statements."""
        return body

    def _link(self, start: int, line: Line) -> None:
        """Each line from `start` on belongs to the innermost statement that has links."""
        for at, text in enumerate(self.lines[start:], start):
            if not isinstance(text, LinkedText):
                self.lines[at] = linked = LinkedText(text)
                linked.line = line

    def nest(self, loop: Loop) -> None:
        """Writes a loop that is inside no other."""
        self._loop(loop)

    def repeat(self, loop: Repeat, write: Callable[[], None] | None = None) -> None:
        """`write` writes the body, in place of its statements."""
        outer, self.in_time_loop = self.in_time_loop, True
        with self._braces("for (;;)" if loop.counter is None else self._for(loop.counter)):
            (write or partial(self.statements, loop.body))()
        self.in_time_loop = outer

    def _tiles(self, loop: Repeat) -> None:
        assert loop.counter is not None
        offset, bytes_each, threads = self.memory.arenas[loop]
        start = f"(char *){self.workspace()} + {self._offset(offset)}" if bytes_each else ""
        team = f"num_threads(uj_team({threads}))"
        self._in_tiles = True
        with (
            self._parallel(f"schedule({self._sharing()}) {team}", loop.is_paced),
            self._braces(self._for(loop.counter)),
            self.flushing_subnormals("thread_mode"),
        ):
            if bytes_each:
                self.line(
                    f"void *const {self.workspace()} = {start} + uj_this_thread() * {bytes_each};"
                )
            self.statements(loop.body, loop.locals)
        self._in_tiles = False

    @contextmanager
    def _parallel(self, clauses: str, is_paced: bool) -> Iterator[None]:
        """Around a loop whose iterations go to threads."""
        if is_paced:
            pace = self.names.fresh("pace")
            self.line(f"UJ_START_RUN({pace});")
            clauses += f" if ({pace}.uses_threads)"
        self.lines.append(f"{INDENT * self.depth}UJ_OMP(omp parallel for {clauses})")
        yield
        if is_paced:
            self.line(f"UJ_END_RUN({pace});")

    def _sharing(self) -> str:
        """In a loop over time, a thread keeps its chunks, and so their data stays in its cache."""
        return "static" if self.in_time_loop else "dynamic"

    def _offset(self, offset: int) -> str:
        return f"({self.text.formula(offset.form)})" if isinstance(offset, Size) else str(offset)

    def _statement(self, s: Statement) -> None:
        text = self.text
        match s:
            case Let(symbol=symbol, value=value):
                name = self.name(symbol) + "[]" * (value.op == "table")
                self.line(f"const {text.type(symbol.dtype)} {name} = {text(value)};")
            case Assign():
                for symbol, value in s.values.items():
                    type = f"{text.type(symbol.dtype)} " * s.declares
                    self.line(f"{type}{self.name(symbol)} = {text(value)};")
            case Store():
                self._store(s)
            case Loop():
                self._loop(s)
            case Repeat(threads=True):
                self._tiles(s)
            case Repeat():
                self.repeat(s)
            case Leave():
                self.line(f"if (!{text.operand(s.unless)}) break;")
            case Switch():
                self._switch(s)
            case Copy():
                self._copy(s)
            case Call():
                self._call(s)
            case Fail(afterwards=True):
                error = self.shared_name("error")
                self.line(f"if ({error} == 0) {error} = {text(s.status)};")
            case Fail():
                self.line(f"uj_restore_subnormals({self.shared_name('mode')});")
                self.line(f"return {text(s.status)};")

    def _store(self, s: Store) -> None:
        text, value, operator = self.text, s.value, "="
        is_real = value.dtype in (dtypes.F32, dtypes.F64) and not text.is_wide(value.dtype)
        if is_real and value.op in _COMPOUND and value.args[0] is s.target:
            value, operator = value.args[1], _COMPOUND[value.op]
        self.line(f"{text.place(s.target)} {operator} {text(value)};")

    def _for(self, variable: Expr, span: tuple[Expr, Expr] | None = None) -> str:
        name, type = self.name(variable), self.text.index_type
        ends = variable.low, variable.high + 1
        start, stop = map(self.text, span) if span else map(self.text.bound, ends)
        return f"for ({type} {name} = {start}; {name} < {stop}; {name}++)"

    def _loop(self, loop: Loop) -> None:
        variable, outer = loop.variable, (self.text.in_loop, self._chunk)
        if variable.op == "symbol":
            self.named[variable] = self.shared_name(variable.attr)
        if loop.threads:
            test = f" if ({self.text(loop.span[1])} > 1)" if loop.span else ""
            sharing = "static" if loop.is_brief else self._sharing()
            clauses = f"schedule({sharing}){test}"
            self._chunk = variable
        elif loop.simd:
            is_sums = self._is_row_of_sums(loop, self.text.in_loop)
            self.line("UJ_SIMD_OR_UNROLL" if is_sums else "UJ_OMP(omp simd)")
        self.text.in_loop, self.text.in_simd = True, loop.simd
        head = self._for(variable, loop.span) if variable.op == "symbol" else ""
        used = [buffer for buffer in loop.locals if buffer in self.memory.home]
        with (
            self._parallel(clauses, loop.is_paced) if loop.threads else nullcontext(),
            self._braces(head) if head or used else nullcontext(),
            self.flushing_subnormals("thread_mode") if loop.threads else nullcontext(),
        ):
            self.statements(loop.body, used)
        (self.text.in_loop, self._chunk), self.text.in_simd = outer, False

    def _is_row_of_sums(self, loop: Loop, is_nested: bool) -> bool:
        """Whether it is `y[j] += x * w[j]`, or a step that starts or joins a few such sums."""
        if loop.span or not is_fixed(loop.variable.extent):
            return False
        is_short = is_nested and loop.variable.extent <= tuning.LONGEST_UNROLLED_ROW
        match loop.body:
            case [Store(target=target)] if self.text.is_wide(target.dtype):
                return False
            case [Store(target=target, value=Expr(op="add" | "sub", args=(old, new)))]:
                is_product = new.op == "mul" and all(x.op in _PLAIN for x in new.args)
                is_join = is_short and new.op == "read" and new.buffer is target.buffer
                return old is target and (is_product or is_join)
            case [Store(target=target, value=Expr(op="const"))]:
                return is_short and target.buffer.rewritten
        return False

    def _switch(self, s: Switch) -> None:
        if s.choice.dtype is dtypes.BOOL:
            heads, branches = [f"if ({self.text(s.choice)})"], s.branches[::-1]
        else:
            choice, branches = self.text.operand(s.choice), s.branches
            heads = [f"{'else ' * bool(i)}if ({choice} == {i})" for i in range(len(branches) - 1)]
        for head, branch in zip([*heads, "else"], branches):
            if branch or head != "else":
                with self._braces(head):
                    self.statements(branch)

    def _copy(self, s: Copy) -> None:
        target, source = self.address(s.target), self.address(s.source)
        if s.swap:
            type, spare = self.text.type(s.target.dtype), self.names.fresh("held")
            self.line(f"{type} *const {spare} = {target};")
            self.line(f"{target} = {source}, {source} = {spare};")
        else:
            self.line(f"memcpy({target}, {source}, {self.text.bound(s.target.nbytes)});")

    def _call(self, s: Call) -> None:
        inputs = [
            self.address(buffer)
            if at.known == 0
            else f"({self.address(buffer)} + {self.text.operand(at)})"
            for buffer, at in s.inputs
        ]
        outputs = [self.address(buffer) for buffer in s.outputs]
        scratch = self.address(s.scratch) if s.scratch is not None else "NULL"
        for line in s.routine.render(inputs, outputs, scratch, self.text.size):
            self.line(line)
